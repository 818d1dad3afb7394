/* The function symbols of a module, merged from its symbol tables. Names point into the files. */
#pragma once

#include "base/map.h"
#include "symbols/elf_file.h"
#include "symbols/range_map.h"

struct symbol {
    uint64_t address, size;
    const char *name;
    bool is_local;
    bool is_indirect; /* The code at the address only chooses the function, when the module is loaded. */
};

struct symbol_alias {
    const char *name;
    const char *preferred;
};

/* All zeros is an empty table. */
struct symtab {
    VEC(struct symbol) symbols; /* once indexed, one for each function, under its most public name */
    VEC(struct symbol_alias) aliases;
    struct map alias_of_hash; /* of its name */
    struct range_map ranges;
};

/* Adds the file's .symtab or, failing that, its .dynsym. Accepts NULL. */
void symtab_add(struct symtab *symtab, struct elf_file *file);

/* Call once, after the last symtab_add(). */
void symtab_index(struct symtab *symtab);
void symtab_deinit(struct symtab *symtab);

/* The symbol that contains the address, never merely the nearest; else NULL. */
const struct symbol *symtab_find(struct symtab *symtab, uint64_t address);

/* "malloc" for "__libc_malloc". Only a name that begins with an underscore is ever replaced. */
const char *symtab_public_name(const struct symtab *symtab, const char *name);
