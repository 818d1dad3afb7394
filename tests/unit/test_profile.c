/* The parts of the profile model that live views use: following a growing file, series, callers and callees. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "analysis/history.h"
#include "analysis/timeline.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "store/statement.h"
#include "store/writer.h"

enum {
    MAIN = 1,
    WALK,
    LEAF
}; /* functions and their locations, in the file */

struct fixture {
    char directory[32];
    char *path;
    struct store_writer *writer;
    struct recording *recording;
    int64_t second, live;
};

#define EXEC(fixture, sql) assert_int_equal(sqlite3_exec(store_database((fixture)->writer), sql, NULL, NULL, NULL), 0)

/* One checkpoint in which the stack of these locations, ended by 0, gains `growth` bytes. */
static void grow(struct fixture *fixture, const uint32_t *locations, int64_t growth)
{
    uint32_t stack = 0;
    for (; *locations; locations++)
        stack = store_stack(fixture->writer, stack, *locations);
    store_add(fixture->writer, (struct store_key){1, 0, stack},
              &(struct store_counters){.allocated = MAX(growth, 0), .freed = MAX(-growth, 0)});
    fixture->live += growth;
    STORE_EXEC(fixture->writer, "INSERT INTO reading (checkpoint, process, live) VALUES (?, 1, ?)",
               SQL_INT(store_checkpoint_id(fixture->writer)), SQL_INT(fixture->live));
    assert_null(store_commit(fixture->writer, ++fixture->second * NS_PER_SECOND));
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = xcalloc(1, sizeof *fixture);
    snprintf(fixture->directory, sizeof fixture->directory, "/tmp/sonde-profile-XXXXXX");
    fixture->path = xformat("%s/a.sonde", mkdtemp(fixture->directory));
    assert_null(store_writer_create(fixture->path, STORE_CREATE, STORE_MANY_ROWS, &fixture->writer));
    EXEC(fixture, "INSERT INTO run (started, unix_time) VALUES (0, 0);"
                  "INSERT INTO process (run, pid, origin, name, started, heap_interval) VALUES (1, 9, '', 'app', 0, 1);"
                  "INSERT INTO thread (process, tid) VALUES (1, 9);"
                  "INSERT INTO module (path, is_executable, bias, size) VALUES ('/app', 1, 0, 0);"
                  "INSERT INTO function (name, module) VALUES ('main', 1), ('walk', 1), ('leaf', 1);"
                  "INSERT INTO location SELECT id, 1, id, 0 FROM function;"
                  "INSERT INTO frame (location, depth, function) SELECT id, 0, id FROM function;");
    STORE_EXEC(fixture->writer, "INSERT INTO provenance VALUES (1, 'recorder_pid', ?)", SQL_INT(getpid()));
    grow(
        fixture,
        (uint32_t[]) {
            MAIN, WALK, WALK, WALK, LEAF
            , 0
        },
        100);
    grow(
        fixture,
        (uint32_t[]) {
            MAIN, LEAF
            , 0
        },
        500);
    grow(
        fixture,
        (uint32_t[]) {
            MAIN, LEAF
            , 0
        },
        -480);
    grow(fixture, (uint32_t[]){MAIN, WALK, 0}, 7);
    assert_null(recording_open(fixture->path, &fixture->recording));
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    recording_close(fixture->recording);
    store_writer_destroy(fixture->writer);
    unlink(fixture->path);
    rmdir(fixture->directory);
    free(fixture->path);
    free(fixture);
    return 0;
}

static int64_t live_total(const struct recording *recording)
{
    CLEANUP(profile_destroy) struct profile *profile = NULL;
    assert_null(profile_read(recording, NULL, METRIC_LIVE, &profile));
    return profile->total.value;
}

static void a_growing_file_is_seen_when_refreshed(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(fixture->recording->state, RECORDING_IN_PROGRESS);
    grow(
        fixture,
        (uint32_t[]) {
            MAIN, WALK, LEAF
            , 0
        },
        1000);
    assert_int_equal(live_total(fixture->recording), 127);
    bool changed = false;
    assert_null(recording_refresh(fixture->recording, &changed));
    assert_true(changed);
    assert_int_equal(live_total(fixture->recording), 1127);
}

static void series_follow_levels_and_count_recursion_once(void **state)
{
    const struct recording *recording = ((struct fixture *)*state)->recording;
    CLEANUP(history_destroy) struct history *history = NULL;
    assert_null(history_read(recording, &(struct selection){.since = NS_PER_SECOND}, METRIC_LIVE, 10, &history));
    assert_int_equal(history->step_count, 4);
    uint32_t root = recording_function(recording, MAIN);
    CLEANUP(free) int64_t *all = history_series_of(history, GROUP_BY_FUNCTION, GROUP_ORDER_TOTAL, &root, 1);
    assert_memory_equal(all, ((int64_t[]){100, 600, 120, 127}), 4 * sizeof(int64_t));
    uint32_t walk = recording_function(recording, WALK);
    CLEANUP(free) int64_t *total = history_series_of(history, GROUP_BY_FUNCTION, GROUP_ORDER_TOTAL, &walk, 1);
    assert_memory_equal(total, ((int64_t[]){100, 100, 100, 107}), 4 * sizeof(int64_t));
}

static void a_coarse_timeline_keeps_the_highs(void **state)
{
    CLEANUP(timeline_destroy) struct timeline *timeline = NULL;
    assert_null(timeline_read(((struct fixture *)*state)->recording, NULL, 1, &timeline));
    assert_int_equal(timeline->point_count, 2);
    assert_int_equal(timeline->points[1].live, 127);
    assert_int_equal(timeline->points[1].max_live, 600);
    assert_true(timeline->points[1].rss == UNKNOWN);
}

static void callers_and_callees_count_each_stack_once(void **state)
{
    const struct recording *recording = ((struct fixture *)*state)->recording;
    CLEANUP(profile_destroy) struct profile *profile = NULL;
    assert_null(profile_read(recording, NULL, METRIC_ALLOCATED, &profile));
    uint32_t walk = recording_function(recording, WALK);
    CLEANUP(grouping_destroy) struct grouping *callers = grouping_create_callers(profile, walk);
    assert_int_equal(callers->row_count, 2);
    assert_int_equal(callers->rows[0].key, recording_function(recording, MAIN));
    assert_int_equal(callers->rows[0].total.value, 107);
    assert_int_equal(callers->rows[1].key, walk);
    assert_int_equal(callers->rows[1].total.value, 100);
    CLEANUP(grouping_destroy) struct grouping *callees = grouping_create_callees(profile, walk);
    assert_int_equal(callees->row_count, 2);
    assert_int_equal(callees->rows[0].key, recording_function(recording, LEAF));
    assert_int_equal(callees->rows[0].self.value, 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_growing_file_is_seen_when_refreshed, set_up, tear_down),
        cmocka_unit_test_setup_teardown(series_follow_levels_and_count_recursion_once, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_coarse_timeline_keeps_the_highs, set_up, tear_down),
        cmocka_unit_test_setup_teardown(callers_and_callees_count_each_stack_once, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
