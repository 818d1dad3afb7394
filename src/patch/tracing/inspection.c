#include "patch/tracing/inspection.h"

#include "base/hash.h"
#include "base/text.h"
#include "symbols/plt.h"
#include "unwind/unwind.h"

enum {
    WORD = 8,
    LONGEST_TAIL_CHAIN = 64,
    LONGEST_JUMP_TABLE = 4096,
    OPCODE_CALL = 0xe8,
};

/* What a function's instructions do with its return address. */
enum use {
    USE_NONE = 1,
    USE_READS,
    USE_PASSES_ON, /* It jumps to a function that reads it. */
    USE_UNDECODABLE,
};

struct inspection {
    struct code *code;
    struct function_plan *plans;
    struct unwind_module cfi;
    struct unwind_scratch scratch;
    struct map uses; /* by the address of a function, of a linker's stub or of the slot that one jumps through */
    struct map address_of_name;  /* by its hash */
    struct map plan_at;          /* From each byte that a patch replaces to the index of its plan. */
    address_vec tables;          /* The data that the function in hand refers to. */
    bool jumps_through_register; /* It may have a switch statement. */
};

/* ---- The module ---- */

static struct unwind_module find_cfi(struct elf_file *file)
{
    const struct elf_section *index = elf_file_find(file, ".eh_frame_hdr"), *frames = elf_file_find(file, ".eh_frame");
    if (!index || !frames)
        return (struct unwind_module){0};
    const Elf64_Shdr *a = &index->header, *b = &frames->header;
    uint64_t low = MIN(a->sh_addr, b->sh_addr), high = MAX(a->sh_addr + a->sh_size, b->sh_addr + b->sh_size);
    struct bytes both = bytes_slice(file->bytes, MIN(a->sh_offset, b->sh_offset), high - low);
    if (!both.data || a->sh_addr - a->sh_offset != b->sh_addr - b->sh_offset)
        return (struct unwind_module){0};
    return (struct unwind_module){a->sh_addr, b->sh_addr, low, high, (intptr_t)((uintptr_t)both.data - low)};
}

static struct unwind_rule rule_at(struct inspection *inspection, uint64_t address)
{
    return inspection->cfi.eh_frame_hdr ? unwind_find_rule(&inspection->cfi, address, &inspection->scratch)
                                        : (struct unwind_rule){.kind = UNWIND_RULE_MISSING};
}

static bool has_only_return_address(struct unwind_rule rule)
{
    return rule.kind == UNWIND_RULE_SP && rule.cfa_offset == WORD && rule.ra_offset == -WORD;
}

static struct bytes data_at(const struct elf_file *file, uint64_t address)
{
    for (const struct elf_section *section = file->sections; section < file->sections + file->section_count;
         section++) {
        const Elf64_Shdr *header = &section->header;
        if (header->sh_type == SHT_PROGBITS && header->sh_flags & SHF_ALLOC &&
            address - header->sh_addr < header->sh_size)
            return bytes_from(bytes_slice(file->bytes, header->sh_offset, header->sh_size), address - header->sh_addr);
    }
    return (struct bytes){0};
}

static uint64_t hash_name(const char *name)
{
    return hash_bytes(name, strlen(name));
}

/* ---- Jumps into the first bytes that name no distance ---- */

static struct function_plan *plan_at(const struct inspection *inspection, uint64_t address)
{
    uint64_t index;
    return map_get(&inspection->plan_at, address, &index) ? &inspection->plans[index] : NULL;
}

/* An address of the first byte is an ordinary pointer to the function. */
static void note_pointer(const struct inspection *inspection, uint64_t address)
{
    struct function_plan *plan = plan_at(inspection, address);
    if (plan && address != plan->address && !plan->refusal)
        plan->refusal = "a switch or a computed goto leads into its first bytes";
}

/* A table holds distances from its own start, or addresses. Its length is not known, so this reads on for as long as
 * the entries lead to code, which can only refuse too much. */
