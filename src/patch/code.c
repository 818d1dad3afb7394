#include "patch/code.h"

#include "base/text.h"
#include "symbols/function_bounds.h"

struct error *code_init(struct code *code, struct elf_file *file, struct elf_file *debug)
{
    *code = (struct code){.file = file};
    TRY(decoder_create(file->machine, &code->decoder));
    symtab_add(&code->symtab, file);
    symtab_add(&code->symtab, debug);
    symtab_index(&code->symtab);
    return NULL;
}

void code_deinit(struct code *code)
{
    decoder_destroy(code->decoder);
    symtab_deinit(&code->symtab);
}

static bool holds_code(const struct elf_section *section)
{
    return section->header.sh_type == SHT_PROGBITS && section->header.sh_flags & SHF_EXECINSTR;
}

static struct bytes bytes_of(const struct code *code, const struct elf_section *section)
{
    return bytes_slice(code->file->bytes, section->header.sh_offset, section->header.sh_size);
}

static const struct elf_section *section_at(const struct code *code, uint64_t address)
{
    const struct elf_file *file = code->file;
    for (const struct elf_section *section = file->sections; section < file->sections + file->section_count; section++)
        if (holds_code(section) && address - section->header.sh_addr < section->header.sh_size)
            return section;
    return NULL;
}

struct bytes code_bytes(const struct code *code, uint64_t address)
{
    const struct elf_section *section = section_at(code, address);
    return section ? bytes_from(bytes_of(code, section), address - section->header.sh_addr) : (struct bytes){0};
}

bool code_is_stub(const struct code *code, uint64_t address)
{
    const struct elf_section *section = section_at(code, address);
    return section && (text_starts_with(section->name, ".plt") || text_equal(section->name, ".iplt"));
}

bool code_decode(struct code *code, uint64_t address, struct instruction *out)
{
    return decoder_read(code->decoder, code_bytes(code, address), address, out);
}

/* The table gives a size of 1 to a symbol that has none, as is common in assembly. */
bool code_find_function(struct code *code, uint64_t address, struct code_range *out)
{
    const struct symbol *symbol = symtab_find(&code->symtab, address);
    uint64_t start = 0, size = 0;
    if ((!symbol || symbol->size == 1) && function_bounds(code->file, address, &start, &size))
        *out = (struct code_range){symbol ? symbol->address : start, start + size};
    else if (symbol)
        *out = (struct code_range){symbol->address, symbol->address + symbol->size};
    return symbol || size;
}

/* ---- Scanning for branches ---- */

struct scan {
    struct code_range targets;
    branch_visitor *visit;
    void *context;
};

static void offer(const struct scan *scan, uint64_t from, uint64_t to)
{
    if (to >= scan->targets.start && to < scan->targets.end)
        scan->visit(scan->context, from, to);
}

/* The opcodes with a distance of four bytes are call, jmp and the two-byte conditional jumps. Those with a distance of
 * one byte are jmp, the conditional jumps, the loops and jrcxz. */
static void scan_x86(const struct scan *scan, struct bytes bytes, uint64_t address)
{
    enum {
        SHORT_REACH = 130
    };
    for (size_t at = 0; at + 2 <= bytes.size; at++) {
        const uint8_t *opcode = bytes.data + at;
        size_t size = (*opcode & 0xfe) == 0xe8 ? 5 : *opcode == 0x0f && (opcode[1] & 0xf0) == 0x80 ? 6 : 0;
        uint64_t from = address + at;
        int32_t distance;
        if (size && bytes_copy(bytes, at + size - sizeof distance, &distance, sizeof distance))
            offer(scan, from, from + size + (uint64_t)distance);
        else if (from + SHORT_REACH >= scan->targets.start && from < scan->targets.end + SHORT_REACH &&
                 (*opcode == 0xeb || (*opcode & 0xf0) == 0x70 || (*opcode & 0xfc) == 0xe0))
            offer(scan, from, from + 2 + (uint64_t)(int8_t)opcode[1]);
    }
}

static void scan_aarch64(const struct scan *scan, struct bytes bytes, uint64_t address)
{
    uint32_t word;
    for (size_t at = 0; bytes_copy(bytes, at, &word, sizeof word); at += sizeof word) {
        struct instruction instruction = {.address = address + at};
        decode_aarch64_flow(word, &instruction);
        if (instruction.has_target && instruction.flow != FLOW_NEXT)
            offer(scan, instruction.address, instruction.target);
    }
}

void code_scan_branches(const struct code *code, struct code_range targets, branch_visitor *visit, void *context)
{
    const struct elf_file *file = code->file;
    struct scan scan = {targets, visit, context};
    for (const struct elf_section *section = file->sections; section < file->sections + file->section_count; section++)
        if (holds_code(section))
            (file->machine == EM_X86_64 ? scan_x86 : scan_aarch64)(&scan, bytes_of(code, section),
                                                                   section->header.sh_addr);
}

/* Between functions lie padding and code of which nothing is known, such as a compiler's start-up code. Decoding can
 * begin there at the start of the section, or at the last symbol or function. Gives 0 if none of those is near. */
static uint64_t find_instruction_before(struct code *code, uint64_t address)
{
    enum {
        LONGEST_GAP = 512
    };
    const struct elf_section *section = section_at(code, address);
    struct code_range function = {0};
    for (uint64_t at = address; section && address - at < LONGEST_GAP; at--) {
        if (code_find_function(code, at, &function))
            return at == address || function.end == function.start + 1 ? function.start : function.end;
        if (at == section->header.sh_addr)
            return at;
    }
    return 0;
}

bool code_confirm_branch(struct code *code, uint64_t from, uint64_t to)
{
    uint64_t start = code->file->machine == EM_X86_64 ? find_instruction_before(code, from) : 0;
    if (!start)
        return true;
    struct instruction instruction = {0};
    for (uint64_t at = start; at <= from; at += instruction.bytes.size)
        if (!code_decode(code, at, &instruction))
            return true;
    return instruction.flow != FLOW_NEXT && !instruction.is_indirect && instruction.target == to;
}

/* ---- Calls ---- */

/* A jump through a register may be a switch statement. But on AArch64 a tail call uses x16 or x17, and on x86-64 one
 * through a variable names that variable. */
static bool calls_through_pointer(const struct instruction *instruction)
{
    return instruction->is_indirect &&
           (instruction->flow == FLOW_CALL || instruction->has_target || text_equal(instruction->operands, "x16") ||
            text_equal(instruction->operands, "x17"));
}

bool code_add_callees(struct code *code, struct code_range function, address_vec *callees)
{
    bool calls_unknown = false;
    struct instruction instruction;
    for (uint64_t at = function.start; at < function.end; at += instruction.bytes.size) {
        if (!code_decode(code, at, &instruction)) {
            if (code->file->machine == EM_X86_64 || !code_bytes(code, at).size)
                break;
            instruction = (struct instruction){.bytes.size = sizeof(uint32_t)};
        }
        calls_unknown |= calls_through_pointer(&instruction);
        if (instruction.flow == FLOW_NEXT || instruction.is_indirect || !instruction.has_target ||
            (instruction.target >= function.start && instruction.target < function.end))
            continue;
        if (code_is_stub(code, instruction.target))
            calls_unknown = true;
        else
            VEC_PUSH(callees, instruction.target);
    }
    return calls_unknown;
}
