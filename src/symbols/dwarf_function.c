#include "symbols/dwarf_function.h"

#include "base/buffer.h"
#include "base/demangle.h"
#include "base/text.h"
#include "symbols/dwarf_closure.h"
#include "symbols/dwarf_die.h"
#include "symbols/dwarf_signature.h"
#include "symbols/names.h"

enum {
    /* Damaged DWARF may loop. */
    MOST_REFERENCES = 8,
    MOST_QUALIFIERS = 32
};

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
    CLEANUP(free)
    char *plain = resolver->has_go && !name_is_mangled(symbol) ? xstrdup(symbol) : name_without_suffix(symbol);
    const char *preferred = symtab_public_name(&resolver->symtab, plain);
    CLEANUP(free) char *alias = preferred == plain ? NULL : name_without_suffix(preferred);
    const char *linkage = intern_text(resolver->strings, alias ? alias : plain);
    return (struct symbols_function){.name = bare_name(resolver, linkage),
                                     .linkage = name_is_mangled(linkage) ? linkage : NULL};
}

/* A function is described by a chain of entries: an inlined call refers to the abstract function, and that to its
 * declaration. This is what they say together. */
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

/* The demangler may be older than the compiler. It then leaves the name as it is. */
static bool can_demangle(struct resolver *resolver, const char *linkage)
{
    return name_is_mangled(linkage) && !name_is_mangled(function_from_symbol(resolver, linkage).name);
}

static void append_unnamed_scope(struct dwarf_units *units, struct buffer *out, Dwarf_Die *die)
{
    struct lambda lambda;
    if (dwarf_tag(die) == DW_TAG_namespace) {
        buffer_puts(out, "(anonymous namespace)");
    } else if (lambda_find(units, die, &lambda)) {
        buffer_puts(out, "{lambda");
        signature_append_parameters(units, &lambda.call, out);
        buffer_printf(out, "#%u}", lambda.number);
    } else {
        buffer_puts(out, "{unnamed type}");
    }
}

/* Only a C++ function can be overloaded, and one that is external without a linkage name is main or extern "C". */
static bool can_be_overloaded(Dwarf_Die *declaration)
{
    Dwarf_Die root;
    if (dwarf_tag(declaration) != DW_TAG_subprogram || !dwarf_diecu(declaration, &root, NULL, NULL))
        return false;
    uint64_t language = die_number(&root, DW_AT_language, 0);
    bool is_cxx = language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
                  language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
    return is_cxx && (!dwarf_hasattr(declaration, DW_AT_external) || dwarf_hasattr(declaration, DW_AT_object_pointer));
}

/* Builds a name from the scopes around a declaration, spelled as the demangler would. This serves where the linkage
 * name cannot be demangled, and where there is none: gcc gives none to static functions, lambdas and members of local
 * classes. */
static void append_qualified(struct resolver *resolver, struct buffer *out, struct description *description,
                             bool with_parameters, int depth)
{
    Dwarf_Die *declaration = &description->declaration, enclosing;
    if (dwarf_tag(declaration) == DW_TAG_subprogram && can_demangle(resolver, description->linkage)) {
        CLEANUP(free) char *signature = with_parameters ? demangle_signature(description->linkage) : NULL;
        buffer_puts(out, signature ? signature : function_from_symbol(resolver, description->linkage).name);
        return;
    }
    if (depth < MOST_QUALIFIERS && dwarf_units_enclosing(resolver->units, declaration, &enclosing)) {
        struct description outer = describe(enclosing);
        append_qualified(resolver, out, &outer, with_parameters, depth + 1);
        buffer_puts(out, "::");
    }
    if (description->name)
        signature_append_name(out, description->name);
    else
        append_unnamed_scope(resolver->units, out, declaration);
    if (with_parameters && can_be_overloaded(declaration)) {
        signature_append_parameters(resolver->units, declaration, out);
        buffer_puts(out, signature_is_const(declaration) ? " const" : "");
    }
}

static struct symbols_function name_by_linkage(struct resolver *resolver, struct description *description)
{
    struct symbols_function function = function_from_symbol(resolver, description->linkage);
    CLEANUP(free) char *numbered = NULL;
    if (mangling_of(function.linkage) == MANGLING_RUST_LEGACY)
        numbered = rust_number_closures(resolver->units, &description->declaration, function.name);
    if (numbered)
        function.name = intern_text(resolver->strings, numbered);
    return function;
}

static struct symbols_function name_by_scopes(struct resolver *resolver, struct description *description)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    append_qualified(resolver, &text, description, false, 0);
    struct symbols_function function = {0};
    if (strpbrk(buffer_text(&text), ":<"))
        function.name = intern_text(resolver->strings, buffer_text(&text));
    else
        function = function_from_symbol(resolver, buffer_text(&text));

    /* Instances of templates are many, and their arguments tell most of them apart already. */
    if (name_is_mangled(description->linkage)) {
        function.linkage = function_from_symbol(resolver, description->linkage).linkage;
    } else if (!strchr(function.name, '<') && can_be_overloaded(&description->declaration)) {
        buffer_clear(&text);
        append_qualified(resolver, &text, description, true, 0);
        function.linkage = intern_text(resolver->strings, buffer_text(&text));
    }
    return function;
}

static struct symbols_function name_function(struct resolver *resolver, struct description *description)
{
    if (name_is_mangled(description->linkage) && (!description->name || can_demangle(resolver, description->linkage)))
        return name_by_linkage(resolver, description);
    return description->name ? name_by_scopes(resolver, description) : (struct symbols_function){0};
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
    Dwarf_Die type; /* gcc gives the position of a lambda to its class alone */
    if (!description.line && dwarf_units_enclosing(resolver->units, &description.declaration, &type) &&
        !dwarf_hasattr(&type, DW_AT_name))
        description = describe(type);
    function.line = (uint32_t)description.line;
    if (description.file_unit) {
        struct dwarf_unit *unit = dwarf_units_get(resolver->units, description.file_unit);
        function.file = line_table_path(dwarf_unit_lines(resolver->units, unit), description.file, resolver->strings);
    }
    map_put(&resolver->function_index, (uintptr_t)origin.addr, resolver->functions.count);
    VEC_PUSH(&resolver->functions, function);
    return function;
}

struct symbols_function function_names_from_entry(struct resolver *resolver, Dwarf_Die *die)
{
    struct description description = describe(*die);
    return name_function(resolver, &description);
}
