#include "symbols/dwarf_signature.h"

#include "base/demangle.h"
#include "base/text.h"
#include "base/utf8.h"
#include "symbols/dwarf_die.h"

enum {
    DEEPEST_TYPE = 16, /* damaged DWARF may loop */
    MOST_PARAMETERS = 64,
};

void signature_append_name(struct buffer *out, const char *name)
{
    if (strnlen(name, LONGEST_NAME) < LONGEST_NAME) {
        buffer_puts(out, name);
        return;
    }
    const char *arguments = memchr(name, '<', LONGEST_NAME);
    buffer_append(out, name, arguments ? (size_t)(arguments - name) : LONGEST_NAME);
    buffer_puts(out, "<" UTF8_ELLIPSIS ">");
}

static const char *base_type_name(const char *name)
{
    static const char *const spellings[][2] = {
        {"short int", "short"},         {"short unsigned int", "unsigned short"},
        {"long int", "long"},           {"long unsigned int", "unsigned long"},
        {"long long int", "long long"}, {"long long unsigned int", "unsigned long long"},
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (text_equal(name, spellings[i][0]))
            return spellings[i][1];
    return name;
}

static void append_named_type(struct dwarf_units *units, Dwarf_Die *type, struct buffer *out, int depth)
{
    Dwarf_Die scope;
    if (depth < DEEPEST_TYPE && dwarf_units_enclosing(units, type, &scope)) {
        append_named_type(units, &scope, out, depth + 1);
        buffer_puts(out, "::");
    }
    const char *name = die_string(type, DW_AT_name);
    const char *unnamed = dwarf_tag(type) == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed type}";
    signature_append_name(out, name ? base_type_name(name) : unnamed);
}

/* What a type that is made from another adds to it; NULL for any other type. */
static const char *modifier_of(int tag)
{
    switch (tag) {
    case DW_TAG_typedef:
    case DW_TAG_restrict_type:
        return "";
    case DW_TAG_const_type:
        return " const";
    case DW_TAG_volatile_type:
        return " volatile";
    case DW_TAG_pointer_type:
        return "*";
    case DW_TAG_reference_type:
        return "&";
    case DW_TAG_rvalue_reference_type:
        return "&&";
    case DW_TAG_ptr_to_member_type:
        return " ::*";
    case DW_TAG_array_type:
        return " []";
    case DW_TAG_subroutine_type:
        return " ()";
    default:
        return NULL;
    }
}

/* Appends the type that `user` refers to. A const or volatile on the parameter itself is no part of a signature. */
static void append_type(struct dwarf_units *units, Dwarf_Die *user, bool is_outermost, struct buffer *out, int depth)
{
    Dwarf_Die type;
    if (depth == DEEPEST_TYPE || !die_reference(user, DW_AT_type, &type)) {
        buffer_puts(out, "void");
        return;
    }
    int tag = dwarf_tag(&type);
    const char *modifier = modifier_of(tag);
    if (!modifier) {
        append_named_type(units, &type, out, 0);
        return;
    }
    bool is_silent = !*modifier || (is_outermost && (tag == DW_TAG_const_type || tag == DW_TAG_volatile_type));
    append_type(units, &type, is_outermost && is_silent, out, depth + 1);
    buffer_puts(out, is_silent ? "" : modifier);
}

void signature_append_parameters(struct dwarf_units *units, Dwarf_Die *function, struct buffer *out)
{
    buffer_putc(out, '(');
    Dwarf_Die child;
    int count = 0;
    for (bool has_child = dwarf_child(function, &child) == 0; has_child && count < MOST_PARAMETERS;
         has_child = dwarf_siblingof(&child, &child) == 0) {
        int tag = dwarf_tag(&child);
        if ((tag != DW_TAG_formal_parameter && tag != DW_TAG_unspecified_parameters) ||
            dwarf_hasattr(&child, DW_AT_artificial))
            continue;
        buffer_puts(out, count++ ? ", " : "");
        if (tag == DW_TAG_formal_parameter)
            append_type(units, &child, true, out, 0);
        else
            buffer_puts(out, "...");
    }
    buffer_putc(out, ')');
}

bool signature_is_const(Dwarf_Die *function)
{
    Dwarf_Die self, pointer, object;
    if (!die_reference(function, DW_AT_object_pointer, &self) || !die_reference(&self, DW_AT_type, &pointer))
        return false;
    if (dwarf_tag(&pointer) == DW_TAG_const_type && die_reference(&pointer, DW_AT_type, &object))
        pointer = object;
    return die_reference(&pointer, DW_AT_type, &object) && dwarf_tag(&object) == DW_TAG_const_type;
}
