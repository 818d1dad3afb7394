/* Samples with their time, and the compressed blocks in which a recording holds them.
 *
 * A block is one zstd frame of three columns of varints, after the sizes of the first two. Samples are in order of
 * thread and then of time, and each has one number in each of the first two columns:
 *  - its head: 2 * the number of its key, counted from 1 in order of first use, or 0 for a new key; plus 1 if its
 *    weight or its count is not the expected one;
 *  - the time since the thread's previous sample in the block, or since the block's start, in units of
 * SAMPLE_TIME_UNIT. The third column has the rest. A new key is a zigzag of 2 * the change from the previous new key's
 * stack, plus 1 if the thread, the phase, the labels and the state follow. An unexpected weight and count are given
 * whole. A CPU sample is expected to weigh what the previous one did, and a wall sample to reach back to the previous
 * one. The expected count is 1. */
#pragma once

#include "base/buffer.h"
#include "base/vec.h"
#include "store/counters.h"
#include "store/thread_state.h"

enum sample_kind {
    SAMPLES_CPU,  /* `weight` of CPU time, which the thread had used up at `time` */
    SAMPLES_WALL, /* a thread was in one state and one stack for the `weight` that ends at `time` */
    SAMPLE_KINDS,
};

enum {
    SAMPLE_TIME_UNIT = 50000, /* nanoseconds: times are rounded down to this */
    SAMPLE_BLOCK_MAX = 1 << 16,
};

/* No time and no weight is greater, so that sums of a block's worth do not overflow. It is over a century. */
#define SAMPLE_TIME_MAX (INT64_C(1) << 62)
#define SAMPLE_WEIGHT_MAX (INT64_C(1) << 46)

struct stored_sample {
    int64_t time, weight;
    struct store_key key;
    /* Of CPU samples, how many this stands for, which is 1 until thinning merges them. Of wall samples, how often the
     * thread was found to have run, so it is 0 for the continuation of a wait, and above 1 if the wait may be several.
     */
    uint32_t count;
    enum thread_state state;
};

typedef VEC(struct stored_sample) stored_sample_vec;

/* Sorts the samples by thread and then by time. */
void stored_samples_sort(stored_sample_vec *samples);

/* Encodes at most SAMPLE_BLOCK_MAX sorted samples, none of which is earlier than `started`. */
void sample_block_encode(enum sample_kind kind, int64_t started, const stored_sample_vec *samples, struct buffer *out);

/* Appends the samples of a block. Returns false if it is damaged. */
bool sample_block_decode(enum sample_kind kind, int64_t started, const void *data, size_t size, stored_sample_vec *out);