static void read_jump_table(const struct inspection *inspection, struct function_plan *plan, uint64_t table)
{
    const struct elf_file *file = inspection->code->file;
    struct bytes entries = data_at(file, table);
    int32_t distance;
    for (size_t i = 0; i < LONGEST_JUMP_TABLE && bytes_copy(entries, i * sizeof distance, &distance, sizeof distance);
         i++) {
        uint64_t target = table + (uint64_t)distance;
        if (!elf_file_is_code(file, target))
            break;
        if (plan_at(inspection, target) == plan)
            note_pointer(inspection, target);
        plan->loops_to_start |= target == plan->address;
    }
    uint64_t target;
    for (size_t i = 0;
         i < LONGEST_JUMP_TABLE && bytes_copy(entries, i * WORD, &target, WORD) && elf_file_is_code(file, target); i++)
        note_pointer(inspection, target);
}

static void read_relocations(const struct inspection *inspection)
{
    struct bytes relocations = elf_file_section(inspection->code->file, ".rela.dyn");
    Elf64_Rela relocation;
    for (size_t at = 0; bytes_copy(relocations, at, &relocation, sizeof relocation); at += sizeof relocation)
        if (ELF64_R_TYPE(relocation.r_info) == R_X86_64_RELATIVE)
            note_pointer(inspection, (uint64_t)relocation.r_addend);
}

/* ---- The return address ---- */

/* gcc writes a memory fence as `lock or $0, (%rsp)`. */
static bool reads_return_address(struct inspection *inspection, const struct instruction *instruction)
{
    if (text_starts_with(instruction->mnemonic, "pop"))
        return has_only_return_address(rule_at(inspection, instruction->address));
    bool may_be = instruction->base == BASE_SP || (instruction->base == BASE_FP && instruction->displacement == WORD);
    if (!may_be || text_starts_with(instruction->mnemonic, "lea") || text_starts_with(instruction->mnemonic, "lock or"))
        return false;
    struct unwind_rule rule = rule_at(inspection, instruction->address);
    if (unwind_rule_is_unusual(rule)) /* A realigned frame has a copy of the return address in the usual place. */
        return instruction->base == BASE_FP;
    return rule.kind == (instruction->base == BASE_SP ? UNWIND_RULE_SP : UNWIND_RULE_FP) &&
           instruction->displacement == rule.cfa_offset + rule.ra_offset;
}

static enum use use_at(struct inspection *inspection, uint64_t address, unsigned depth);

/* The loader's functions look at their caller, to find the module on whose behalf they act. */
static enum use use_by_name(struct inspection *inspection, const char *name, unsigned depth)
{
    static const char *const readers[] = {"dlopen", "dlmopen", "dlsym", "dlvsym"};
    for (size_t i = 0; name && i < COUNT_OF(readers); i++)
        if (text_equal(name, readers[i]))
            return USE_READS;
    uint64_t address;
    return name && map_get(&inspection->address_of_name, hash_name(name), &address) ? use_at(inspection, address, depth)
                                                                                    : USE_NONE;
}

static enum use use_by_instructions(struct inspection *inspection, struct code_range function, unsigned depth)
{
    CLEANUP(vec_deinit) address_vec destinations = {0};
    struct instruction instruction;
    for (uint64_t at = function.start; at < function.end; at += instruction.bytes.size) {
        if (!code_decode(inspection->code, at, &instruction))
            return USE_UNDECODABLE;
        if (reads_return_address(inspection, &instruction))
            return USE_READS;
        bool jumps = instruction.flow == FLOW_JUMP || instruction.flow == FLOW_BRANCH;
        if (jumps && instruction.has_target &&
            (instruction.target < function.start || instruction.target >= function.end))
            VEC_PUSH(&destinations, instruction.target);
        if (depth)
            continue;
        inspection->jumps_through_register |= jumps && !instruction.has_target;
        if (instruction.base == BASE_NOTHING || (instruction.has_target && instruction.flow == FLOW_NEXT))
            VEC_PUSH(&inspection->tables,
                     instruction.has_target ? instruction.target : (uint64_t)instruction.displacement);
    }
    VEC_FOREACH (destination, &destinations) {
        enum use use = use_at(inspection, *destination, depth + 1);
        if (use == USE_READS || use == USE_PASSES_ON)
            return USE_PASSES_ON;
    }
    return USE_NONE;
}

