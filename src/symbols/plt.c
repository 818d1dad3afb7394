/* Linkers order and shape their stubs differently, but each one jumps through a slot of the global offset table, and
 * the slot's relocation names the target. */
#include "symbols/plt.h"

static bool skip_code(struct cursor *code, const char *bytes)
{
    size_t size = strlen(bytes);
    return code->left >= size && memcmp(code->at, bytes, size) == 0 && cursor_take(code, size).size;
}

static uint64_t slot_x86_64(struct bytes stub, uint64_t address)
{
    struct cursor code = cursor_of(stub);
    skip_code(&code, "\xf3\x0f\x1e\xfa"); /* endbr64 */
    if (skip_code(&code, "\x41\xbb"))     /* mov $index, %r11d */
        cursor_take(&code, 4);
    skip_code(&code, "\xf2");          /* bnd */
    if (!skip_code(&code, "\xff\x25")) /* jmp *offset(%rip) */
        return 0;
    int64_t offset = (int32_t)cursor_u32(&code);
    return code.failed ? 0 : address + (stub.size - code.left) + (uint64_t)offset;
}

static uint64_t slot_aarch64(struct bytes stub, uint64_t address)
{
    struct cursor code = cursor_of(stub);
    uint64_t adrp = cursor_u32(&code);
    uint64_t ldr = cursor_u32(&code);
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211) /* adrp x16; ldr x17, [x16, #n] */
        return 0;
    uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
    pages = (pages ^ 1U << 20) - (1U << 20); /* 21 bits, signed */
    return (address & ~(uint64_t)0xfff) + (pages << 12) + (ldr >> 10 & 0xfff) * 8;
}

static uint64_t find_slot(struct elf_file *file, const char *section_name, uint64_t address)
{
    struct elf_section *section = elf_file_find(file, section_name);
    if (!section || address - section->header.sh_addr >= section->header.sh_size)
        return 0;
    struct bytes stubs = elf_file_read(file, section);
    bool is_x86_64 = file->machine == EM_X86_64;
    uint64_t stub_size = is_x86_64 && section->header.sh_entsize == 8 ? 8 : 16;
    uint64_t offset = (address - section->header.sh_addr) / stub_size * stub_size;
    return (is_x86_64 ? slot_x86_64 : slot_aarch64)(bytes_slice(stubs, offset, stub_size),
                                                    section->header.sh_addr + offset);
}

static const char *relocation_target(struct elf_file *file, struct symtab *symtab, const Elf64_Rela *relocation)
{
    uint64_t index = ELF64_R_SYM(relocation->r_info);
    if (!index) { /* an indirect function of this module: the addend is its resolver */
        const struct symbol *resolver = symtab_find(symtab, (uint64_t)relocation->r_addend);
        return resolver ? resolver->name : NULL;
    }
    struct cursor symbol = cursor_of(bytes_from(elf_file_section(file, ".dynsym"), index * sizeof(Elf64_Sym)));
    const char *name = bytes_string(elf_file_section(file, ".dynstr"), cursor_uint(&symbol, sizeof(Elf64_Word)));
    return name && *name ? name : NULL;
}

static bool find_relocation(struct bytes relocations, uint64_t slot, Elf64_Rela *out)
{
    for (size_t i = 0; i < relocations.size / sizeof *out; i++) {
        memcpy(out, relocations.data + i * sizeof *out, sizeof *out);
        if (out->r_offset == slot)
            return true;
    }
    return false;
}

const char *plt_target(struct elf_file *file, struct symtab *symtab, uint64_t address)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    uint64_t slot = 0;
    for (size_t i = 0; !slot && i < COUNT_OF(sections); i++)
        slot = find_slot(file, sections[i], address);
    return plt_slot_target(file, symtab, slot);
}

const char *plt_slot_target(struct elf_file *file, struct symtab *symtab, uint64_t slot)
{
    Elf64_Rela relocation;
    if (slot && (find_relocation(elf_file_section(file, ".rela.plt"), slot, &relocation) ||
                 find_relocation(elf_file_section(file, ".rela.dyn"), slot, &relocation)))
        return relocation_target(file, symtab, &relocation);
    return NULL;
}
