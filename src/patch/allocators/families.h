/* What Sonde knows of each allocator: the names of its functions, and what they do. */
#pragma once

#include <stdbool.h>

#include "region/allocators.h"
#include "region/plans.h"

enum known_function_flags {
    /* mimalloc has it with "heap_" or "theap_" before the name too, and then takes a heap as its first argument. */
    WITH_HEAP = 1,
    /* mimalloc has it with "_aligned" or "_aligned_at" after the name too, and then takes one or two more arguments. */
    WITH_ALIGNMENT = 2,
    /* The counts stay right, or nearly so, if it cannot be patched. */
    IS_OPTIONAL = 4,
};

/* A list of these ends with one that has no name. */
struct known_function {
    const char *name;
    enum region_action action;
    /* One letter for each argument: `p` is the block, `s` the size, `n` the count, and `-` anything else. */
    const char *arguments;
    unsigned flags;
};

struct family {
    enum region_allocator id;
    const char *library; /* The name of its shared library starts with this. */
    const char *text;    /* Every build of it has this among its messages. */
    /* A build may put a prefix before all of its names. It is found from the symbols that end in one of these. */
    const char *const *signs;
    const char *stem; /* This follows the prefix in the name of each of its `functions`. */
    const struct known_function *functions;
    const char *controls[REGION_CONTROLS];
    /* Its other functions and variables have one of these in their names, at the start of a word. */
    const char *const *inner_names;
    /* Wherever its quick path for allocating or freeing is inlined, there is a call to one of these. */
    const char *const *slow_paths;
};

/* The list ends with the family REGION_ALLOCATOR_OTHER, which stands for any other malloc(). */
extern const struct family families[];

extern const struct known_function standard_functions[], cxx_operators[], mapping_functions[];

/* `before` and `after` count the arguments that the variant has beyond those of the table. */
struct region_signature signature_of(const struct known_function *function, unsigned before, unsigned after);
