#include "symbols/symtab.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/sort.h"

void symtab_add(struct symtab *symtab, struct elf_file *file)
{
    struct bytes entries, names;
    if (!elf_file_read_symbols(file, &entries, &names))
        return;
    for (size_t i = 0; i < entries.size / sizeof(Elf64_Sym); i++) {
        Elf64_Sym entry;
        memcpy(&entry, entries.data + i * sizeof entry, sizeof entry);
        int type = ELF64_ST_TYPE(entry.st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || entry.st_shndx == SHN_UNDEF)
            continue;
        /* A symbol without a size, such as glibc's signal trampoline, names only its first byte. */
        struct symbol symbol = {entry.st_value, MAX(entry.st_size, 1), bytes_string(names, entry.st_name),
                                ELF64_ST_BIND(entry.st_info) == STB_LOCAL, type == STT_GNU_IFUNC};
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

/* Of symbols at one address, each comes after those that enclose it, so that it wins in the range map. */
static int compare_symbols(const void *first, const void *second)
{
    const struct symbol *a = first;
    const struct symbol *b = second;
    return a->size != b->size ? COMPARE(b->size, a->size) : compare_aliases(a, b);
}

static void sort_symbols(struct symtab *symtab)
{
    VEC_SORT_BY_KEY(&symtab->symbols);
    struct symbol *symbols = symtab->symbols.items;
    for (size_t first = 0, end = 0; first < symtab->symbols.count; first = end) {
        while (end < symtab->symbols.count && symbols[end].address == symbols[first].address)
            end++;
        if (end - first > 1)
            qsort(symbols + first, end - first, sizeof *symbols, compare_symbols);
    }
}

static uint64_t hash_name(const char *name)
{
    return hash_bytes(name, strlen(name));
}

void symtab_index(struct symtab *symtab)
{
    struct symbol *symbols = symtab->symbols.items;
    sort_symbols(symtab);
    size_t kept = 0;
    for (size_t i = 0; i < symtab->symbols.count; i++) {
        struct symbol symbol = symbols[i];
        if (!kept || symbols[kept - 1].address != symbol.address || symbols[kept - 1].size != symbol.size) {
            range_map_add(&symtab->ranges, symbol.address, symbol.address + symbol.size, (uint32_t)kept);
            symbols[kept++] = symbol;
        } else if (symbol.name[0] == '_' && symbol.name[1] != 'Z') {
            struct symbol_alias alias = {symbol.name, symbols[kept - 1].name};
            map_put(&symtab->alias_of_hash, hash_name(alias.name), symtab->aliases.count);
            VEC_PUSH(&symtab->aliases, alias);
        }
    }
    symtab->symbols.count = kept;
}

void symtab_deinit(struct symtab *symtab)
{
    vec_deinit(&symtab->symbols);
    vec_deinit(&symtab->aliases);
    map_deinit(&symtab->alias_of_hash);
    range_map_deinit(&symtab->ranges);
}

const struct symbol *symtab_find(struct symtab *symtab, uint64_t address)
{
    const struct range *range = range_map_find(&symtab->ranges, address);
    return range ? &symtab->symbols.items[range->value] : NULL;
}

const char *symtab_public_name(const struct symtab *symtab, const char *name)
{
    uint64_t index;
    if (*name != '_' || !map_get(&symtab->alias_of_hash, hash_name(name), &index))
        return name;
    const struct symbol_alias *alias = &symtab->aliases.items[index];
    return strcmp(alias->name, name) == 0 ? alias->preferred : name;
}
