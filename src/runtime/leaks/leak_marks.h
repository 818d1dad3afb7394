/* Following pointers from block to block. Only aligned words count, and a pointer to any byte of a block holds it. */
#pragma once

#include "runtime/leaks/leak_index.h"
#include "runtime/leaks/leak_space.h"

struct leak_marker {
    struct leak_index index;
    struct leak_space space;
    uint32_t waiting; /* the top of the stack of blocks to scan, as its index + 1 */
};

typedef void target_visitor(void *context, struct leak_block *target);

/* Visits each block that `block` points to, other than itself. */
void leak_for_each_target(struct leak_marker *marker, const struct leak_block *block, target_visitor *visit,
                          void *context);

void leak_push(struct leak_marker *marker, struct leak_block *block, enum leak_mark mark);

/* NULL if no block waits. */
struct leak_block *leak_pop(struct leak_marker *marker);

/* These two take the marker as their context. They mark what the words point to as reachable, and push it. */
void leak_mark_words(void *marker, const uintptr_t *words, size_t count);

/* For libc's own data, where malloc keeps pointers to the headers of free chunks. A header overlaps the last eight
 * bytes of the block before it, and would keep that block alive. */
void leak_mark_glibc_words(void *marker, const uintptr_t *words, size_t count);

/* Marks all that can be reached from the blocks pushed so far; then, of the rest, those that others of them point to.
 */
void leak_mark_rest(struct leak_marker *marker);
