#include "symbols/types.h"

#include "base/demangle.h"
#include "base/text.h"
#include "symbols/dwarf_die.h"
#include "symbols/module.h"

enum {
    WORD = 8,
    DEEPEST_MEMBER = 48,
    MOST_MEMBERS = 20000, /* that are tried for one word, since damaged DWARF can make a type hold itself */
    MOST_ALIASES = 64,
};

/* Thread-local variables are kept among the others, at addresses with this bit. */
#define THREAD_LOCAL (UINT64_C(1) << 63)

struct variable {
    uint64_t start, size;
    const char *symbol, *name;
};

struct module_data {
    struct symbols_module *module;
    VEC(struct variable) variables; /* by start */
    struct dwarf_units *units;
    bool has_entries;
    VEC(Dwarf_Die) entries; /* of variables */
    struct map entry_of_address;
};

struct type {
    Dwarf_Die die;
    struct dwarf_units *units;
    uint64_t size;
    uint64_t period; /* after which the fields repeat: the size of an array's element, or else the type's own */
    bool is_pointer;
};

struct types {
    VEC(struct module_data) modules;
    VEC(struct type) items; /* type N is at N - 1 */
    struct map type_of_entry;
    VEC(struct type_field) fields;
    struct map field_of_place;
    struct interner strings;
};

struct types *types_create(void)
{
    return xcalloc(1, sizeof(struct types));
}

void types_destroy(struct types *types)
{
    if (!types)
        return;
    VEC_FOREACH (data, &types->modules) {
        vec_deinit(&data->variables);
        vec_deinit(&data->entries);
        map_deinit(&data->entry_of_address);
    }
    vec_deinit(&types->modules);
    vec_deinit(&types->items);
    vec_deinit(&types->fields);
    map_deinit(&types->type_of_entry);
    map_deinit(&types->field_of_place);
    interner_deinit(&types->strings);
    free(types);
}

/* ---- Symbols ---- */

static void add_variable(void *context, const Elf64_Sym *entry, const char *symbol)
{
    struct module_data *data = context;
    uint64_t start = entry->st_value | (ELF64_ST_TYPE(entry->st_info) == STT_TLS ? THREAD_LOCAL : 0);
    VEC_PUSH(&data->variables, (struct variable){start, entry->st_size, symbol, NULL});
}

/* Of the names for one address, the most public comes last. */
static int by_start(const void *left, const void *right)
{
    const struct variable *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (int)strspn(b->symbol, "_") - (int)strspn(a->symbol, "_") ?: strcmp(a->symbol, b->symbol);
}

static struct module_data *data_of(struct types *types, struct symbols_module *module)
{
    VEC_FOREACH (data, &types->modules)
        if (data->module == module)
            return data;
    struct module_data *data = VEC_ADD(&types->modules);
    data->module = module;
    module_each_variable(module, add_variable, data);
    VEC_SORT(&data->variables, by_start);
    return data;
}

bool types_find_symbol(struct types *types, struct symbols_module *module, uint64_t address, bool is_thread_local,
                       struct data_symbol *out)
{
    struct module_data *data = data_of(types, module);
    address |= is_thread_local ? THREAD_LOCAL : 0;
    size_t low = 0, high = data->variables.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (data->variables.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    struct variable *variable = low ? &data->variables.items[low - 1] : NULL;
    if (!variable || address - variable->start >= variable->size)
        return false;
    if (!variable->name) {
        CLEANUP(free) char *name = variable_name(variable->symbol);
        variable->name = intern_text(&types->strings, name ?: variable->symbol);
    }
    *out = (struct data_symbol){variable->name, variable->start & ~THREAD_LOCAL};
    return true;
}

/* ---- Types ---- */

/* Gives the type of a variable, member, pointer or array, without its typedefs and qualifiers. */
static bool type_entry(Dwarf_Die *die, Dwarf_Die *out)
{
    Dwarf_Attribute attribute;
    Dwarf_Die type;
    if (!dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), &type))
        return false;
    for (int i = 0; i < MOST_ALIASES; i++) {
        if (dwarf_peel_type(&type, out) != 0)
            return false;
        if (!die_reference(out, DW_AT_signature, &type))
            return true;
    }
    return false;
}

static bool is_pointer(Dwarf_Die *type)
{
    int tag = dwarf_tag(type);
    return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type;
}

/* 0 if it is not known. */
static uint64_t size_of(Dwarf_Die *type)
{
    Dwarf_Word size;
    return is_pointer(type) ? WORD : dwarf_aggregate_size(type, &size) == 0 ? size : 0;
}

