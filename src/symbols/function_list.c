#include "symbols/function_list.h"

#include "base/demangle.h"
#include "base/rust_name.h"
#include "symbols/dwarf_die.h"
#include "symbols/dwarf_function.h"
#include "symbols/instrumented.h"

/* What has been seen under one name. */
struct namesakes {
    const char *first_linkage;
    bool has_several;
};

struct listing {
    struct resolver *resolver;
    struct interner *names;
    VEC(struct namesakes) by_name; /* by the number that a name has in `names` */
    struct map seen_linkages;      /* they are interned, so their addresses serve as keys */
};

static void add_marked(struct listing *listing, int mark, const char *spelling)
{
    CLEANUP(free) char *marked = xformat("%c%s", mark, spelling);
    intern(listing->names, marked);
}

static void add_signature(struct listing *listing, const char *linkage)
{
    enum mangling mangling = mangling_of(linkage);
    CLEANUP(free) char *text = mangling == MANGLING_NONE ? xstrdup(linkage) : demangle_signature(linkage);
    CLEANUP(free) char *respelled = text && mangling_is_rust(mangling) ? rust_name_with_arguments(text, linkage) : NULL;
    if (text)
        add_marked(listing, respelled ? LISTED_WITH_ARGUMENTS : LISTED_WITH_PARAMETERS, respelled ? respelled : text);
}

static void add_function(struct listing *listing, struct symbols_function function)
{
    if (!function.name)
        return;
    uint32_t id = intern(listing->names, function.name);
    bool is_new = false;
    if (function.linkage)
        map_slot(&listing->seen_linkages, (uintptr_t)function.linkage, &is_new);
    if (!is_new)
        return;
    enum mangling mangling = mangling_of(function.linkage);
    CLEANUP(free) char *spelled = mangling_is_rust(mangling) ? demangle_name(function.linkage) : NULL;
    if (spelled && mangling == MANGLING_RUST_LEGACY)
        intern(listing->names, spelled);
    else if (spelled && strchr(spelled, '<'))
        add_marked(listing, LISTED_WITH_ARGUMENTS, spelled);

    if (id >= listing->by_name.count)
        VEC_RESIZE(&listing->by_name, id + 1);
    struct namesakes *namesakes = &listing->by_name.items[id];
    if (!namesakes->first_linkage) {
        namesakes->first_linkage = function.linkage;
        return;
    }
    if (!namesakes->has_several)
        add_signature(listing, namesakes->first_linkage);
    namesakes->has_several = true;
    add_signature(listing, function.linkage);
}

static void add_instrumented(const struct symbol *symbol, void *context)
{
    struct listing *listing = context;
    struct symbols_function function = function_from_symbol(listing->resolver, symbol->name);
    if (function.name)
        add_marked(listing, LISTED_AS_INSTRUMENTED, function.name);
    CLEANUP(free) char *signature = function.linkage ? demangle_signature(function.linkage) : NULL;
    CLEANUP(free) char *entry = signature ? xformat("%c%s", LISTED_WITH_PARAMETERS, signature) : NULL;
    if (entry)
        add_marked(listing, LISTED_AS_INSTRUMENTED, entry);
}

static bool add_if_inlined(Dwarf_Die *die, unsigned depth, void *context)
{
    (void)depth;
    struct listing *listing = context;
    int tag = dwarf_tag(die);
    if (tag != DW_TAG_subprogram)
        return tag_is_named_scope(tag) || tag_is_block(tag);
    if (dwarf_hasattr(die, DW_AT_declaration))
        return false;
    if (dwarf_hasattr(die, DW_AT_inline))
        add_function(listing, function_names_from_entry(listing->resolver, die));
    return true;
}

static void add_partial_units(struct listing *listing, Dwarf *dwarf)
{
    Dwarf_Die root;
    for (Dwarf_CU *handle = NULL; dwarf && dwarf_get_units(dwarf, handle, &handle, NULL, NULL, &root, NULL) == 0;)
        if (dwarf_tag(&root) == DW_TAG_partial_unit)
            die_walk(&root, add_if_inlined, listing);
}

void function_list_collect(struct resolver *resolver, bool with_inlined, struct interner *names)
{
    struct listing listing = {resolver, names};
    VEC_FOREACH (symbol, &resolver->symtab.symbols)
        add_function(&listing, function_from_symbol(resolver, symbol->name));
    instrumented_functions_visit(resolver->files->loaded, &resolver->symtab, add_instrumented, &listing);
    struct dwarf_units *units = with_inlined ? resolver_units(resolver) : NULL;
    if (units) {
        dwarf_units_add_all(units);
        for (size_t i = 0, count = units->units.count; i < count; i++)
            die_walk(dwarf_unit_root(units, units->units.items[i]), add_if_inlined, &listing);
        add_partial_units(&listing, units->view.dwarf);
        add_partial_units(&listing, units->shared_view.dwarf);
    }
    vec_deinit(&listing.by_name);
    map_deinit(&listing.seen_linkages);
}

struct inlined_search {
    struct resolver *resolver;
    inlined_visit_fn *visit;
    void *context;
    struct map seen_origins;
};

static bool visit_if_inlined_call(Dwarf_Die *die, unsigned depth, void *context)
{
    (void)depth;
    struct inlined_search *search = context;
    int tag = dwarf_tag(die);
    Dwarf_Die origin;
    bool is_new = false;
    if (tag == DW_TAG_inlined_subroutine && die_reference(die, DW_AT_abstract_origin, &origin))
        map_slot(&search->seen_origins, (uintptr_t)origin.addr, &is_new);
    struct symbols_function function =
        is_new ? function_names_from_entry(search->resolver, &origin) : (struct symbols_function){0};
    if (function.name)
        search->visit(function, search->context);
    return tag == DW_TAG_inlined_subroutine || tag_is_named_scope(tag) || tag_is_block(tag);
}

bool function_list_visit_inlined(struct resolver *resolver, inlined_visit_fn *visit, void *context)
{
    struct dwarf_units *units = resolver_units(resolver);
    if (!units)
        return false;
    struct inlined_search search = {resolver, visit, context};
    dwarf_units_add_all(units);
    for (size_t i = 0, count = units->units.count; i < count; i++)
        die_walk(dwarf_unit_root(units, units->units.items[i]), visit_if_inlined_call, &search);
    map_deinit(&search.seen_origins);
    return !units->problem && !units->lacks_split_units;
}
