/* Follows pointers from block to block. Only aligned words count, and a pointer to any byte of a block keeps it. */
#pragma once

#include "runtime/leaks/leak_index.h"
#include "runtime/leaks/leak_space.h"

struct leak_graph;

struct leak_marker {
    struct leak_index index;
    struct leak_space space;
    bool ignores_pools;       /* While this is set, leak_mark_outside_blocks() marks no block of a pool. */
    uint32_t waiting;         /* the top of the stack of blocks to scan, as its index + 1 */
    struct leak_graph *graph; /* If this is set, the pointers of roots are written there, and nothing is marked. */
};

typedef void target_visitor(void *context, struct leak_block *target);

/* Works out which blocks can be read in place. Call it once the index and the space are ready. */
void leak_marker_prepare(struct leak_marker *marker);

/* The block that a word keeps alive, or NULL. */
struct leak_block *leak_target(struct leak_marker *marker, uintptr_t word);

/* Visits the words of a block that the program may have written. */
void leak_read_block(struct leak_marker *marker, const struct leak_block *block, words_visitor *visit, void *context);

/* Visits each block that `block` points to, other than itself. */
void leak_for_each_target(struct leak_marker *marker, const struct leak_block *block, target_visitor *visit,
                          void *context);

/* Marks the block, and puts it on the stack of those that wait to be scanned. */
void leak_push(struct leak_marker *marker, struct leak_block *block, enum leak_mark mark);

/* NULL if no block waits. */
struct leak_block *leak_pop(struct leak_marker *marker);

/* Marks the block that the word points to, if any, as reachable, and pushes it. */
void leak_mark_word(struct leak_marker *marker, uintptr_t word);

/* The same for a block that is known to be held. */
void leak_mark_block(struct leak_marker *marker, struct leak_block *block);

/* These three are of the type words_visitor, with the marker as their context. The first marks every word. */
void leak_mark_words(void *marker, const uintptr_t *words, size_t count, uintptr_t address);

/* This one skips the words that lie inside blocks, which count only once their block has been reached. */
void leak_mark_outside_blocks(void *marker, const uintptr_t *words, size_t count, uintptr_t address);

/* This one is for libc's variables, where malloc keeps pointers to the headers of free chunks. Such a header overlaps
 * the last eight bytes of the block before it, and would keep that block alive. */
void leak_mark_glibc_words(void *marker, const uintptr_t *words, size_t count, uintptr_t address);

/* Marks all that can be reached from the blocks pushed so far. The rest are lost, and of those it then marks the ones
 * to which another lost block points. */
void leak_mark_rest(struct leak_marker *marker);
