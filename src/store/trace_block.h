/* The two encodings in the tables of trace.sql: blocks of the timeline, and histograms of durations.
 *
 * A block is three zstd frames, one for each column of varints: the calls' sites (times two, plus one if the call was
 * cut short), the rise of their ends from zero, and their durations. Before them stand the three columns' sizes, as
 * varints. Times are ticks of the process's clock. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/vec.h"

enum {
    TRACE_BLOCK_MAX_CALLS = 1 << 16,
    TRACE_BLOCK_COLUMNS = 3,
    TRACE_VARINT_MAX = 10,
};

struct trace_slice {
    uint64_t start, end;
    uint32_t site; /* an id in the table trace_site */
    bool is_cut;   /* it was not seen to return: it was jumped over, suspended, or still open */
};

typedef VEC(struct trace_slice) trace_slices;

/* Zeroed, it has no room. */
struct trace_block_writer {
    uint8_t *at[TRACE_BLOCK_COLUMNS];
    uint64_t end;
    uint32_t count, capacity;
    uint8_t *memory;
};

void trace_block_writer_init(struct trace_block_writer *writer, uint32_t capacity);
void trace_block_writer_deinit(struct trace_block_writer *writer);

static inline uint8_t *trace_put_varint(uint8_t *at, uint64_t value)
{
    /* Durations lie on both sides of 128 ticks, where a branch would be mispredicted. */
    if (__builtin_expect(value < 1 << 14, 1)) {
        unsigned is_long = value >= 0x80;
        at[0] = (uint8_t)((value & 0x7f) | is_long << 7);
        at[1] = (uint8_t)(value >> 7);
        return at + 1 + is_long;
    }
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at = (uint8_t)value;
    return at + 1;
}

/* There must be room, and ends must not fall. */
static inline void trace_block_add(struct trace_block_writer *writer, struct trace_slice slice)
{
    uint8_t *sites = writer->at[0], *ends = writer->at[1], *durations = writer->at[2];
    uint64_t rise = slice.end - writer->end;
    sites = trace_put_varint(sites, (uint64_t)slice.site * 2 + slice.is_cut);
    ends = trace_put_varint(ends, rise);
    durations = trace_put_varint(durations, slice.end - slice.start);
    writer->at[0] = sites;
    writer->at[1] = ends;
    writer->at[2] = durations;
    writer->end = slice.end;
    writer->count++;
}

struct ZSTD_CCtx_s;

/* Replaces `out` with the block, and empties the writer. */
void trace_block_seal(struct trace_block_writer *writer, struct ZSTD_CCtx_s *compressor, struct buffer *out);

/* Appends the block's calls. Returns false if it is damaged. */
bool trace_block_read(const void *data, size_t size, trace_slices *slices);

/* ---- Histograms ---- */

struct duration_count {
    int64_t duration, count;
};

typedef VEC(struct duration_count) duration_counts;

/* `previous` starts at 0, and durations must not fall. */
void trace_histogram_add(struct buffer *out, int64_t *previous, struct duration_count bucket);

/* Appends the histogram's buckets. Returns false if it is damaged. */
bool trace_histogram_read(const void *data, size_t size, duration_counts *buckets);
