/* Walking DWARF entries and reading their attributes. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdbool.h>

enum {
    DEEPEST_ENTRY = 512
};

/* `depth` runs from 1, for the root's children, to DEEPEST_ENTRY. Returns whether to visit the entry's children. */
typedef bool die_visitor(Dwarf_Die *die, unsigned depth, void *context);

/* Visits the entries below `root` in the order of the file. Returns false if some could not be read. */
bool die_walk(Dwarf_Die *root, die_visitor *visit, void *context);

/* NULL if the entry itself lacks it. */
static inline const char *die_string(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

static inline uint64_t die_number(Dwarf_Die *die, unsigned name, uint64_t otherwise)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) == 0 ? value : otherwise;
}

static inline bool die_reference(Dwarf_Die *die, unsigned name, Dwarf_Die *out)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr(die, name, &attribute), out) != NULL;
}

/* Whether it gives its name to the functions inside it. */
static inline bool tag_is_named_scope(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
           tag == DW_TAG_union_type || tag == DW_TAG_module || tag == DW_TAG_subprogram;
}

/* Whether it may hold functions, and is no more than a bracket around them. */
static inline bool tag_is_block(int tag)
{
    return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}
