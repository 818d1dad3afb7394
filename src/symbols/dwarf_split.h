/* Split DWARF: finds the entries that a skeleton unit left in a .dwo file or a .dwp package. */
#pragma once

#include "symbols/debug_search.h"
#include "symbols/dwarf_view.h"

typedef VEC(uint64_t) offset_vec;

/* One for each module. Set the first three members and zero the rest. */
struct split_finder {
    const struct debug_search *search;
    const char *module_path;
    const struct dwarf_view *linked; /* the module's own DWARF, which has the addresses */
    bool is_prepared;
    VEC(struct elf_file *) packages;
    offset_vec address_bases, range_bases; /* where each skeleton's part of a section begins, in ascending order */
};

void split_finder_deinit(struct split_finder *finder);

/* False once one of the packages has been overwritten. */
bool split_finder_is_intact(const struct split_finder *finder);

bool unit_is_skeleton(Dwarf_Die *root);

/* Opens a view of the skeleton's other half, and gives that unit's root. */
bool split_finder_open(struct split_finder *finder, Dwarf_Die *skeleton, struct dwarf_view *view, Dwarf_Die *root);
