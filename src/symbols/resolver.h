/* Works out the frames at an address from a module's symbol tables and DWARF. */
#pragma once

#include "symbols/dwarf_units.h"
#include "symbols/symbols.h"
#include "symbols/symtab.h"

typedef VEC(struct symbols_frame) frame_vec;

/* Any of these may be NULL. */
struct module_files {
    struct elf_file *loaded; /* what the process mapped */
    struct elf_file *debug;  /* a separate file with its DWARF or symbols */
    struct elf_file *shared; /* what dwz moved out of the DWARF */
    struct elf_file *mini;   /* the symbols packed in .gnu_debugdata */
};

/* The one with the DWARF, or NULL. */
struct elf_file *module_files_dwarf(const struct module_files *files);

struct resolver {
    const struct module_files *files;
    struct interner *strings; /* holds every string of a result */
    struct symtab symtab;
    bool has_go; /* the module has code written in Go */
    const struct debug_search *search;
    struct cache *cache;
    const char *module_path;
    struct dwarf_units *units; /* NULL until needed */
    struct map bare_names;     /* from an interned symbol to its interned bare name */
    VEC(struct symbols_function) functions;
    struct map function_index; /* from a DWARF entry to `functions` */
};

/* All that is passed must outlast the resolver. */
struct resolver *resolver_create(const struct module_files *files, const struct debug_search *search,
                                 struct cache *cache, const char *module_path, struct interner *strings);
void resolver_destroy(struct resolver *resolver); /* accepts NULL */

/* Appends the frames at `address`, innermost first. */
void resolver_resolve(struct resolver *resolver, uint64_t address, frame_vec *frames);

/* Opens the module's DWARF on first use. NULL if it has none. */
struct dwarf_units *resolver_units(struct resolver *resolver);
