#include "store/trace_block.h"

#define ZSTD_STATIC_LINKING_ONLY /* for the name of one parameter */
#include <zstd.h>

#include "base/cursor.h"

/* This value has had two names, ZSTD_lcm_huffman and ZSTD_ps_enable. A zstd that refuses it only compresses less. */
#define ALWAYS_COMPRESS_LITERALS 1

enum {
    MAX_COLUMN_SIZE = TRACE_BLOCK_MAX_CALLS * TRACE_VARINT_MAX,
    SITES_LEVEL = 1,
    TIMES_LEVEL = -200, /* times are noise: looking for matches is wasted, and Huffman coding does the work */
};

static uint8_t *column_start(const struct trace_block_writer *writer, size_t column)
{
    return writer->memory + column * writer->capacity * TRACE_VARINT_MAX;
}

static void rewind_writer(struct trace_block_writer *writer)
{
    for (size_t column = 0; column < TRACE_BLOCK_COLUMNS; column++)
        writer->at[column] = column_start(writer, column);
    writer->end = writer->count = 0;
}

void trace_block_writer_init(struct trace_block_writer *writer, uint32_t capacity)
{
    writer->capacity = capacity;
    writer->memory = xreallocarray(NULL, capacity, (size_t)TRACE_BLOCK_COLUMNS * TRACE_VARINT_MAX);
    rewind_writer(writer);
}

void trace_block_writer_deinit(struct trace_block_writer *writer)
{
    free(writer->memory);
    *writer = (struct trace_block_writer){0};
}

void trace_block_seal(struct trace_block_writer *writer, ZSTD_CCtx *compressor, struct buffer *out)
{
    buffer_clear(out);
    for (size_t column = 0; column < TRACE_BLOCK_COLUMNS; column++)
        buffer_put_varint(out, (uint64_t)(writer->at[column] - column_start(writer, column)));
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_literalCompressionMode, ALWAYS_COMPRESS_LITERALS);
    for (size_t column = 0; column < TRACE_BLOCK_COLUMNS; column++) {
        const uint8_t *start = column_start(writer, column);
        size_t size = (size_t)(writer->at[column] - start), before = out->length, bound = ZSTD_compressBound(size);
        ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, column == 0 ? SITES_LEVEL : TIMES_LEVEL);
        size_t written = ZSTD_compress2(compressor, buffer_extend(out, bound), bound, start, size);
        buffer_truncate(out, before + (ZSTD_isError(written) ? 0 : written));
    }
    rewind_writer(writer);
}

static bool read_columns(struct cursor *sites, struct cursor *ends, struct cursor *durations, trace_slices *slices)
{
    uint64_t end = 0;
    for (size_t count = 0; sites->left; count++) {
        uint64_t site = cursor_varint(sites), duration = cursor_varint(durations);
        if (__builtin_add_overflow(end, cursor_varint(ends), &end) || duration > end || site / 2 > UINT32_MAX ||
            sites->failed || ends->failed || durations->failed || count == TRACE_BLOCK_MAX_CALLS)
            return false;
        VEC_PUSH(slices, (struct trace_slice){end - duration, end, (uint32_t)(site / 2), site % 2});
    }
    return !ends->left && !durations->left;
}

bool trace_block_read(const void *data, size_t size, trace_slices *slices)
{
    struct cursor block = cursor_over(data, size);
    size_t sizes[TRACE_BLOCK_COLUMNS], total = 0;
    for (size_t column = 0; column < TRACE_BLOCK_COLUMNS; column++) {
        sizes[column] = cursor_varint(&block);
        if (block.failed || sizes[column] > MAX_COLUMN_SIZE)
            return false;
        total += sizes[column];
    }
    CLEANUP(free) uint8_t *plain = xmalloc(total + 1);
    if (ZSTD_decompress(plain, total, block.at, block.left) != total)
        return false;
    struct cursor sites = cursor_over(plain, sizes[0]), ends = cursor_over(plain + sizes[0], sizes[1]);
    struct cursor durations = cursor_over(plain + sizes[0] + sizes[1], sizes[2]);
    return read_columns(&sites, &ends, &durations, slices);
}

void trace_histogram_add(struct buffer *out, int64_t *previous, struct duration_count bucket)
{
    buffer_put_varint(out, (uint64_t)(bucket.duration - *previous));
    buffer_put_varint(out, (uint64_t)bucket.count);
    *previous = bucket.duration;
}

bool trace_histogram_read(const void *data, size_t size, duration_counts *buckets)
{
    struct cursor cursor = cursor_over(data, size);
    for (int64_t duration = 0; cursor.left;) {
        uint64_t rise = cursor_varint(&cursor), count = cursor_varint(&cursor);
        if (cursor.failed || count > INT64_MAX || __builtin_add_overflow(duration, rise, &duration))
            return false;
        VEC_PUSH(buckets, (struct duration_count){duration, (int64_t)count});
    }
    return true;
}
