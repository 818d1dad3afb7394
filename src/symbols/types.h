/* Names the variables of modules, and says which field of a type holds a pointer and what that points to. It answers
 * only what symbols and DWARF make certain. A type is a number, and 0 stands for one that is not known. */
#pragma once

#include "symbols/symbols.h"

struct types;

struct types *types_create(void);
void types_destroy(struct types *types); /* accepts NULL */

struct data_symbol {
    const char *name; /* demangled; it lasts as long as `types` */
    uint64_t start;
};

/* Finds the variable or vtable that holds an ELF virtual address, or an offset among the thread-local variables. */
bool types_find_symbol(struct types *types, struct symbols_module *module, uint64_t address, bool is_thread_local,
                       struct data_symbol *out);

/* The type of the variable that starts there. The first call for a module reads all of its DWARF. */
uint32_t types_of_variable(struct types *types, struct symbols_module *module, uint64_t start, bool is_thread_local);

struct type_field {
    /* Such as "stats.recent". The members of a library's types are left out, so it may be empty. It lasts as long as
     * `types`. */
    const char *path;
    uint32_t pointee;
};

/* Describes the word at `offset`. In a union, it stops at the union's own name. */
struct type_field types_field(struct types *types, uint32_t type, uint64_t offset);

/* Whether a block is exactly one value of the type from `start` to its end, or is a whole array of it if the type is a
 * pointer. */
bool types_fills(struct types *types, uint32_t type, uint64_t start, uint64_t block_size);
