/* The block table holds what is known of each live block, by its address and kind. It is private to the process.
 *
 * Most blocks are packed into eight bytes (spans.h), and the rest get a whole entry (wide_blocks.h). A block is added
 * after the allocator has handed it out, and taken before the allocator gets it back, so no two threads ever deal with
 * one address at once. The thread must be THREAD_BUSY. */
#pragma once

#include "runtime/runtime.h"

/* A block of each kind can start at one address, since a pool may lie in a block from an allocator. */
enum block_kind {
    BLOCK_OF_ALLOCATOR, /* The key of its cell says which allocator. */
    BLOCK_OF_POOL,      /* The program has reported it with sonde_note_alloc(). */
};

struct block {
    uintptr_t address;
    uint64_t size; /* as requested */
    region_ref cell;
    uint16_t chain;           /* how many times realloc has grown it */
    uint16_t lifetime_weight; /* how many blocks its lifetime stands for; 0 if it is not timed */
    uint64_t birth;           /* if it is timed */
    uint64_t count : 56;      /* how many blocks it stands for: 1, unless it was sampled */
    uint64_t kind : 8;        /* enum block_kind */
    double probability;       /* with which it was sampled; 0 in the exact mode */
};

enum block_added {
    BLOCK_ADDED,
    BLOCK_REPLACED, /* one was there already, whose free was missed: it is returned */
    BLOCK_DROPPED,  /* no memory, or a lock was abandoned */
};

enum block_added blocks_add(const struct block *block, struct block *replaced);

/* This and blocks_peek() find blocks of the kind BLOCK_OF_ALLOCATOR. */
bool blocks_take(uintptr_t address, struct block *block);

/* Copies the block that starts at this address, which may be any thread's, and leaves it in the table. */
bool blocks_peek(uintptr_t address, struct block *block);

/* These two need every other thread to be outside the table. Blocks come in no particular order. */
void blocks_for_each(void (*visit)(void *context, const struct block *block), void *context);
void blocks_clear(void);

/* Tells a reader where the table lies. */
void blocks_locate(struct region_block_table *table);
