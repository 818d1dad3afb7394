/* The region's chunks: making shared memory, and handing it to the recorder. */
#pragma once

#include "runtime/runtime.h"

/* Drops the previous region, if any, and maps an empty first chunk where its first chunk was, since other threads may
 * be reading the gate. With `for_recorder` it is made to be sent; otherwise it waits for `sonde attach`. Those threads
 * never see it without the flags in `gate`. Call this and chunks_announce() inside one descriptors_run(). */
struct region_header *chunks_begin(bool for_recorder, uint32_t gate);

/* Tells the recorder of the region, once its header is complete. Returns false if it cannot be reached. */
bool chunks_announce(void);

/* Adds a chunk of at least `size` bytes at `first_page` or REGION_RAW_CHUNK, and returns its memory and its index in
 * the header's list. The thread must be THREAD_BUSY. */
void *chunks_add(uint32_t first_page, size_t size, uint32_t *index);
