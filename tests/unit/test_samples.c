/* Samples come back from a block as they went in, and thinning keeps each thread's total within the budget. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/error.h"
#include "store/statement.h"
#include "store/write_samples.h"

enum {
    THREADS = 4,
    BUDGET = 40000,
};
#define PERIOD (4 * NS_PER_MS)

static void a_block_gives_back_its_samples(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (int round = 0; round < 200; round++) {
        enum sample_kind kind = (enum sample_kind)(round % SAMPLE_KINDS);
        CLEANUP(vec_deinit) stored_sample_vec samples = {0}, decoded = {0};
        for (int count = 1 + rand_r(&seed) % 300; count; count--) {
            struct stored_sample *sample = VEC_ADD(&samples);
            sample->time = NS_PER_SECOND + (int64_t)(rand_r(&seed) % 5000) * SAMPLE_TIME_UNIT;
            sample->weight = rand_r(&seed) % 4 ? PERIOD * (1 + rand_r(&seed) % 2) : 1 + rand_r(&seed);
            sample->key.thread = 1 + (uint32_t)rand_r(&seed) % THREADS;
            sample->key.phase = (uint32_t)rand_r(&seed) % 2;
            sample->key.stack = rand_r(&seed) % 2 ? (uint32_t)rand_r(&seed) % 9 : UINT32_MAX - (uint32_t)rand_r(&seed);
            sample->count = (uint32_t)rand_r(&seed) % 3;
            sample->state = (enum thread_state)(rand_r(&seed) % THREAD_STATE_COUNT);
        }
        stored_samples_sort(&samples);
        CLEANUP(buffer_deinit) struct buffer data = {0};
        sample_block_encode(kind, NS_PER_SECOND, &samples, &data);
        assert_true(sample_block_decode(kind, NS_PER_SECOND, data.data, data.length, &decoded));
        assert_int_equal(decoded.count, samples.count);
        for (size_t i = 0; i < samples.count; i++) {
            const struct stored_sample *a = &samples.items[i], *b = &decoded.items[i];
            assert_true(a->time == b->time && a->weight == b->weight && a->count == b->count && a->state == b->state);
            assert_memory_equal(&a->key, &b->key, sizeof a->key);
        }
        assert_false(sample_block_decode(kind, NS_PER_SECOND, data.data, data.length - 1, &decoded));
    }
}

struct totals {
    int64_t weight[SAMPLE_KINDS][THREADS + 1];
};

static void add_block(sqlite3_stmt *row, void *context)
{
    enum sample_kind kind = (enum sample_kind)sqlite3_column_int(row, 0);
    CLEANUP(vec_deinit) stored_sample_vec samples = {0};
    const void *data = sqlite3_column_blob(row, 2);
    assert_true(
        sample_block_decode(kind, sqlite3_column_int64(row, 1), data, (size_t)sqlite3_column_bytes(row, 2), &samples));
    VEC_FOREACH (sample, &samples)
        ((struct totals *)context)->weight[kind][sample->key.thread] += sample->weight;
}

static void add_seconds(struct store_writer *writer, int64_t first, int64_t end, unsigned *seed)
{
    for (int64_t second = first; second < end; second++) {
        for (int64_t time = second * NS_PER_SECOND + PERIOD; time <= (second + 1) * NS_PER_SECOND; time += PERIOD) {
            for (uint32_t thread = 1; thread <= THREADS; thread++) {
                struct stored_sample sample = {
                    time, PERIOD, {.thread = thread, .stack = 1 + (uint32_t)rand_r(seed) % 50}, 1};
                store_add_sample(writer, thread % 2 ? SAMPLES_CPU : SAMPLES_WALL, sample);
            }
        }
        assert_null(store_commit(writer, (second + 1) * NS_PER_SECOND));
        assert_in_range(samples_measure(writer), 1, BUDGET);
    }
}

static void thinning_keeps_totals_and_the_newest_samples(void **state)
{
    (void)state;
    char folder[] = "/tmp/sonde-samples-XXXXXX";
    assert_non_null(mkdtemp(folder));
    CLEANUP(free) char *path = xformat("%s/long.sonde", folder);
    struct store_writer *writer;
    assert_null(store_writer_create(path, STORE_CREATE, STORE_MANY_ROWS, &writer));
    store_set_sample_budget(writer, BUDGET);
    unsigned seed = 1;

    add_seconds(writer, 0, 200, &seed);
    struct totals totals = {0};
    store_each(writer, "SELECT kind, started, data FROM sample_block", add_block, &totals);
    for (uint32_t thread = 1; thread <= THREADS; thread++)
        assert_int_equal(totals.weight[thread % 2 ? SAMPLES_CPU : SAMPLES_WALL][thread], 200 * NS_PER_SECOND);
    assert_true(store_exec(writer, "SELECT min(grain) FROM sample_block WHERE started < 1e11", NULL, 0) > 0);
    assert_int_equal(store_exec(writer, "SELECT max(grain) FROM sample_block WHERE ended > 195e9", NULL, 0), 0);

    /* When the coarsest grain is not enough, one row says up to when the samples are gone. */
    add_seconds(writer, 200, 1500, &seed);
    assert_int_equal(store_exec(writer, "SELECT count(*) FROM sample_block WHERE data IS NULL", NULL, 0), 1);
    int64_t gone = store_exec(writer, "SELECT ended FROM sample_block WHERE data IS NULL", NULL, 0);
    assert_in_range(gone, 1, 1450 * NS_PER_SECOND);

    store_writer_destroy(writer); /* It was never confirmed, and so removes its file. */
    assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_gives_back_its_samples),
        cmocka_unit_test(thinning_keeps_totals_and_the_newest_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
