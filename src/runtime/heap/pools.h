/* Blocks that the program notes for its pools and arenas.
 *
 * They are counted like any other, and lie in the block table under their address with POOL_TAG, since the block from
 * malloc beneath them may have the same one. That block is counted as freed at the first note inside it. From the
 * image's first note on, REGION_GATE_OBSERVED sends the hooks down their slow paths, which call these. */
#pragma once

#include "runtime/thread.h"

#define POOL_TAG ((uintptr_t)1 << 63)

/* For a new region. */
void pools_begin(void);

bool pools_exist(void);

/* These take a thread that hook_enter() returned, and leave it not THREAD_IDLE. */

/* The allocator has handed this memory out, so what was noted in it is gone. */
void pools_on_allocation(struct thread *self, void *block, size_t size);

/* Returns true if a pool lived in the block. That has ended, and the free needs no more counting. */
bool pools_on_free(struct thread *self, void *block);
