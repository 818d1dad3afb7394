#include "symbols/symtab.h"

#include <stdlib.h>
#include <string.h>

void symtab_add(struct symtab *symtab, struct elf_file *file)
{
    struct elf_section *section = elf_file_find(file, ".symtab");
    if (!section)
        section = elf_file_find(file, ".dynsym");
    if (!section || section->header.sh_link >= file->section_count)
        return;
    struct bytes entries = elf_file_read(file, section);
    struct bytes names = elf_file_read(file, &file->sections[section->header.sh_link]);
    for (size_t i = 0; i < entries.size / sizeof(Elf64_Sym); i++) {
        Elf64_Sym entry;
        memcpy(&entry, entries.data + i * sizeof entry, sizeof entry);
        int type = ELF64_ST_TYPE(entry.st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || entry.st_shndx == SHN_UNDEF || !entry.st_size)
            continue;
        struct symbol symbol = {entry.st_value, entry.st_size, bytes_string(names, entry.st_name),
                                ELF64_ST_BIND(entry.st_info) == STB_LOCAL};
        if (symbol.name && *symbol.name)
            VEC_PUSH(&symtab->symbols, symbol);
    }
}

/* Of two names for one function, the one that callers write comes first: free, before cfree and __libc_free. */
static int compare_aliases(const struct symbol *a, const struct symbol *b)
{
    int order = a->is_local - b->is_local;
    if (!order)
        order = COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
    if (!order)
        order = COMPARE(strcspn(a->name, "@"), strcspn(b->name, "@"));
    return order ? order : strcmp(a->name, b->name);
}

/* A symbol comes after those that enclose it, so that it wins in the range map. */
static int compare_symbols(const void *first, const void *second)
{
    const struct symbol *a = first;
    const struct symbol *b = second;
    if (a->address != b->address)
        return COMPARE(a->address, b->address);
    return a->size != b->size ? COMPARE(b->size, a->size) : compare_aliases(a, b);
}

static int compare_alias_names(const void *a, const void *b)
{
    return strcmp(((const struct symbol_alias *)a)->name, ((const struct symbol_alias *)b)->name);
}

void symtab_index(struct symtab *symtab)
{
    struct symbol *symbols = symtab->symbols.items;
    VEC_SORT(&symtab->symbols, compare_symbols);
    size_t kept = 0;
    for (size_t i = 0; i < symtab->symbols.count; i++) {
        struct symbol symbol = symbols[i];
        if (!kept || symbols[kept - 1].address != symbol.address || symbols[kept - 1].size != symbol.size) {
            range_map_add(&symtab->ranges, symbol.address, symbol.address + symbol.size, (uint32_t)kept);
            symbols[kept++] = symbol;
        } else if (symbol.name[0] == '_' && symbol.name[1] != 'Z') {
            struct symbol_alias alias = {symbol.name, symbols[kept - 1].name};
            VEC_PUSH(&symtab->aliases, alias);
        }
    }
    symtab->symbols.count = kept;
    VEC_SORT(&symtab->aliases, compare_alias_names);
}

void symtab_deinit(struct symtab *symtab)
{
    vec_deinit(&symtab->symbols);
    vec_deinit(&symtab->aliases);
    range_map_deinit(&symtab->ranges);
}

const struct symbol *symtab_find(struct symtab *symtab, uint64_t address)
{
    const struct range *range = range_map_find(&symtab->ranges, address);
    return range ? &symtab->symbols.items[range->value] : NULL;
}

const char *symtab_public_name(const struct symtab *symtab, const char *name)
{
    if (*name != '_' || !symtab->aliases.count)
        return name;
    struct symbol_alias key = {.name = name};
    const struct symbol_alias *alias =
        bsearch(&key, symtab->aliases.items, symtab->aliases.count, sizeof key, compare_alias_names);
    return alias ? alias->preferred : name;
}