/* Numbers the type that `die` has. */
static uint32_t type_of(struct types *types, struct dwarf_units *units, Dwarf_Die *die)
{
    Dwarf_Die type, element;
    uint64_t size = type_entry(die, &type) ? size_of(&type) : 0;
    if (size < WORD || dwarf_tag(&type) == DW_TAG_base_type)
        return 0;
    uint64_t *id = map_slot(&types->type_of_entry, (uintptr_t)type.addr, NULL);
    if (!*id) {
        uint64_t period = dwarf_tag(&type) == DW_TAG_array_type && type_entry(&type, &element) ? size_of(&element) : 0;
        VEC_PUSH(&types->items, (struct type){type, units, size, period ?: size, is_pointer(&type)});
        *id = types->items.count;
    }
    return (uint32_t)*id;
}

bool types_fills(struct types *types, uint32_t type, uint64_t start, uint64_t block_size)
{
    if (!type || start >= block_size)
        return false;
    if (!types->items.items[type - 1].is_pointer)
        return block_size - start == types->items.items[type - 1].size;
    /* A `node **` may instead point to the link inside a node, as the end of a queue does. */
    uint32_t element = types_field(types, type, 0).pointee;
    return element && !start && block_size % WORD == 0 && block_size != types->items.items[element - 1].size;
}

/* ---- The types of variables ---- */

static bool find_address(Dwarf_Die *variable, uint64_t *out)
{
    Dwarf_Attribute location, indexed;
    Dwarf_Op *steps;
    size_t count;
    if (!dwarf_attr(variable, DW_AT_location, &location) || dwarf_getlocation(&location, &steps, &count) != 0 || !count)
        return false;
    bool is_thread_local =
        count == 2 && (steps[1].atom == DW_OP_form_tls_address || steps[1].atom == DW_OP_GNU_push_tls_address);
    Dwarf_Addr address = steps[0].number;
    bool is_address =
        steps[0].atom == DW_OP_addr ||
        ((steps[0].atom == DW_OP_addrx || steps[0].atom == DW_OP_GNU_addr_index) &&
         dwarf_getlocation_attr(&location, steps, &indexed) == 0 && dwarf_formaddr(&indexed, &address) == 0);
    *out = address | (is_thread_local ? THREAD_LOCAL : 0);
    return is_thread_local ? steps[0].atom == DW_OP_const8u || steps[0].atom == DW_OP_const4u
                           : is_address && count == 1;
}

static bool note_entry(Dwarf_Die *die, unsigned depth, void *context)
{
    (void)depth;
    struct module_data *data = context;
    int tag = dwarf_tag(die);
    uint64_t address;
    if (tag == DW_TAG_variable && find_address(die, &address)) {
        map_put(&data->entry_of_address, address, data->entries.count);
        VEC_PUSH(&data->entries, *die);
    }
    return tag == DW_TAG_namespace || tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block;
}

uint32_t types_of_variable(struct types *types, struct symbols_module *module, uint64_t start, bool is_thread_local)
{
    struct module_data *data = data_of(types, module);
    if (!data->has_entries && (data->units = module_units(module))) {
        dwarf_units_add_all(data->units);
        for (size_t i = 0; i < data->units->units.count; i++)
            die_walk(dwarf_unit_root(data->units, data->units->units.items[i]), note_entry, data);
    }
    data->has_entries = true;
    uint64_t index;
    if (!map_get(&data->entry_of_address, start | (is_thread_local ? THREAD_LOCAL : 0), &index))
        return 0;
    return type_of(types, data->units, &data->entries.items[index]);
}

/* ---- Fields ---- */

struct descent {
    struct types *types;
    struct dwarf_units *units;
    struct buffer path;
    uint32_t pointee;
    unsigned depth, members;
};

static bool is_library_type(struct dwarf_units *units, const Dwarf_Die *type)
{
    static const char *const libraries[] = {"std",      "__gnu_cxx",   "boost",     "absl",      "folly",
                                            "core",     "alloc",       "hashbrown", "once_cell", "lazy_static",
                                            "lock_api", "parking_lot", "tokio"};
    Dwarf_Die outermost = *type;
    while (dwarf_units_enclosing(units, &outermost, &outermost))
        continue;
    const char *name = dwarf_tag(&outermost) == DW_TAG_namespace ? dwarf_diename(&outermost) : NULL;
    for (size_t i = 0; name && i < COUNT_OF(libraries); i++)
        if (text_equal(name, libraries[i]))
            return true;
    return false;
}