/* For the destination of a jump. A function that is being looked at counts as harmless meanwhile, which ends cycles. */
static enum use use_at(struct inspection *inspection, uint64_t address, unsigned depth)
{
    struct code *code = inspection->code;
    struct code_range function = {address, address};
    bool is_stub = code_is_stub(code, address), is_slot = !code_bytes(code, address).size;
    if (depth > LONGEST_TAIL_CHAIN || (!is_stub && !is_slot && !code_find_function(code, address, &function)))
        return USE_NONE;
    uint64_t use;
    if (map_get(&inspection->uses, function.start, &use))
        return (enum use)use;
    map_put(&inspection->uses, function.start, USE_NONE);
    use = is_stub   ? use_by_name(inspection, plt_target(code->file, &code->symtab, address), depth)
          : is_slot ? use_by_name(inspection, plt_slot_target(code->file, &code->symtab, address), depth)
                    : use_by_instructions(inspection, function, depth);
    map_put(&inspection->uses, function.start, use);
    return (enum use)use;
}

/* ---- Functions ---- */

static const char *inspect(struct inspection *inspection, struct function_plan *plan)
{
    struct unwind_rule rule = rule_at(inspection, plan->address);
    struct code_range function;
    if (rule.kind == UNWIND_RULE_MISSING || !code_find_function(inspection->code, plan->address, &function))
        return "it has no unwind table";
    if (!has_only_return_address(rule))
        return "it is not entered by a call";
    inspection->tables.count = 0;
    inspection->jumps_through_register = false;
    enum use use = use_by_instructions(inspection, function, 0);
    map_put(&inspection->uses, function.start, use);
    if (use != USE_NONE)
        return use == USE_READS       ? "it reads its own return address"
               : use == USE_PASSES_ON ? "it ends in a jump to code that reads its return address"
                                      : "it has an instruction that cannot be decoded";
    for (size_t i = 0; inspection->jumps_through_register && i < inspection->tables.count; i++) {
        note_pointer(inspection, inspection->tables.items[i]);
        read_jump_table(inspection, plan, inspection->tables.items[i]);
    }
    return plan->loops_to_start ? "it jumps back to its first instruction, which would count as a call" : plan->refusal;
}

/* Shared code in assembly may be jumped to with more on the stack than a return address. */
static void check_jump(void *context, uint64_t from, uint64_t to)
{
    struct inspection *inspection = context;
    struct function_plan *plan = plan_at(inspection, to);
    if (!plan || plan->refusal || *code_bytes(inspection->code, from).data == OPCODE_CALL)
        return;
    struct unwind_rule rule = rule_at(inspection, from);
    if (rule.kind <= UNWIND_RULE_FP && !has_only_return_address(rule) &&
        code_confirm_branch(inspection->code, from, to))
        plan->refusal = "another function jumps to it without leaving its own frame";
}

void inspect_functions(struct code *code, struct function_plan *plans, size_t count)
{
    CLEANUP(free) struct inspection *inspection = xcalloc(1, sizeof *inspection);
    inspection->code = code;
    inspection->plans = plans;
    inspection->cfi = find_cfi(code->file);
    VEC_FOREACH (symbol, &code->symtab.symbols)
        map_put(&inspection->address_of_name, hash_name(symbol->name), symbol->address);
    for (size_t i = 0; i < count; i++)
        for (unsigned at = 0; !plans[i].refusal && at < (unsigned)plans[i].patch.kept + plans[i].patch.moved; at++)
            map_put(&inspection->plan_at, plans[i].address + at, i);

    for (struct function_plan *plan = plans; plan < plans + count; plan++)
        if (!plan->refusal)
            plan->refusal = inspect(inspection, plan);
    read_relocations(inspection);
    code_scan_branches(code, (struct code_range){0, UINT64_MAX / 2}, check_jump, inspection);

    map_deinit(&inspection->uses);
    map_deinit(&inspection->address_of_name);
    map_deinit(&inspection->plan_at);
    vec_deinit(&inspection->tables);
}
