/* On AArch64 the patch is one branch, so it normally replaces one instruction. */
#include "patch/relocate.h"

#define PACIASP 0xd503233fU
#define PACIBSP 0xd503237fU
#define IS_BTI(word) (((word)&0xffffff3f) == 0xd503241f)
#define IS_ADR(word) (((word)&0x1f000000) == 0x10000000)
#define IS_SVC(word) (((word)&0xffe0001f) == 0xd4000001)
#define IS_TEST_BRANCH(word) (((word)&0x7e000000) == 0x36000000)
/* The distances count instructions. */
#define BRANCH(distance) (0x14000000U | (distance))
#define LOAD_LITERAL(reg, distance) (0x58000000U | (distance) << 5 | (reg))

enum {
    WORD = 4
};

static void emit(struct relocation *relocation, uint32_t word)
{
    relocation_emit(relocation, &word, WORD);
}

static void emit_jump(struct relocation *relocation, uint64_t target)
{
    emit(relocation, 0);
    relocation_add_fixup(relocation, REGION_FIXUP_BRANCH_26, WORD, target);
}

/* The note lists properties, each of which is a type, a size and data that is padded to eight bytes. */
static bool is_guarded(struct elf_file *file)
{
    const uint32_t features = 0xc0000000, bti = 1;
    struct cursor note = cursor_of(elf_file_section(file, ".note.gnu.property"));
    cursor_take(&note, sizeof(Elf64_Nhdr) + sizeof "GNU");
    while (note.left && !note.failed) {
        uint32_t type = cursor_u32(&note);
        struct cursor data = cursor_of(cursor_take(&note, (cursor_u32(&note) + UINT64_C(7)) / 8 * 8));
        if (type == features)
            return cursor_u32(&data) & bti;
    }
    return false;
}

static const char *move(struct relocation *relocation, uint32_t word, const struct instruction *instruction)
{
    relocation_mark_place(relocation, instruction->address);
    if (instruction->flow == FLOW_CALL || instruction->flow == FLOW_TRAP || IS_SVC(word))
        return REFUSAL_UNMOVABLE;
    if (!instruction->has_target) {
        emit(relocation, word);
    } else if (instruction->flow == FLOW_JUMP) {
        emit_jump(relocation, instruction->target);
    } else if (instruction->flow == FLOW_BRANCH) {
        /* Its reach is short, so it now leads to a jump, which the other path steps over. */
        uint32_t distance_bits = (IS_TEST_BRANCH(word) ? 0x3fffU : 0x7ffffU) << 5;
        emit(relocation, (word & ~distance_bits) | 2 << 5);
        emit(relocation, BRANCH(2));
        emit_jump(relocation, instruction->target);
    } else if (IS_ADR(word)) {
        emit(relocation, LOAD_LITERAL(word & 31, 2));
        emit(relocation, BRANCH(3));
        relocation_emit_address(relocation, instruction->target);
    } else {
        return REFUSAL_UNMOVABLE;
    }
    return NULL;
}

const char *relocate_arm64(struct relocation *relocation)
{
    struct region_patch *patch = relocation->patch;
    struct bytes bytes = code_bytes(relocation->code, patch->function);
    uint32_t word = 0;
    bytes_copy(bytes, 0, &word, WORD);
    patch->kept = IS_BTI(word) ? WORD : 0;
    patch->moved = WORD;
    if (is_guarded(relocation->code->file)) {
        patch->flags |= REGION_PATCH_IS_GUARDED;
        if (word == PACIASP || word == PACIBSP) {
            patch->flags |= REGION_PATCH_NEEDS_LANDING_PAD;
            patch->moved += WORD;
        }
    }

    uint64_t end = patch->function + patch->kept + patch->moved;
    if (end > relocation->function.end)
        return REFUSAL_TOO_SHORT;
    for (uint64_t address = end - patch->moved; address < end; address += WORD) {
        struct instruction instruction = {.address = address};
        if (!bytes_copy(bytes, address - patch->function, &word, WORD))
            return REFUSAL_UNDECODABLE;
        decode_aarch64_flow(word, &instruction);
        const char *refusal = move(relocation, word, &instruction);
        if (refusal)
            return refusal;
    }
    relocation_mark_place(relocation, end);
    emit_jump(relocation, end);
    return NULL;
}
