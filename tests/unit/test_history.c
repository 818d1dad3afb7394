/* A long recording: thinning and keyframes keep every total, and the file stays within its size. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "store/statement.h"
#include "store/writer.h"

enum {
    STACKS = 100,
    MAX_SIZE = 1000000
};

struct fixture {
    char folder[32];
    char *path;
    struct store_writer *writer;
    int64_t allocated[STACKS + 1], peak[STACKS + 1];
    int64_t seconds;
    unsigned seed;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = xcalloc(1, sizeof *fixture);
    snprintf(fixture->folder, sizeof fixture->folder, "/tmp/sonde-history-XXXXXX");
    assert_non_null(mkdtemp(fixture->folder));
    fixture->path = xformat("%s/long.sonde", fixture->folder);
    assert_null(store_writer_create(fixture->path, STORE_CREATE, STORE_MANY_ROWS, &fixture->writer));
    return 0;
}

/* A writer that was never confirmed removes its file. */
static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    store_writer_destroy(fixture->writer);
    assert_int_equal(rmdir(fixture->folder), 0);
    free(fixture->path);
    free(fixture);
    return 0;
}

static int64_t query(struct fixture *fixture, const char *sql)
{
    return store_exec(fixture->writer, sql, NULL, 0);
}

/* One process has a reading at each checkpoint, and another only at the second. */
static void add_checkpoints(struct fixture *fixture, int count, int rows)
{
    for (int i = 0; i < count; i++) {
        for (int row = 0; row < rows; row++) {
            uint32_t stack = (uint32_t)rand_r(&fixture->seed) % STACKS + 1;
            struct store_counters change = {.allocated = rand_r(&fixture->seed),
                                            .peak = rand_r(&fixture->seed) % 200 - 100};
            fixture->allocated[stack] += change.allocated;
            fixture->peak[stack] += change.peak;
            store_add(fixture->writer, (struct store_key){1, 0, stack}, &change);
        }
        fixture->seconds++;
        for (int process = 1; process <= (fixture->seconds == 2 ? 2 : 1); process++)
            STORE_EXEC(fixture->writer, "INSERT INTO reading (checkpoint, process, cpu_time) VALUES (?, ?, ?)",
                       SQL_INT(store_checkpoint_id(fixture->writer)), SQL_INT(process),
                       SQL_INT(fixture->seconds * NS_PER_SECOND));
        assert_null(store_commit(fixture->writer, fixture->seconds * NS_PER_SECOND));
    }
}

static void check_stack(sqlite3_stmt *row, void *context)
{
    const struct fixture *fixture = context;
    assert_int_equal(sqlite3_column_int64(row, 1), fixture->allocated[sqlite3_column_int(row, 0)]);
    assert_int_equal(sqlite3_column_int64(row, 2), fixture->peak[sqlite3_column_int(row, 0)]);
}

#define ROWS "batch b JOIN counts c ON c.id BETWEEN first AND last"
#define GAINS ROWS " JOIN json_each(stacks) s"
#define SUMS "SELECT s.value AS stack, sum(v1), sum(v5) FROM " GAINS
#define KEYFRAME_ROWS "SELECT count(*) FROM " GAINS " WHERE b.id >> 32 = 0"

static void check_totals(struct fixture *fixture)
{
    assert_int_equal(query(fixture, "SELECT count(DISTINCT s.value) FROM " GAINS), STACKS);
    assert_int_equal(query(fixture, "SELECT count(*) FROM " ROWS), query(fixture, "SELECT count(*) FROM counts"));
    store_each(fixture->writer, SUMS " WHERE b.id >> 32 GROUP BY stack", check_stack, fixture);
    store_each(fixture->writer,
               SUMS " WHERE b.id >> 32 NOT BETWEEN 1 AND (SELECT checkpoint FROM keyframe_state) GROUP BY stack",
               check_stack, fixture);
    assert_int_equal(
        query(fixture, "SELECT count(*) FROM batch WHERE id >> 32 AND id >> 32 NOT IN (SELECT id FROM checkpoint)"), 0);
    assert_true(store_check(fixture->writer, SQLITE_OK));
}

static void thinning_keeps_totals_readings_and_the_size(void **state)
{
    struct fixture *fixture = *state;
    store_set_max_size(fixture->writer, MAX_SIZE);
    add_checkpoints(fixture, 1200, 50);
    check_totals(fixture);
    struct stat file;
    assert_int_equal(stat(fixture->path, &file), 0);
    assert_in_range(file.st_size, MAX_SIZE / 3, MAX_SIZE);
    assert_false(store_is_oversized(fixture->writer));
    assert_in_range(query(fixture, "SELECT count(*) FROM checkpoint"), 50, 600);
    assert_int_equal(query(fixture, "SELECT count(*) FROM checkpoint WHERE id > 1190"), 10);
    assert_in_range(query(fixture, "SELECT min(id) FROM checkpoint"), 2, 100);
    assert_int_equal(query(fixture, "SELECT count(*) FROM checkpoint c LEFT JOIN reading ON checkpoint = c.id AND "
                                    "process = 1 WHERE cpu_time IS NOT time"),
                     0);
    assert_int_equal(query(fixture, "SELECT checkpoint FROM reading WHERE process = 2"),
                     query(fixture, "SELECT min(id) FROM checkpoint"));
}

static void the_keyframe_survives_thinning(void **state)
{
    struct fixture *fixture = *state;
    add_checkpoints(fixture, 130, 5000); /* enough to make it three times */
    assert_int_equal(query(fixture, KEYFRAME_ROWS), STACKS);
    check_totals(fixture);
    store_set_max_size(fixture->writer, MAX_SIZE * UINT64_C(5));
    add_checkpoints(fixture, 1, 100);
    assert_in_range(query(fixture, "SELECT count(*) FROM checkpoint"), 2, 60);
    assert_int_equal(query(fixture, "SELECT count(*) FROM checkpoint, keyframe_state WHERE id = checkpoint"), 1);
    check_totals(fixture);
}

static void what_cannot_be_thinned_is_reported(void **state)
{
    struct fixture *fixture = *state;
    store_set_max_size(fixture->writer, MAX_SIZE);
    for (uint32_t stack = 0; stack < 1000000;)
        stack = store_stack(fixture->writer, stack, 1);
    add_checkpoints(fixture, 3, 1000);
    assert_true(store_is_oversized(fixture->writer));
    check_totals(fixture);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(thinning_keeps_totals_readings_and_the_size, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_keyframe_survives_thinning, set_up, tear_down),
        cmocka_unit_test_setup_teardown(what_cannot_be_thinned_is_reported, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
