/* Finds the allocators in a module by their symbols. This needs no disassembler, so a module without one costs little.
 */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "patch/allocators/families.h"
#include "symbols/elf_file.h"

struct defined_symbol {
    uint64_t address, size;
    const char *name;
    bool is_function;
};

/* All that a module defines. Names point into its files. */
struct definitions {
    VEC(struct defined_symbol) all;
    struct map by_name; /* From the hash of a name that an allocator could have, to its index in `all`. */
};

struct found_entry {
    uint64_t address;
    const char *name;
    struct region_signature signature;
    bool is_optional;
};

typedef VEC(struct found_entry) entry_vec;

struct found_allocator {
    const struct family *family;
    entry_vec entries; /* Of several names for one address, only the first is here. */
    uint64_t controls[REGION_CONTROLS];
    bool defines_malloc;
    bool has_only_plain_names; /* Its family is known only by its messages. */
};

struct allocator_search {
    struct definitions definitions;
    VEC(struct found_allocator) allocators;
    entry_vec operators; /* The module's operators new and delete that are no alias of an entry. */
};

/* `debug` may be NULL. */
void allocator_search_init(struct allocator_search *search, struct elf_file *file, struct elf_file *debug);
void allocator_search_deinit(struct allocator_search *search);
DEFINE_DEINIT(allocator_search_deinit, struct allocator_search)

/* The allocator that has an entry at this address, or NULL. */
struct found_allocator *allocator_with_entry(const struct allocator_search *search, uint64_t address);
