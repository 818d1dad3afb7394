/* Split DWARF: finds the entries that a skeleton unit left in a .dwo file or a .dwp package. */
#pragma once

#include "symbols/debug_search.h"
#include "symbols/dwarf_view.h"

/* One for each module. Set the first three members and zero the rest. */
struct split_finder {
    const struct debug_search *search;
    const char *module_path;
    const struct view_sections *linked; /* the module's own, which has the addresses */
    bool has_sought_packages;
    VEC(struct elf_file *) packages;
    VEC(struct elf_file *) objects;
};

void split_finder_deinit(struct split_finder *finder);

/* False once one of the files found has been overwritten. */
bool split_finder_is_intact(const struct split_finder *finder);

bool unit_is_skeleton(Dwarf_Die *root);

/* Opens a view of the skeleton's other half, and gives that unit's root. The view must be closed before the finder. */
bool split_finder_open(struct split_finder *finder, Dwarf_Die *skeleton, struct dwarf_view *view, Dwarf_Die *root);
