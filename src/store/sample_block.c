#include "store/sample_block.h"

#include <zstd.h>

#include "base/cursor.h"
#include "base/hash.h"
#include "base/map.h"

enum {
    COMPRESSION_LEVEL = 1,
    MAX_PLAIN_SIZE = 64 * SAMPLE_BLOCK_MAX,
};

static int by_thread_and_time(const void *left, const void *right)
{
    const struct stored_sample *a = left, *b = right;
    return a->key.thread != b->key.thread ? COMPARE(a->key.thread, b->key.thread) : COMPARE(a->time, b->time);
}

void stored_samples_sort(stored_sample_vec *samples)
{
    VEC_SORT(samples, by_thread_and_time);
}

static uint64_t hash_key(const struct stored_sample *sample)
{
    return hash_combine(hash_bytes(&sample->key, sizeof sample->key), sample->state);
}

static void put_key(struct buffer *rest, const struct stored_sample *sample, const struct stored_sample *previous)
{
    bool has_context = sample->key.thread != previous->key.thread || sample->key.phase != previous->key.phase ||
                       sample->key.labels != previous->key.labels || sample->state != previous->state;
    buffer_put_zigzag(rest, 2 * ((int64_t)sample->key.stack - previous->key.stack) + has_context);
    if (!has_context)
        return;
    buffer_put_varint(rest, sample->key.thread - previous->key.thread);
    buffer_put_varint(rest, sample->key.phase);
    buffer_put_varint(rest, sample->key.labels);
    buffer_put_varint(rest, sample->state);
}

static void take_key(struct cursor *rest, struct stored_sample *sample)
{
    int64_t change = cursor_zigzag(rest);
    sample->key.stack += (uint32_t)(change >> 1);
    if (!(change & 1))
        return;
    sample->key.thread += (uint32_t)cursor_varint(rest);
    sample->key.phase = (uint32_t)cursor_varint(rest);
    sample->key.labels = (uint32_t)cursor_varint(rest);
    uint64_t state = cursor_varint(rest);
    sample->state = state < THREAD_STATE_COUNT ? (enum thread_state)state : THREAD_OTHER;
}

enum {
    WEIGHT_IN_NANOSECONDS = 1,
    WEIGHT_HAS_COUNT = 2,
    WEIGHT_FLAGS = 4,
};

static void put_weight(struct buffer *rest, const struct stored_sample *sample, int64_t unit)
{
    bool is_whole = sample->weight % unit == 0;
    uint64_t flags = (is_whole ? 0 : WEIGHT_IN_NANOSECONDS) | (sample->count == 1 ? 0 : WEIGHT_HAS_COUNT);
    buffer_put_varint(rest, (uint64_t)(is_whole ? sample->weight / unit : sample->weight) * WEIGHT_FLAGS + flags);
    if (sample->count != 1)
        buffer_put_varint(rest, sample->count);
}

static void take_weight(struct cursor *rest, struct stored_sample *sample, int64_t unit)
{
    uint64_t code = cursor_varint(rest);
    if (__builtin_mul_overflow(code / WEIGHT_FLAGS, code & WEIGHT_IN_NANOSECONDS ? 1 : unit, &sample->weight))
        cursor_fail(rest);
    if (code & WEIGHT_HAS_COUNT)
        sample->count = (uint32_t)cursor_varint(rest);
}

/* The lightest CPU sample is one period, and a timer that comes late gives a multiple of that. */
static int64_t choose_unit(enum sample_kind kind, const stored_sample_vec *samples)
{
    int64_t unit = SAMPLE_WEIGHT_MAX;
    VEC_FOREACH (sample, samples)
        unit = MIN(unit, MAX(sample->weight, 1));
    return kind == SAMPLES_CPU ? unit : SAMPLE_TIME_UNIT;
}

