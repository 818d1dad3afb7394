/* Finds the trace rings of an image, and hands their words to the decoder.
 *
 * The decoder runs on the main thread, and can be held up there by debug information or by SQL. Meanwhile the service
 * thread moves words from the rings into backlogs in the recorder's own memory, so that the program need not wait. All
 * of this is shared between the two threads: hold the service lock for every call. */
#pragma once

#include "base/vec.h"
#include "record/collector.h"
#include "region/trace.h"

struct trace_ring {
    struct region_ring *shared;
    uint64_t mask;
    uint64_t tail;         /* the words before this one have left the ring */
    VEC(uint64_t) backlog; /* words that have left the ring, of which the decoder has had the first `backlog_taken` */
    size_t backlog_taken;
};

/* Where the next ring of a raw chunk will appear. */
struct trace_chunk {
    uint32_t index;
    size_t offset;
};

/* Zero it to begin. */
struct trace_rings {
    VEC(struct trace_ring *) list;
    VEC(struct trace_chunk) chunks;
    uint32_t chunks_seen;
};

/* Adds the rings that the image has made since the last call. */
void trace_rings_find(struct trace_rings *rings, struct image *image);
/* Tells the program that no one reads its rings any more. */
void trace_rings_deinit(struct trace_rings *rings);

/* Finds how many words wait for the decoder. If the ring's head is nonsense, this skips to it and returns false. */
bool trace_ring_count(struct trace_ring *ring, uint64_t *waiting);
/* Takes the oldest words. Ask for no more than trace_ring_count() has found. */
void trace_ring_take(struct trace_ring *ring, uint64_t *words, size_t count);
/* Moves up to `room` words from the ring to its backlog, and returns how many. */
size_t trace_ring_set_aside(struct trace_ring *ring, size_t room);
