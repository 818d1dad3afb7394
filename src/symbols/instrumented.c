/* The code is not decoded. It is searched for the few instructions of interest, each of which must name one exact
 * address, so that a match by chance is out of the question. A call of the hook alone proves nothing, because it may
 * belong to a function that was inlined. */
#include "symbols/instrumented.h"

#include "base/text.h"
#include "symbols/plt.h"

#define ENTRY_HOOK "__cyg_profile_func_enter"

enum {
    OPCODE_CALL = 0xe8,
    OPCODE_LEA = 0x8d,
    OPCODE_LOAD = 0x8b,
};

struct search {
    struct elf_file *file;
    struct symtab *symtab;
    struct map slots;      /* from a slot of the global offset table to the function of this file that it holds */
    uint64_t hook_slot;    /* the slot that holds the hook, or 0 */
    uint64_t hook_address; /* of the hook or of its stub, once it is known */
};

static void read_slots(struct search *search, const char *section)
{
    struct bytes relocations = elf_file_section(search->file, section);
    struct bytes symbols = elf_file_section(search->file, ".dynsym"), names = elf_file_section(search->file, ".dynstr");
    for (size_t i = 0; i < relocations.size / sizeof(Elf64_Rela); i++) {
        Elf64_Rela relocation;
        Elf64_Sym symbol;
        memcpy(&relocation, relocations.data + i * sizeof relocation, sizeof relocation);
        uint64_t index = ELF64_R_SYM(relocation.r_info);
        if (!index || index >= symbols.size / sizeof symbol)
            continue;
        memcpy(&symbol, symbols.data + index * sizeof symbol, sizeof symbol);
        const char *name = bytes_string(names, symbol.st_name);
        if (name && text_equal(name, ENTRY_HOOK))
            search->hook_slot = relocation.r_offset;
        else if (symbol.st_value && ELF64_R_TYPE(relocation.r_info) == R_X86_64_GLOB_DAT)
            map_put(&search->slots, relocation.r_offset, symbol.st_value);
    }
}

static struct bytes code_of(struct elf_file *file, const struct symbol *symbol)
{
    for (struct elf_section *section = file->sections; section < file->sections + file->section_count; section++) {
        uint64_t offset = symbol->address - section->header.sh_addr;
        if (section->header.sh_flags & SHF_EXECINSTR && offset < section->header.sh_size)
            return bytes_slice(elf_file_read(file, section), offset, symbol->size);
    }
    return (struct bytes){0};
}

static bool is_hook(struct search *search, uint64_t address)
{
    const char *name = search->hook_address ? NULL : plt_target(search->file, search->symtab, address);
    if (name && text_equal(name, ENTRY_HOOK))
        search->hook_address = address;
    return address && address == search->hook_address;
}

static bool is_instrumented(struct search *search, const struct symbol *symbol)
{
    struct bytes code = code_of(search->file, symbol);
    bool takes_own_address = false, calls_hook = false;
    for (size_t at = 1; at + sizeof(int32_t) <= code.size && !(takes_own_address && calls_hook); at++) {
        int32_t operand;
        memcpy(&operand, code.data + at, sizeof operand);
        uint64_t target = symbol->address + at + sizeof operand + (uint64_t)(int64_t)operand, held = 0;
        bool is_relative = at >= 2 && (code.data[at - 1] & 0xc7) == 0x05; /* the operand is offset(%rip) */
        if (code.data[at - 1] == OPCODE_CALL)
            calls_hook |= is_hook(search, target);
        else if (is_relative && target == search->hook_slot)
            calls_hook = true;
        else if (is_relative && code.data[at - 2] == OPCODE_LEA)
            takes_own_address |= target == symbol->address;
        else if (is_relative && code.data[at - 2] == OPCODE_LOAD)
            takes_own_address |= map_get(&search->slots, target, &held) && held == symbol->address;
        else
            takes_own_address |= (uint32_t)operand == symbol->address; /* as an immediate, without -fPIE */
    }
    return takes_own_address && calls_hook;
}

void instrumented_functions_visit(struct elf_file *file, struct symtab *symtab, instrumented_visit_fn *visit,
                                  void *context)
{
    if (!file || file->machine != EM_X86_64)
        return;
    struct search search = {file, symtab};
    read_slots(&search, ".rela.plt");
    read_slots(&search, ".rela.dyn");
    VEC_FOREACH (symbol, &symtab->symbols)
        if (text_equal(symbol->name, ENTRY_HOOK))
            search.hook_address = symbol->address;
    VEC_FOREACH (symbol, &symtab->symbols)
        if ((search.hook_slot || search.hook_address) && is_instrumented(&search, symbol))
            visit(symbol, context);
    map_deinit(&search.slots);
}