void sample_block_encode(enum sample_kind kind, int64_t started, const stored_sample_vec *samples, struct buffer *out)
{
    CLEANUP(buffer_deinit) struct buffer heads = {0}, times = {0}, rest = {0}, plain = {0};
    CLEANUP(map_deinit) struct map numbers = {0};
    struct stored_sample previous = {0}, previous_key = {0};
    int64_t unit = choose_unit(kind, samples);
    buffer_put_varint(&rest, (uint64_t)unit);
    VEC_FOREACH (sample, samples) {
        uint64_t *number = map_slot(&numbers, hash_key(sample), NULL);
        int64_t gap = sample->time - (sample->key.thread == previous.key.thread ? previous.time : started);
        bool is_expected = sample->count == 1 && sample->weight == (kind == SAMPLES_WALL ? gap : unit);
        buffer_put_varint(&heads, 2 * *number + !is_expected);
        buffer_put_varint(&times, (uint64_t)gap / SAMPLE_TIME_UNIT);
        if (!*number) {
            *number = numbers.count;
            put_key(&rest, sample, &previous_key);
            previous_key = *sample;
        }
        if (!is_expected)
            put_weight(&rest, sample, unit);
        previous = *sample;
    }
    buffer_put_varint(&plain, heads.length);
    buffer_put_varint(&plain, times.length);
    buffer_append(&plain, buffer_text(&heads), heads.length);
    buffer_append(&plain, buffer_text(&times), times.length);
    buffer_append(&plain, buffer_text(&rest), rest.length);

    size_t bound = ZSTD_compressBound(plain.length);
    buffer_clear(out);
    size_t size = ZSTD_compress(buffer_extend(out, bound), bound, plain.data, plain.length, COMPRESSION_LEVEL);
    buffer_truncate(out, ZSTD_isError(size) ? 0 : size);
}

static bool decode_columns(enum sample_kind kind, int64_t started, struct cursor heads, struct cursor times,
                           struct cursor rest, stored_sample_vec *out)
{
    CLEANUP(vec_deinit) stored_sample_vec keys = {0};
    struct stored_sample previous = {.time = started}, previous_key = {0};
    int64_t unit = (int64_t)cursor_varint(&rest);
    for (size_t count = 0; heads.left; count++) {
        uint64_t head = cursor_varint(&heads), units = cursor_varint(&times);
        if (head / 2 > keys.count || count == SAMPLE_BLOCK_MAX || units >= SAMPLE_TIME_MAX / SAMPLE_TIME_UNIT)
            return false;
        if (head / 2 == 0) {
            take_key(&rest, &previous_key);
            VEC_PUSH(&keys, previous_key);
        }
        struct stored_sample sample = head / 2 ? keys.items[head / 2 - 1] : previous_key;
        int64_t gap = (int64_t)units * SAMPLE_TIME_UNIT;
        sample.time = (sample.key.thread == previous.key.thread ? previous.time : started) + gap;
        sample.weight = kind == SAMPLES_WALL ? gap : unit;
        sample.count = 1;
        if (head % 2)
            take_weight(&rest, &sample, unit);
        if (sample.time > SAMPLE_TIME_MAX || sample.weight < 0 || sample.weight > SAMPLE_WEIGHT_MAX)
            return false;
        VEC_PUSH(out, sample);
        previous = sample;
    }
    return !heads.failed && !times.failed && !rest.failed && !times.left && !rest.left;
}

bool sample_block_decode(enum sample_kind kind, int64_t started, const void *data, size_t size, stored_sample_vec *out)
{
    unsigned long long length = ZSTD_getFrameContentSize(data, size);
    if (length > MAX_PLAIN_SIZE || started < 0 || started > SAMPLE_TIME_MAX)
        return false;
    CLEANUP(free) uint8_t *plain = xmalloc(length + 1);
    if (ZSTD_decompress(plain, length, data, size) != length)
        return false;
    struct cursor rest = cursor_over(plain, length);
    size_t heads_size = cursor_varint(&rest), times_size = cursor_varint(&rest);
    const void *heads = cursor_bytes(&rest, heads_size), *times = cursor_bytes(&rest, times_size);
    return !rest.failed &&
           decode_columns(kind, started, cursor_over(heads, heads_size), cursor_over(times, times_size), rest, out);
}
