/* Names the global variable at an address. It is asked seldom, so it searches the symbol tables as they are. */
#include "base/demangle.h"
#include "base/text.h"
#include "symbols/module.h"

static char *find_in(struct elf_file *file, uint64_t address, uint64_t *start)
{
    struct elf_section *section = elf_file_find(file, ".symtab") ?: elf_file_find(file, ".dynsym");
    if (!section || section->header.sh_link >= file->section_count || !elf_file_is_intact(file))
        return NULL;
    struct bytes entries = elf_file_read(file, section);
    for (size_t i = 0; i < entries.size / sizeof(Elf64_Sym); i++) {
        Elf64_Sym entry;
        memcpy(&entry, entries.data + i * sizeof entry, sizeof entry);
        if (ELF64_ST_TYPE(entry.st_info) != STT_OBJECT || entry.st_shndx == SHN_UNDEF ||
            address - entry.st_value >= entry.st_size)
            continue;
        const char *symbol = bytes_string(elf_file_read(file, &file->sections[section->header.sh_link]), entry.st_name);
        if (!symbol || !*symbol)
            continue;
        /* Compilers add a suffix such as ".0" or ".llvm.123" to a static variable, and linkers a version. */
        size_t length = mangling_of(symbol) == MANGLING_NONE ? strcspn(symbol, ".@") : strlen(symbol);
        CLEANUP(free) char *bare = xformat("%.*s", (int)length, symbol);
        *start = entry.st_value;
        return *bare ? demangle_name(bare) ?: TAKE(bare) : NULL;
    }
    return NULL;
}

char *symbols_variable(struct symbols_module *module, uint64_t address, uint64_t *start)
{
    symbols_resolve(module, NULL, 0, NULL); /* This finds the debug file. */
    return find_in(module->files.loaded, address, start) ?: find_in(module->files.debug, address, start);
}