static bool descend(struct descent *descent, Dwarf_Die *type, uint64_t offset);

/* `holder` is NULL for a member whose name says nothing. A virtual base has no constant offset, and is passed over. */
static bool enter_member(struct descent *descent, Dwarf_Die *holder, Dwarf_Die *member,
                         uint64_t offset) /* NOLINT(misc-no-recursion) */
{
    int tag = dwarf_tag(member);
    if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || dwarf_hasattr(member, DW_AT_declaration) ||
        dwarf_hasattr(member, DW_AT_bit_size) || ++descent->members > MOST_MEMBERS)
        return false;
    uint64_t start = dwarf_hasattr(member, DW_AT_data_member_location)
                         ? die_number(member, DW_AT_data_member_location, UINT64_MAX)
                         : 0;
    Dwarf_Die type;
    if (start > offset || !type_entry(member, &type) || offset - start + WORD > size_of(&type))
        return false;
    size_t length = descent->path.length;
    const char *name = holder && tag == DW_TAG_member ? dwarf_diename(member) : NULL;
    if (name && *name && !text_starts_with(name, "__") && !is_library_type(descent->units, holder))
        buffer_printf(&descent->path, "%s%s", length ? "." : "", name);
    if (descend(descent, &type, offset - start))
        return true;
    buffer_truncate(&descent->path, length);
    return false;
}

/* Of a union, or of the variants of a Rust enum, nothing is certain unless only one has anything at the offset. */
static bool enter_alternatives(struct descent *descent, Dwarf_Die *choice,
                               uint64_t offset) /* NOLINT(misc-no-recursion) */
{
    size_t length = descent->path.length;
    unsigned found = 0;
    Dwarf_Die child, member;
    for (int status = dwarf_child(choice, &child); status == 0 && found < 2; status = dwarf_siblingof(&child, &child)) {
        if (dwarf_tag(choice) == DW_TAG_union_type)
            found += enter_member(descent, choice, &child, offset);
        else if (dwarf_tag(&child) == DW_TAG_variant && dwarf_child(&child, &member) == 0)
            found += enter_member(descent, NULL, &member, offset);
    }
    if (found > 1) {
        buffer_truncate(&descent->path, length);
        descent->pointee = 0;
    }
    return found;
}

static bool enter_members(struct descent *descent, Dwarf_Die *type, uint64_t offset) /* NOLINT(misc-no-recursion) */
{
    Dwarf_Die child;
    for (int status = dwarf_child(type, &child); status == 0; status = dwarf_siblingof(&child, &child))
        if (dwarf_tag(&child) == DW_TAG_variant_part ? enter_alternatives(descent, &child, offset)
                                                     : enter_member(descent, type, &child, offset))
            return true;
    return false;
}

/* Returns false if the type has only padding at the offset. */
static bool descend(struct descent *descent, Dwarf_Die *type, uint64_t offset) /* NOLINT(misc-no-recursion) */
{
    if (descent->depth == DEEPEST_MEMBER)
        return true;
    descent->depth++;
    int tag = dwarf_tag(type);
    bool found = true;
    Dwarf_Die element;
    uint64_t stride = tag == DW_TAG_array_type && type_entry(type, &element) ? size_of(&element) : 0;
    if (is_pointer(type))
        descent->pointee = type_of(descent->types, descent->units, type);
    else if (stride >= WORD)
        found = descend(descent, &element, offset % stride);
    else if (tag == DW_TAG_union_type)
        found = enter_alternatives(descent, type, offset);
    else if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type)
        found = enter_members(descent, type, offset);
    descent->depth--;
    return found;
}

struct type_field types_field(struct types *types, uint32_t type, uint64_t offset)
{
    const struct type *known = type ? &types->items.items[type - 1] : NULL;
    if (!known || (offset >= known->size && !known->is_pointer) || offset % known->period > UINT32_MAX)
        return (struct type_field){"", 0};
    offset %= known->period;
    uint64_t place = map_pair(type, (uint32_t)offset), index;
    if (map_get(&types->field_of_place, place, &index))
        return types->fields.items[index];

    Dwarf_Die die = known->die;
    struct descent descent = {.types = types, .units = known->units};
    descend(&descent, &die, offset);
    struct type_field field = {intern_text(&types->strings, descent.path.length ? descent.path.data : ""),
                               descent.pointee};
    buffer_deinit(&descent.path);
    map_put(&types->field_of_place, place, types->fields.count);
    VEC_PUSH(&types->fields, field);
    return field;
}
