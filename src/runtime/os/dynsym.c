#include "runtime/os/dynsym.h"

#include <sys/auxv.h>

#include "runtime/os/sys.h"

enum {
    VERSION_HIDDEN = 0x8000
};

struct symbols {
    const ElfW(Sym) * table;
    const char *names;
    const uint16_t *versions;
    const uint32_t *gnu_hash, *sysv_hash;
    struct address_range relocations, call_relocations;
    size_t relative_count; /* The relocations begin with this many that name no symbol. */
};

static struct symbols read_dynamic_section(const struct link_map *module)
{
    struct symbols symbols = {0};
    for (const ElfW(Dyn) *entry = module->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        /* The loader relocates these in place, unless the section is read-only. */
        uintptr_t address = entry->d_un.d_ptr;
        const void *pointer = (const void *)(address < module->l_addr ? address + module->l_addr : address);
        if (entry->d_tag == DT_SYMTAB)
            symbols.table = pointer;
        else if (entry->d_tag == DT_STRTAB)
            symbols.names = pointer;
        else if (entry->d_tag == DT_VERSYM)
            symbols.versions = pointer;
        else if (entry->d_tag == DT_GNU_HASH)
            symbols.gnu_hash = pointer;
        else if (entry->d_tag == DT_HASH)
            symbols.sysv_hash = pointer;
        else if (entry->d_tag == DT_RELA)
            symbols.relocations.start = (uintptr_t)pointer;
        else if (entry->d_tag == DT_RELASZ)
            symbols.relocations.size = entry->d_un.d_val;
        else if (entry->d_tag == DT_RELACOUNT)
            symbols.relative_count = entry->d_un.d_val;
        else if (entry->d_tag == DT_JMPREL)
            symbols.call_relocations.start = (uintptr_t)pointer;
        else if (entry->d_tag == DT_PLTRELSZ)
            symbols.call_relocations.size = entry->d_un.d_val;
    }
    return symbols;
}

/* A sanitizer's strcmp() does not work yet when the first symbols are looked up. */
static bool is_same_name(const char *a, const char *b)
{
    while (*a && *a == *b)
        a++, b++;
    return *a == *b;
}

static bool defines(const struct symbols *symbols, uint32_t index, const char *name)
{
    const ElfW(Sym) *symbol = &symbols->table[index];
    return symbol->st_shndx != SHN_UNDEF && !(symbols->versions && symbols->versions[index] & VERSION_HIDDEN) &&
           is_same_name(symbols->names + symbol->st_name, name);
}

/* The table is: bucket count, first symbol, Bloom words, Bloom shift, then the Bloom filter, buckets and chains. */
static uint32_t search_gnu_hash(const struct symbols *symbols, const char *name)
{
    uint32_t hash = 5381;
    for (const char *c = name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;
    const uint32_t *table = symbols->gnu_hash;
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof *table);
    const uint32_t *chains = buckets + table[0];
    for (uint32_t index = table[0] ? buckets[hash % table[0]] : 0; index; index++) {
        uint32_t link = chains[index - table[1]];
        if ((link | 1) == (hash | 1) && defines(symbols, index, name))
            return index;
        if (link & 1)
            break;
    }
    return 0;
}

