#include "patch/allocators/search.h"

#include "base/hash.h"
#include "base/text.h"

/* ---- Symbols ---- */

/* Most symbols of a large program are mangled names of C++ or Rust, of which only the operators matter. */
static bool is_worth_indexing(const char *name)
{
    return name[0] != '_' || (name[1] != 'R' && (name[1] != 'Z' || name[2] == 'n' || name[2] == 'd'));
}

/* Local symbols come first in a table, so a global one takes the place of a local one with its name. */
static void add_definitions(struct definitions *definitions, struct elf_file *file)
{
    struct bytes entries, names;
    if (!elf_file_read_symbols(file, &entries, &names))
        return;
    Elf64_Sym entry;
    for (size_t at = 0; bytes_copy(entries, at, &entry, sizeof entry); at += sizeof entry) {
        int type = ELF64_ST_TYPE(entry.st_info);
        bool is_defined = (type == STT_FUNC || type == STT_OBJECT) && entry.st_shndx != SHN_UNDEF;
        const char *name = is_defined ? bytes_string(names, entry.st_name) : NULL;
        if (!name)
            continue;
        if (is_worth_indexing(name))
            map_put(&definitions->by_name, hash_bytes(name, strlen(name)), definitions->all.count);
        VEC_PUSH(&definitions->all, (struct defined_symbol){entry.st_value, entry.st_size, name, type == STT_FUNC});
    }
}

