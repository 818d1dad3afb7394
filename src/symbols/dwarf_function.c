#include "symbols/dwarf_function.h"

#include "base/buffer.h"
#include "base/text.h"
#include "symbols/dwarf_die.h"
#include "symbols/names.h"

enum {
    MOST_REFERENCES = 8,
    MOST_QUALIFIERS = 32
}; /* damaged DWARF may loop */

static const char *bare_name(struct resolver *resolver, const char *interned_symbol)
{
    uint64_t *id = map_slot(&resolver->bare_names, (uintptr_t)interned_symbol, NULL);
    if (!*id) {
        CLEANUP(free) char *name = name_bare(interned_symbol);
        *id = 1 + (uint64_t)intern(resolver->strings, name);
    }
    return interner_text(resolver->strings, (uint32_t)(*id - 1));
}

struct symbols_function function_from_symbol(struct resolver *resolver, const char *symbol)
{
    CLEANUP(free) char *plain = name_without_suffix(symbol);
    const char *preferred = symtab_public_name(&resolver->symtab, plain);
    CLEANUP(free) char *alias = preferred == plain ? NULL : name_without_suffix(preferred);
    const char *linkage = intern_text(resolver->strings, alias ? alias : plain);
    return (struct symbols_function){.name = bare_name(resolver, linkage),
                                     .linkage = name_is_mangled(linkage) ? linkage : NULL};
}

/* What an entry says together with those that it completes: a call, then the abstract function, then its declaration.
 */
struct description {
    const char *name, *linkage;
    Dwarf_Die declaration; /* the last of them, which lies in the function's namespace or class */
    Dwarf_CU *file_unit;   /* whose line table `file` indexes; NULL if there is none */
    uint64_t file, line;
};

static void absorb(struct description *description, Dwarf_Die *die)
{
    if (!description->name)
        description->name = die_string(die, DW_AT_name);
    if (!description->linkage)
        description->linkage = die_string(die, DW_AT_linkage_name);
    if (!description->linkage)
        description->linkage = die_string(die, DW_AT_MIPS_linkage_name);
    if (!description->line)
        description->line = die_number(die, DW_AT_decl_line, 0);
    if (!description->file_unit && dwarf_hasattr(die, DW_AT_decl_file)) {
        description->file = die_number(die, DW_AT_decl_file, UINT64_MAX);
        description->file_unit = die->cu;
    }
    description->declaration = *die;
}

static struct description describe(Dwarf_Die die)
{
    struct description description = {0};
    for (int i = 0; i < MOST_REFERENCES; i++) {
        absorb(&description, &die);
        Dwarf_Die next;
        if (!die_reference(&die, DW_AT_abstract_origin, &next) && !die_reference(&die, DW_AT_specification, &next) &&
            !die_reference(&die, DW_AT_signature, &next))
            break;
        die = next;
    }
    return description;
}

static int compare_entries(const void *a, const void *b)
{
    return COMPARE((uintptr_t)((const struct scope *)a)->entry, (uintptr_t)((const struct scope *)b)->entry);
}

static bool find_enclosing(struct dwarf_units *units, const Dwarf_Die *die, Dwarf_Die *out)
{
    struct dwarf_unit *unit = dwarf_units_get(units, die->cu);
    dwarf_unit_read_scopes(units, unit);
    if (!unit->named.count)
        return false;
    struct scope key = {.entry = die->addr};
    const struct scope *scope = bsearch(&key, unit->named.items, unit->named.count, sizeof key, compare_entries);
    if (!scope || scope->parent == NO_SCOPE)
        return false;
    *out = dwarf_unit_entry(unit, &unit->named.items[scope->parent]);
    return true;
}

/* Spelled as the demangler spells them, as far as DWARF tells. */
static const char *unnamed_scope(Dwarf_Die *die, const char *member)
{
    if (dwarf_tag(die) == DW_TAG_namespace)
        return "(anonymous namespace)";
    return member && text_starts_with(member, "operator()") ? "{lambda}" : "{unnamed type}";
}

/* The demangler may be older than the compiler. It then leaves the name as it is. */
static bool can_demangle(struct resolver *resolver, const char *linkage)
{
    return name_is_mangled(linkage) && !name_is_mangled(function_from_symbol(resolver, linkage).name);
}

/* Builds a name from the scopes around a declaration. This serves where the linkage name cannot be demangled, and where
 * there is none: gcc gives none to static functions, lambdas and members of local classes. */
static void append_qualified(struct resolver *resolver, struct buffer *out, struct description *description,
                             const char *member, int depth)
{
    if (dwarf_tag(&description->declaration) == DW_TAG_subprogram && can_demangle(resolver, description->linkage)) {
        buffer_puts(out, function_from_symbol(resolver, description->linkage).name);
        return;
    }
    Dwarf_Die enclosing;
    if (depth < MOST_QUALIFIERS && find_enclosing(resolver->units, &description->declaration, &enclosing)) {
        struct description outer = describe(enclosing);
        append_qualified(resolver, out, &outer, description->name, depth + 1);
        buffer_puts(out, "::");
    }
    buffer_puts(out, description->name ? description->name : unnamed_scope(&description->declaration, member));
}

static struct symbols_function name_function(struct resolver *resolver, struct description *description)
{
    bool is_mangled = name_is_mangled(description->linkage);
    if (is_mangled && (!description->name || can_demangle(resolver, description->linkage)))
        return function_from_symbol(resolver, description->linkage);
    if (!description->name)
        return (struct symbols_function){0};
    CLEANUP(buffer_deinit) struct buffer name = {0};
    append_qualified(resolver, &name, description, NULL, 0);
    if (is_mangled || strpbrk(buffer_text(&name), ":<"))
        return (struct symbols_function){.name = intern_text(resolver->strings, buffer_text(&name)),
                                         .linkage =
                                             is_mangled ? intern_text(resolver->strings, description->linkage) : NULL};
    return function_from_symbol(resolver, buffer_text(&name));
}

struct symbols_function function_from_entry(struct resolver *resolver, Dwarf_Die *die)
{
    Dwarf_Die origin; /* shared by all the calls to one function */
    if (!die_reference(die, DW_AT_abstract_origin, &origin))
        origin = *die;
    uint64_t index;
    if (map_get(&resolver->function_index, (uintptr_t)origin.addr, &index))
        return resolver->functions.items[index];

    struct description description = describe(origin);
    struct symbols_function function = name_function(resolver, &description);
    function.line = (uint32_t)description.line;
    if (description.file_unit) {
        struct dwarf_unit *unit = dwarf_units_get(resolver->units, description.file_unit);
        function.file = line_table_path(dwarf_unit_lines(resolver->units, unit), description.file, resolver->strings);
    }
    map_put(&resolver->function_index, (uintptr_t)origin.addr, resolver->functions.count);
    VEC_PUSH(&resolver->functions, function);
    return function;
}

const char *function_name_from_entry(struct resolver *resolver, Dwarf_Die *die)
{
    struct description description = describe(*die);
    return name_function(resolver, &description).name;
}
