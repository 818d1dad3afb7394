#include "symbols/dwarf_closure.h"

#include "base/buffer.h"
#include "base/text.h"
#include "symbols/dwarf_die.h"

enum {
    MOST_RUST_SCOPES = 64
};

/* Scopes are listed in the order of the file. So those inside one follow it directly, and end at the first whose parent
 * comes before it. */
static bool lies_inside(const struct dwarf_unit *unit, size_t index, uint32_t outer)
{
    if (index >= unit->named.count)
        return false;
    uint32_t parent = unit->named.items[index].parent;
    return outer == NO_SCOPE || (parent != NO_SCOPE && parent >= outer);
}

static bool find_call_operator(const struct dwarf_unit *unit, uint32_t type, Dwarf_Die *out)
{
    Dwarf_Die die = dwarf_unit_entry(unit, &unit->named.items[type]);
    int tag = dwarf_tag(&die);
    if ((tag != DW_TAG_structure_type && tag != DW_TAG_class_type) || dwarf_hasattr(&die, DW_AT_name))
        return false;
    for (size_t i = type + 1; lies_inside(unit, i, type); i++) {
        if (unit->named.items[i].parent != type)
            continue;
        *out = dwarf_unit_entry(unit, &unit->named.items[i]);
        const char *name = die_string(out, DW_AT_name);
        if (name && text_starts_with(name, "operator()"))
            return true;
    }
    return false;
}

static uint64_t source_position(Dwarf_Die *die)
{
    return die_number(die, DW_AT_decl_line, 0) << 32 | (uint32_t)die_number(die, DW_AT_decl_column, 0);
}

bool lambda_find(struct dwarf_units *units, Dwarf_Die *type, struct lambda *out)
{
    struct dwarf_unit *unit = dwarf_units_get(units, type->cu);
    uint32_t index = dwarf_unit_find_named(units, unit, type);
    if (index == NO_SCOPE || !find_call_operator(unit, index, &out->call))
        return false;
    uint32_t parent = unit->named.items[index].parent;
    uint64_t file = die_number(type, DW_AT_decl_file, 0), position = source_position(type);
    out->number = 1;
    for (uint32_t i = parent == NO_SCOPE ? 0 : parent + 1; lies_inside(unit, i, parent); i++) {
        Dwarf_Die call;
        if (unit->named.items[i].parent != parent || !find_call_operator(unit, i, &call))
            continue;
        /* Lambdas that one macro makes share a position. */
        Dwarf_Die other = dwarf_unit_entry(unit, &unit->named.items[i]);
        uint64_t other_position = source_position(&other);
        out->number += die_number(&other, DW_AT_decl_file, 0) == file &&
                       (other_position < position || (other_position == position && i < index));
    }
    return true;
}

/* rustc calls these scopes {closure#0}, {async_fn#0}, {async_block#1} and so on, and counts them all together. */
static bool read_closure_number(const char *name, unsigned long *number)
{
    static const char *const kinds[] = {"{closure#", "{async_", "{generator#", "{coroutine", "{gen_"};
    for (size_t i = 0; name && i < COUNT_OF(kinds); i++) {
        if (text_starts_with(name, kinds[i]) && strchr(name, '#')) {
            *number = strtoul(strchr(name, '#') + 1, NULL, 10);
            return true;
        }
    }
    return false;
}

char *rust_number_closures(struct dwarf_units *units, Dwarf_Die *declaration, const char *name)
{
    static const char marker[] = "::{{closure}}";
    if (!strstr(name, marker))
        return NULL;
    unsigned long numbers[MOST_RUST_SCOPES]; /* innermost first */
    size_t count = 0;
    Dwarf_Die scope = *declaration;
    for (int i = 0; i < MOST_RUST_SCOPES; i++) {
        count += read_closure_number(die_string(&scope, DW_AT_name), &numbers[count]);
        if (!dwarf_units_enclosing(units, &scope, &scope))
            break;
    }
    /* A closure that is named inside angle brackets is a type, and not a scope of this function. */
    const char *rest = strrchr(name, '>') ?: name;
    CLEANUP(buffer_deinit) struct buffer numbered = {0};
    buffer_append(&numbered, name, (size_t)(rest - name));
    size_t wanted = 0;
    for (const char *at = rest; (at = strstr(at, marker)); at++)
        wanted++;
    if (wanted > count)
        return NULL;
    for (const char *at; wanted && (at = strstr(rest, marker)); rest = at + strlen(marker))
        buffer_printf(&numbered, "%.*s::{closure#%lu}", (int)(at - rest), rest, numbers[--wanted]);
    buffer_puts(&numbered, rest);
    return buffer_take(&numbered);
}
