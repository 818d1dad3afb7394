/* On x86-64 the patch is a jump of five bytes, so it replaces between one and five instructions. */
#include "patch/relocate.h"

enum {
    JUMP_SIZE = 5,
    DISTANCE_SIZE = 4,
    FUNCTION_ALIGNMENT = 16,
};

static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};

static void emit_transfer(struct relocation *relocation, const uint8_t *opcode, size_t size, uint64_t target)
{
    relocation_emit(relocation, opcode, size);
    relocation_emit(relocation, &(uint32_t){0}, DISTANCE_SIZE);
    relocation_add_fixup(relocation, REGION_FIXUP_RELATIVE_32, DISTANCE_SIZE, target);
}

static void emit_jump(struct relocation *relocation, uint64_t target)
{
    emit_transfer(relocation, (const uint8_t[]){0xe9}, 1, target);
}

static const char *copy(struct relocation *relocation, const struct instruction *instruction)
{
    if (instruction->has_target && !instruction->distance_at)
        return REFUSAL_UNMOVABLE;
    relocation_emit(relocation, instruction->bytes.data, instruction->bytes.size);
    if (instruction->has_target)
        relocation_add_fixup(relocation, REGION_FIXUP_RELATIVE_32, instruction->bytes.size - instruction->distance_at,
                             instruction->target);
    return NULL;
}

/* Both forms of a conditional jump have the condition in the low bits of the opcode. The loops have no long form. */
static const char *move_branch(struct relocation *relocation, const struct instruction *instruction)
{
    const uint8_t *bytes = instruction->bytes.data;
    bool is_short = instruction->bytes.size == 2 && (bytes[0] & 0xf0) == 0x70;
    bool is_long = instruction->bytes.size == 6 && bytes[0] == 0x0f && (bytes[1] & 0xf0) == 0x80;
    if (!is_short && !is_long)
        return REFUSAL_UNMOVABLE;
    emit_transfer(relocation, (const uint8_t[]){0x0f, 0x80 | (bytes[is_long] & 0x0f)}, 2, instruction->target);
    return NULL;
}

/* The callee is given the return address that it would have had, so no stack ever holds an address in a trampoline.
 * Between the push and the jump, the stack looks as it does at the entry of any function. */
static const char *move_call(struct relocation *relocation, const struct instruction *instruction)
{
    const uint8_t *bytes = instruction->bytes.data;
    bool is_through_variable =
        instruction->is_indirect && instruction->bytes.size == 6 && instruction->distance_at == 2;
    if (instruction->is_indirect ? !is_through_variable : bytes[instruction->bytes.size - JUMP_SIZE] != 0xe8)
        return REFUSAL_UNMOVABLE;
    const uint8_t push_literal[] = {0xff, 0x35, is_through_variable ? 6 : JUMP_SIZE, 0, 0, 0};
    relocation_emit(relocation, push_literal, sizeof push_literal);
    relocation_mark_place(relocation, relocation->function.start);
    if (is_through_variable)
        emit_transfer(relocation, (const uint8_t[]){0xff, 0x25}, 2, instruction->target);
    else
        emit_jump(relocation, instruction->target);
    relocation_emit_address(relocation, instruction->address + instruction->bytes.size);
    relocation->patch->flags |= REGION_PATCH_PUSHES_RETURN;
    return NULL;
}

static const char *move(struct relocation *relocation, const struct instruction *instruction)
{
    relocation_mark_place(relocation, instruction->address);
    if (instruction->flow == FLOW_BRANCH)
        return move_branch(relocation, instruction);
    if (instruction->flow == FLOW_CALL)
        return instruction->bytes.size < JUMP_SIZE ? REFUSAL_UNMOVABLE : move_call(relocation, instruction);
    /* A trap's handler, and a thread that sleeps in the kernel, would see an address in the trampoline. */
    if (instruction->flow == FLOW_TRAP || strcmp(instruction->mnemonic, "syscall") == 0)
        return REFUSAL_UNMOVABLE;
    if (instruction->flow != FLOW_JUMP || instruction->is_indirect)
        return copy(relocation, instruction);
    emit_jump(relocation, instruction->target);
    return NULL;
}

/* A function that has ended may still have room for the jump, in the padding before the next one. */
static bool is_spare(struct relocation *relocation, const struct instruction *instruction)
{
    struct code_range function = relocation->function, other;
    uint64_t limit = (function.end + FUNCTION_ALIGNMENT - 1) / FUNCTION_ALIGNMENT * FUNCTION_ALIGNMENT;
    return instruction->is_padding && instruction->address + instruction->bytes.size <= limit &&
           (instruction->address < function.end || !code_find_function(relocation->code, instruction->address, &other));
}

const char *relocate_x86(struct relocation *relocation)
{
    struct region_patch *patch = relocation->patch;
    struct bytes first = bytes_slice(code_bytes(relocation->code, patch->function), 0, sizeof endbr64);
    patch->kept = first.data && memcmp(first.data, endbr64, sizeof endbr64) == 0 ? sizeof endbr64 : 0;
    relocation_mark_place(relocation, patch->function);
    relocation_emit(relocation, endbr64, sizeof endbr64);

    uint64_t start = patch->function + patch->kept;
    bool has_left = false;
    while (patch->moved < JUMP_SIZE) {
        struct instruction instruction;
        if (!code_decode(relocation->code, start + patch->moved, &instruction))
            return has_left ? REFUSAL_TOO_SHORT : REFUSAL_UNDECODABLE;
        patch->moved += instruction.bytes.size;
        if (has_left && is_spare(relocation, &instruction))
            continue;
        if (start + patch->moved > relocation->function.end)
            return REFUSAL_TOO_SHORT;
        const char *refusal = has_left ? REFUSAL_JUMP_INSIDE : move(relocation, &instruction);
        if (refusal)
            return refusal;
        has_left = instruction.flow != FLOW_NEXT && instruction.flow != FLOW_BRANCH;
    }
    if (!has_left) {
        relocation_mark_place(relocation, start + patch->moved);
        emit_jump(relocation, start + patch->moved);
    }
    return NULL;
}
