/* Counts the blocks that a program reports, with sonde_note_alloc(), for its own pools and arenas.
 *
 * They are counted like any other, and lie in the block table with the kind BLOCK_OF_POOL. If the pool lives in a block
 * from malloc, that block is counted as freed when the first block inside it is reported, so that no byte counts twice.
 * From the first report on, REGION_GATE_OBSERVED sends the hooks down their slow paths, which call these functions. */
#pragma once

#include "runtime/thread.h"

/* For a new region. */
void pools_begin(void);

bool pools_exist(void);

/* These take a thread that hook_enter() returned, and leave it not THREAD_IDLE. */

/* The allocator has handed this memory out, so what was noted in it is gone. */
void pools_on_allocation(struct thread *self, void *block, size_t size);

/* Returns true if a pool lived in the block. That has ended, and the free needs no more counting. */
bool pools_on_free(struct thread *self, void *block);
