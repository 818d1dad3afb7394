/* Tells an allocator's code and variables from the rest of the module that it is built into. */
#pragma once

#include "patch/allocators/search.h"
#include "patch/code.h"

/* Hands each of the module's operators to the allocator whose inner functions it calls, if there is one. The others
 * call an entry, where their blocks are counted, or serve a pool of the program's. */
void extent_claim_operators(struct code *code, struct allocator_search *search);

/* Fills in the plan's `code` and `data`. */
void extent_measure(struct code *code, const struct allocator_search *search, const struct found_allocator *allocator,
                    struct region_allocator_plan *plan);

/* The name of a function outside the plan's `code` into which the allocator has been inlined, or NULL. */
const char *extent_find_inlining(struct code *code, const struct allocator_search *search,
                                 const struct found_allocator *allocator, const struct region_allocator_plan *plan);