PRINTF_LIKE(2)
static const struct defined_symbol *look_up(const struct allocator_search *search, const char *format, ...)
{
    char name[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    uint64_t index;
    if (!map_get(&search->definitions.by_name, hash_bytes(name, strlen(name)), &index))
        return NULL;
    const struct defined_symbol *symbol = &search->definitions.all.items[index];
    return text_equal(symbol->name, name) ? symbol : NULL;
}

/* ---- Entries ---- */

static bool has_entry(const entry_vec *entries, uint64_t address)
{
    VEC_FOREACH (entry, entries)
        if (entry->address == address)
            return true;
    return false;
}

struct found_allocator *allocator_with_entry(const struct allocator_search *search, uint64_t address)
{
    VEC_FOREACH (allocator, &search->allocators)
        if (has_entry(&allocator->entries, address))
            return allocator;
    return NULL;
}

static void add_entries(const struct allocator_search *search, entry_vec *entries, const char *prefix,
                        const struct known_function *functions)
{
    static const char *const heaps[] = {"", "heap_", "theap_"}, *const alignments[] = {"", "_aligned", "_aligned_at"};
    for (const struct known_function *function = functions; function->name; function++) {
        for (size_t heap = 0; heap < (function->flags & WITH_HEAP ? COUNT_OF(heaps) : 1); heap++) {
            for (size_t more = 0; more < (function->flags & WITH_ALIGNMENT ? COUNT_OF(alignments) : 1); more++) {
                const struct defined_symbol *symbol =
                    look_up(search, "%s%s%s%s", prefix, heaps[heap], function->name, alignments[more]);
                if (symbol && symbol->is_function && !has_entry(entries, symbol->address) &&
                    !allocator_with_entry(search, symbol->address))
                    VEC_PUSH(entries, (struct found_entry){symbol->address, symbol->name,
                                                           signature_of(function, heap > 0, (unsigned)more),
                                                           function->flags & IS_OPTIONAL});
            }
        }
    }
}

/* ---- Families ---- */

static void add_allocator(struct allocator_search *search, const struct family *family, const char *prefix)
{
    struct found_allocator allocator = {family};
    CLEANUP(free) char *start = xformat("%s%s", prefix, family->stem);
    add_entries(search, &allocator.entries, start, standard_functions);
    if (family->functions)
        add_entries(search, &allocator.entries, start, family->functions);
    for (size_t i = 0; i < REGION_CONTROLS; i++) {
        const struct defined_symbol *symbol =
            family->controls[i] ? look_up(search, "%s%s", prefix, family->controls[i]) : NULL;
        allocator.controls[i] = symbol && symbol->is_function ? symbol->address : 0;
    }
    if (allocator.entries.count)
        VEC_PUSH(&search->allocators, allocator);
}

/* A program's own wrappers may have such names too, and other arguments. So a prefix that is not a usual one must be
 * shared by several of the signs. */
static bool is_plausible(const struct allocator_search *search, const struct family *family, const char *prefix)
{
    size_t signs = 0;
    for (const char *const *sign = family->signs; *sign; sign++)
        signs += look_up(search, "%s%s", prefix, *sign) != NULL;
    size_t needed = family->id == REGION_ALLOCATOR_JEMALLOC ? 3 : 2;
    return signs >= needed || !*prefix || text_equal(prefix, "je_") || text_equal(prefix, "_rjem_");
}

static bool has_text(struct elf_file *file, const char *text)
{
    struct bytes data = elf_file_section(file, ".rodata");
    return data.size && memmem(data.data, data.size, text, strlen(text));
}

static void find_family(struct allocator_search *search, struct elf_file *file, const struct family *family)
{
    bool is_confirmed = false;
    VEC_FOREACH (symbol, &search->definitions.all) {
        if (!is_worth_indexing(symbol->name) || (!strstr(symbol->name, "all") && !strstr(symbol->name, "free")))
            continue;
        for (const char *const *sign = family->signs; *sign; sign++) {
            if (!text_ends_with(symbol->name, *sign))
                continue;
            CLEANUP(free) char *prefix = xstrndup(symbol->name, strlen(symbol->name) - strlen(*sign));
            if (!is_plausible(search, family, prefix))
                continue;
            if (!is_confirmed && !has_text(file, family->text))
                return;
            is_confirmed = true;
            add_allocator(search, family, prefix);
        }
    }
}

/* Stripping leaves an executable only the names that it shares with libc, but its allocator's messages remain. */
static void guess_family(struct allocator_search *search, struct elf_file *file)
{
    struct found_allocator *allocator = &VEC_LAST(&search->allocators);
    const struct family *family = families;
    while (family->text && !has_text(file, family->text))
        family++;
    const struct defined_symbol *usable_size = look_up(search, "malloc_usable_size");
    allocator->family = family;
    allocator->has_only_plain_names = family->text;
    allocator->controls[REGION_CONTROL_USABLE_SIZE] = family->text && usable_size ? usable_size->address : 0;
}

/* The plain names belong to the allocator whose entry malloc() is an alias of, or else to an unknown one. A sanitizer's
 * is left alone, since its verdicts depend on who calls it. */
static void find_plain_names(struct allocator_search *search, struct elf_file *file, const struct family *unknown)
{
    const struct defined_symbol *symbol = look_up(search, "malloc");
    if (!symbol || !look_up(search, "free") || look_up(search, "__sanitizer_print_stack_trace"))
        return;
    bool is_alone = !search->allocators.count;
    if (!allocator_with_entry(search, symbol->address))
        add_allocator(search, unknown, "");
    if (is_alone && search->allocators.count)
        guess_family(search, file);
    struct found_allocator *owner = allocator_with_entry(search, symbol->address);
    if (!owner)
        return;
    owner->defines_malloc = true;
    add_entries(search, &owner->entries, "", standard_functions);
    if (owner->family->id == REGION_ALLOCATOR_TCMALLOC)
        add_entries(search, &owner->entries, "", mapping_functions);
}

void allocator_search_init(struct allocator_search *search, struct elf_file *file, struct elf_file *debug)
{
    *search = (struct allocator_search){0};
    add_definitions(&search->definitions, file);
    add_definitions(&search->definitions, debug);
    const struct family *family = families;
    for (; family->id != REGION_ALLOCATOR_OTHER; family++) {
        /* Python has a copy of mimalloc that it does not normally use, and inlines where it does. */
        if (family->id != REGION_ALLOCATOR_MIMALLOC || !look_up(search, "Py_Initialize"))
            find_family(search, file, family);
    }
    find_plain_names(search, file, family);
    if (search->allocators.count)
        add_entries(search, &search->operators, "", cxx_operators);
}

void allocator_search_deinit(struct allocator_search *search)
{
    VEC_FOREACH (allocator, &search->allocators)
        vec_deinit(&allocator->entries);
    vec_deinit(&search->allocators);
    vec_deinit(&search->operators);
    vec_deinit(&search->definitions.all);
    map_deinit(&search->definitions.by_name);
}