/* The table is: bucket count, chain count, buckets, chains. */
static uint32_t search_sysv_hash(const struct symbols *symbols, const char *name)
{
    uint32_t hash = 0;
    for (const char *c = name; *c; c++) {
        hash = (hash << 4) + (unsigned char)*c;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    const uint32_t *table = symbols->sysv_hash;
    uint32_t index = table[0] ? table[2 + hash % table[0]] : 0;
    while (index && !defines(symbols, index, name))
        index = table[2 + table[0] + index];
    return index;
}

struct definition dynsym_in(const struct link_map *module, const char *name)
{
    struct symbols symbols = read_dynamic_section(module);
    if (!symbols.table || !symbols.names || !(symbols.gnu_hash || symbols.sysv_hash))
        return (struct definition){0};
    uint32_t index = symbols.gnu_hash ? search_gnu_hash(&symbols, name) : search_sysv_hash(&symbols, name);
    if (!index)
        return (struct definition){0};
    void *address = (void *)(module->l_addr + symbols.table[index].st_value);
    if (ELF64_ST_TYPE(symbols.table[index].st_info) == STT_GNU_IFUNC)
        address = ((void *(*)(unsigned long))address)(getauxval(AT_HWCAP));
    return (struct definition){address, module, &symbols.table[index]};
}

static bool any_import_passes(const struct symbols *symbols, struct address_range range, size_t first,
                              bool (*test)(const char *name))
{
    const ElfW(Rela) *relocations = (const ElfW(Rela) *)range.start;
    size_t count = range.size && sys_readable(range.start) ? range.size / sizeof *relocations : 0;
    for (size_t i = first; i < count; i++) {
        const ElfW(Sym) *symbol = &symbols->table[ELF64_R_SYM(relocations[i].r_info)];
        if (symbol->st_shndx == SHN_UNDEF && test(symbols->names + symbol->st_name))
            return true;
    }
    return false;
}

/* The hash tables leave imports out, and nothing else gives the length of the symbol table, so the relocations are
 * read. The program may have protected or unmapped a module's tables since it was loaded. */
bool dynsym_imports(const struct link_map *module, bool (*test)(const char *name))
{
    if (!sys_readable((uintptr_t)module->l_ld))
        return false;
    struct symbols symbols = read_dynamic_section(module);
    return sys_readable((uintptr_t)symbols.table) && sys_readable((uintptr_t)symbols.names) &&
           (any_import_passes(&symbols, symbols.relocations, symbols.relative_count, test) ||
            any_import_passes(&symbols, symbols.call_relocations, 0, test));
}

static bool holds_address(const ElfW(Rela) * relocation)
{
#if defined(__x86_64__)
    static const uint32_t kinds[] = {R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_64};
#else
    static const uint32_t kinds[] = {R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT, R_AARCH64_ABS64};
#endif
    uint32_t kind = ELF64_R_TYPE(relocation->r_info);
    return (kind == kinds[0] || kind == kinds[1] || kind == kinds[2]) && !relocation->r_addend &&
           relocation->r_offset % sizeof(uintptr_t) == 0;
}

void dynsym_visit_slots(const struct link_map *module, slot_visitor *visit, void *context)
{
    if (!sys_readable((uintptr_t)module->l_ld))
        return;
    struct symbols symbols = read_dynamic_section(module);
    if (!sys_readable((uintptr_t)symbols.table) || !sys_readable((uintptr_t)symbols.names))
        return;
    const struct address_range tables[] = {symbols.relocations, symbols.call_relocations};
    uintptr_t readable_page = 0;
    for (size_t table = 0; table < 2; table++) {
        const ElfW(Rela) *relocations = (const ElfW(Rela) *)tables[table].start;
        size_t count = sys_readable(tables[table].start) ? tables[table].size / sizeof *relocations : 0;
        for (size_t i = table == 0 ? symbols.relative_count : 0; i < count; i++) {
            uintptr_t slot = module->l_addr + relocations[i].r_offset;
            if (!holds_address(&relocations[i]) || (slot / REGION_PAGE_SIZE != readable_page && !sys_readable(slot)))
                continue;
            readable_page = slot / REGION_PAGE_SIZE;
            visit(context, slot, symbols.names + symbols.table[ELF64_R_SYM(relocations[i].r_info)].st_name);
        }
    }
}

static struct definition search_from(const struct link_map *module, const struct link_map *skipped, const char *name)
{
    struct definition found = {0};
    for (; module && !found.address; module = module->l_next)
        if (module != skipped)
            found = dynsym_in(module, name);
    return found;
}

const struct link_map *dynsym_own_module(void)
{
    const struct link_map *module = _r_debug.r_map;
    while (module && module->l_ld != _DYNAMIC)
        module = module->l_next;
    return module;
}

struct definition dynsym_first(const char *name)
{
    return search_from(_r_debug.r_map, NULL, name);
}

struct definition dynsym_next(const char *name)
{
    const struct link_map *own = dynsym_own_module();
    struct definition found = search_from(own, own, name);
    /* Loaded after libc, as by dlopen, the runtime hides nothing. */
    return found.address ? found : search_from(_r_debug.r_map, own, name);
}
