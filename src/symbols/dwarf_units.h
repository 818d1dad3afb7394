/* A module's DWARF, indexed by address. Each unit is read once, when an address first falls in it. */
#pragma once

#include "base/map.h"
#include "symbols/dwarf_split.h"
#include "symbols/line_table.h"

enum {
    NO_SCOPE = UINT32_MAX >> 1,
    DEEPEST_SCOPE = 512
};

struct scope {
    void *entry; /* as in Dwarf_Die.addr */
    uint32_t parent;
};

struct dwarf_unit {
    Dwarf_Die linked_root; /* in the module's own DWARF */
    Dwarf_Die root;        /* the same, or that of the split unit */
    struct dwarf_view split;
    bool has_lines, has_scopes;
    struct line_table lines;
    VEC(struct scope) code;  /* functions and inlined calls; the parent of a call is what it was inlined in */
    struct range_map ranges; /* to the innermost of `code` */
    VEC(struct scope) named; /* namespaces, types and functions, by ascending entry; the parent is what encloses it */
};

struct dwarf_units {
    struct elf_file *file;
    struct dwarf_view view;
    struct dwarf_view shared_view; /* of the file that holds what dwz moved out, if there is one */
    struct split_finder split_finder;
    bool lacks_split_units;
    char *problem; /* the first reason why some of the DWARF could not be read, or NULL */
    VEC(struct dwarf_unit *) units;
    struct map by_handle;           /* from Dwarf_CU * to `units` */
    struct range_map ranges;        /* to `units` */
    struct range_map listed_ranges; /* from .debug_aranges, to offsets in .debug_info */
    bool has_all_units, has_listed_ranges;
};

/* The files and the search must outlast `units`, which must not move. */
void dwarf_units_init(struct dwarf_units *units, struct elf_file *file, struct elf_file *shared_file,
                      const struct debug_search *search, struct cache *cache, const char *module_path);
void dwarf_units_deinit(struct dwarf_units *units);

/* False once the cache's copy of the DWARF, or a .dwp file, has changed. */
bool dwarf_units_are_intact(const struct dwarf_units *units);

/* NULL if no unit covers the address. */
struct dwarf_unit *dwarf_units_find(struct dwarf_units *units, uint64_t address);

/* The unit that holds an entry or an attribute. */
struct dwarf_unit *dwarf_units_get(struct dwarf_units *units, Dwarf_CU *handle);

/* Makes `units` hold every unit that can have code. */
void dwarf_units_add_all(struct dwarf_units *units);

/* Each of these reads its part of the unit on first use. */
Dwarf_Die *dwarf_unit_root(struct dwarf_units *units, struct dwarf_unit *unit);
struct line_table *dwarf_unit_lines(struct dwarf_units *units, struct dwarf_unit *unit);
void dwarf_unit_read_scopes(struct dwarf_units *units, struct dwarf_unit *unit);

/* The index in `named` of a namespace, a type or a function of this unit; NO_SCOPE for any other entry. */
uint32_t dwarf_unit_find_named(struct dwarf_units *units, struct dwarf_unit *unit, const Dwarf_Die *die);

/* Finds the namespace, type or function that such an entry lies in. False at the top of its unit. `out` may be `die`.
 */
bool dwarf_units_enclosing(struct dwarf_units *units, const Dwarf_Die *die, Dwarf_Die *out);

Dwarf_Die dwarf_unit_entry(const struct dwarf_unit *unit, const struct scope *scope);
