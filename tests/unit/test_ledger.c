/* The ledger's parts, on texts and folders that no process here would give. */
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/leak_suppressions.h"
#include "record/memory/ledger_cgroup.h"
#include "record/memory/ledger_smaps.h"
#include "record/memory/ledger_split.h"
#include "replace_file.h"
#include "store/statement.h"
#include "store/write_ledger.h"

static void assert_cgroup(const char *membership, const char *mounts, const char *directory, bool is_v2)
{
    CLEANUP(cgroup_deinit) struct cgroup cgroup;
    CLEANUP(error_free) struct error *error = cgroup_locate(membership, mounts, &cgroup);
    assert_int_equal(error != NULL, directory == NULL);
    if (!directory)
        return;
    assert_string_equal(cgroup.directory, directory);
    assert_int_equal(cgroup.is_v2, is_v2);
}

static void a_cgroup_is_found_in_each_layout(void **state)
{
    (void)state;
    const char *v2 = "30 20 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n";
    const char *hybrid = "30 20 0:26 / /cg/unified rw - cgroup2 cgroup2 rw\n"
                         "31 20 0:27 / /cg/cpu rw - cgroup cgroup rw,cpu\n"
                         "32 20 0:28 /docker/a /my\\040cg rw - cgroup cgroup rw,memory\n";
    assert_cgroup("0::/user.slice/a.scope\n", v2, "/sys/fs/cgroup/user.slice/a.scope", true);
    assert_cgroup("0::/\n", v2, "/sys/fs/cgroup", true);
    assert_cgroup("0::/../elsewhere\n", v2, NULL, true);
    assert_cgroup("0::/\n4:memory:/docker/a/b\n", hybrid, "/my cg/b", false);
    assert_cgroup("4:memory:/docker/ab\n0::/\n", hybrid, NULL, false);
    assert_cgroup("", v2, NULL, true);
}

static void put(const char *folder, const char *name, const char *text)
{
    CLEANUP(free) char *path = xformat("%s/%s", folder, name);
    CLEANUP(free) char *directory = path_dirname(path);
    assert_null(directory_create(directory, 0700));
    assert_null(replace_file(path, text, strlen(text)));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(const char *folder)
{
    assert_int_equal(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

static void version_2_takes_the_lowest_limit_of_the_ancestors(void **state)
{
    (void)state;
    char folder[] = "/tmp/sonde-cgroup-XXXXXX";
    assert_non_null(mkdtemp(folder));
    put(folder, "a/memory.max", "5000\n");
    put(folder, "a/b/memory.max", "max\n");
    put(folder, "a/b/memory.current", "3000\n");
    put(folder, "a/b/memory.stat", "anon 1000\ninactive_file 500\n");
    put(folder, "a/b/memory.events", "oom 3\noom_kill 2\n");
    CLEANUP(cgroup_deinit) struct cgroup leaf = {xformat("%s/a/b", folder), strlen(folder), true};
    CLEANUP(ledger_reading_deinit) struct ledger_reading reading;
    ledger_reading_init(&reading);
    cgroup_read(&leaf, &reading);
    assert_int_equal(reading.point.cgroup_limit, 5000);
    assert_int_equal(reading.point.cgroup_working_set, 2500);
    assert_int_equal(reading.point.cgroup_oom_kills, 2);
    assert_int_equal(ledger_source_get(&reading.sources[LEDGER_CGROUP], "stat.anon"), 1000);

    ledger_reading_deinit(&reading);
    ledger_reading_init(&reading);
    cgroup_read(&(struct cgroup){folder, strlen(folder), true}, &reading);
    assert_true(reading.point.cgroup_usage == UNKNOWN);
    assert_non_null(reading.sources[LEDGER_CGROUP].reason);
    remove_folder(folder);
}

static void a_merged_area_is_shared_out_among_its_ranges(void **state)
{
    (void)state;
    char smaps[] = "10000-20000 rw-p 00001000 08:01 7   /my program\nRss: 12 kB\nAnonymous: 8 kB\n"
                   "20000-30000 rw-p 00000000 00:00 0\nRss: 4 kB\nAnonymous: 4 kB\n"
                   "100000-200000 rw-p 00000000 00:00 0\nSize: 1024 kB\nRss: 400 kB\nAnonymous: 400 kB\nSwap: 16 kB\n"
                   "300000-310000 rw-s 00000000 00:01 9   /dev/shm/a\nRss: 64 kB\nAnonymous: 0 kB\n";
    struct address_hints hints = {.pagemap = -1};
    VEC_PUSH(&hints.ranges, (struct region_range){0x180000, 0x200000, 300 << 10, REGION_RANGE_MAPPING});
    VEC_PUSH(&hints.ranges, (struct region_range){0x100010, 0x140010, 4 << 10, REGION_RANGE_LARGE_BLOCK});
    struct ledger_source rollup = {0};
    struct residency pages = residency_from_smaps(smaps, &hints, &rollup);
    struct residency expected = {.rss = 480 << 10,
                                 .swap = 16 << 10,
                                 .files = 4 << 10,
                                 .shared = 64 << 10,
                                 .static_data = 12 << 10,
                                 .mappings = 300 << 10,
                                 .large_blocks = 4 << 10,
                                 .other = 96 << 10,
                                 .other_size = 256 << 10};
    assert_memory_equal(&pages, &expected, sizeof pages);
    assert_int_equal(ledger_source_get(&rollup, "Anonymous"), 412 << 10);
    assert_true(ledger_source_get(&rollup, "Size") == UNKNOWN);
    vec_deinit(&rollup.fields);
    vec_deinit(&hints.ranges);
}

static void an_area_that_is_listed_again_after_it_grew_counts_once(void **state)
{
    (void)state;
    char smaps[] = "10000-20000 rw-p 00000000 00:00 0\nRss: 8 kB\nAnonymous: 8 kB\n"
                   "100000-200000 rw-p 00000000 00:00 0\nRss: 1024 kB\nAnonymous: 1024 kB\n"
                   "200000-210000 rw-p 00000000 00:00 0\nRss: 64 kB\nAnonymous: 64 kB\n"
                   "100000-300000 rw-p 00000000 00:00 0\nRss: 2048 kB\nAnonymous: 2048 kB\n";
    struct ledger_source rollup = {0};
    assert_int_equal(residency_from_smaps(smaps, &(struct address_hints){.pagemap = -1}, &rollup).rss, 2056 << 10);
    assert_int_equal(ledger_source_get(&rollup, "Rss"), 2056 << 10);
    vec_deinit(&rollup.fields);
}

static int64_t stack_bytes(const char *flags, const char *name, int pagemap)
{
    CLEANUP(free)
    char *smaps = xformat("0-802000 rw-p 00000000 00:00 0 %s\nRss: 64 kB\nAnonymous: 64 kB\n"
                          "VmFlags: rd wr mr mw me ac %s\n",
                          name, flags);
    return residency_from_smaps(smaps, &(struct address_hints){.pagemap = pagemap}, NULL).stacks;
}

static void thread_stacks_are_known_by_a_guard_inside_their_mapping(void **state)
{
    (void)state;
    assert_int_equal(stack_bytes("gu nh", "", -1), 64 << 10);
    assert_int_equal(stack_bytes("nh", "[anon: glibc: pthread stack: 17]", -1), 64 << 10);
    assert_int_equal(stack_bytes("", "", -1), 0);

    /* Where smaps has no flag for guards, the entry of the area's first page decides. */
    CLEANUP(close) int pagemap = memfd_create("pagemap", 0);
    for (int bit = 0; bit < 64; bit++) {
        assert_int_equal(pwrite(pagemap, &(uint64_t){UINT64_C(1) << bit}, 8, 0), 8);
        assert_int_equal(stack_bytes("nh", "", pagemap), bit == 58 || bit == 62 ? 64 << 10 : 0);
    }
}

static void a_reading_is_cut_down_to_the_kernels_high_water_mark(void **state)
{
    (void)state;
    const int64_t gib = INT64_C(1) << 30;
    struct ledger_point point = {
        .rss = 500 * gib, .live_heap = 300 * gib, .allocator_free = 190 * gib, .files = 10 * gib};
    assert_false(ledger_set_highest_rss(&point, 310 * gib));
    assert_int_equal(point.rss, 310 * gib);
    assert_int_equal(point.highest_rss, 310 * gib);
    assert_int_equal(point.allocator_free, 0);
    assert_int_equal(point.live_heap, 300 * gib);
    assert_true(ledger_set_highest_rss(&point, 400 * gib));
    assert_int_equal(point.rss, 310 * gib);
}

static void a_long_ledger_stays_small_and_keeps_its_peak(void **state)
{
    enum {
        SECONDS = 20000,
        PEAK_AT = 1234
    };
    (void)state;
    char folder[] = "/tmp/sonde-ledger-XXXXXX";
    assert_non_null(mkdtemp(folder));
    CLEANUP(free) char *path = xformat("%s/a.sonde", folder);
    struct store_writer *store;
    assert_null(store_writer_create(path, STORE_CREATE, STORE_MANY_ROWS, &store));
    struct ledger_writer writer = {.process = 1};
    struct ledger_reading reading;
    ledger_reading_init(&reading);
    for (int64_t second = 1; second <= SECONDS; second++) {
        reading.point.time = second * NS_PER_SECOND;
        reading.point.rss = second == PEAK_AT ? 1000 : second % 7;
        ledger_write(store, &writer, &reading);
    }
    assert_in_range(store_exec(store, "SELECT count(*) FROM ledger", NULL, 0), 512, LEDGER_MAX_READINGS);
    assert_int_equal(store_exec(store, "SELECT time FROM ledger WHERE rss = 1000", NULL, 0), PEAK_AT * NS_PER_SECOND);
    assert_int_equal(store_exec(store, "SELECT max(time) FROM ledger", NULL, 0), SECONDS * NS_PER_SECOND);
    assert_in_range(store_exec(store,
                               "SELECT max(gap) FROM (SELECT time - lag(time) OVER (ORDER BY time) AS gap FROM ledger)",
                               NULL, 0),
                    1, SECONDS * NS_PER_SECOND / 100);
    store_writer_destroy(store);
    remove_folder(folder);
}

static void write_reading(struct store_writer *store, struct ledger_writer *writer, int64_t rss, const char *field)
{
    CLEANUP(ledger_reading_deinit) struct ledger_reading reading;
    ledger_reading_init(&reading);
    reading.point.time = 1;
    reading.point.rss = rss;
    ledger_source_add(&reading.sources[LEDGER_CGROUP], field, rss);
    ledger_write(store, writer, &reading);
}

static void assert_sources(struct store_writer *store, struct ledger_writer *writer, int64_t last, int64_t peak)
{
    ledger_flush(store, writer);
    assert_int_equal(store_exec(store, "SELECT sum(value) FROM ledger_field WHERE moment = 'last'", NULL, 0), last);
    assert_int_equal(store_exec(store, "SELECT sum(value) FROM ledger_field WHERE moment = 'peak'", NULL, 0), peak);
}

static void the_last_and_the_peak_reading_keep_their_sources(void **state)
{
    (void)state;
    char folder[] = "/tmp/sonde-ledger-XXXXXX";
    assert_non_null(mkdtemp(folder));
    CLEANUP(free) char *path = xformat("%s/a.sonde", folder);
    struct store_writer *store;
    assert_null(store_writer_create(path, STORE_CREATE, STORE_FEW_ROWS, &store));
    struct ledger_writer writer = {.process = 1};
    write_reading(store, &writer, 10, "a");
    write_reading(store, &writer, 30, "a");
    write_reading(store, &writer, 20, "a");
    assert_sources(store, &writer, 20, 30);
    assert_sources(store, &writer, 20, 30);
    write_reading(store, &writer, 5, "a");
    assert_sources(store, &writer, 5, 30);
    write_reading(store, &writer, 7, "a");
    write_reading(store, &writer, 40, "b");
    assert_sources(store, &writer, 40, 40);
    store_writer_destroy(store);
    remove_folder(folder);
}

static void suppression_patterns_match_as_leak_sanitizers_do(void **state)
{
    (void)state;
    static const struct {
        const char *pattern, *text;
        bool matches;
    } cases[] = {
        {"foo", "a_foo_b", true}, {"^foo", "a_foo", false},   {"^foo", "foo_b", true},  {"foo$", "foo_b", false},
        {"foo$", "foofoo", true}, {"^foo$", "foofoo", false}, {"a*c", "xabbbcx", true}, {"a*c", "ca", false},
        {"^*b", "ab", true},      {"a*$", "ab", true},        {"^a*a$", "a", false},    {"*", "", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (suppression_matches(cases[i].pattern, cases[i].text) != cases[i].matches)
            fail_msg("%s on %s", cases[i].pattern, cases[i].text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cgroup_is_found_in_each_layout),
        cmocka_unit_test(version_2_takes_the_lowest_limit_of_the_ancestors),
        cmocka_unit_test(a_merged_area_is_shared_out_among_its_ranges),
        cmocka_unit_test(an_area_that_is_listed_again_after_it_grew_counts_once),
        cmocka_unit_test(thread_stacks_are_known_by_a_guard_inside_their_mapping),
        cmocka_unit_test(a_reading_is_cut_down_to_the_kernels_high_water_mark),
        cmocka_unit_test(a_long_ledger_stays_small_and_keeps_its_peak),
        cmocka_unit_test(the_last_and_the_peak_reading_keep_their_sources),
        cmocka_unit_test(suppression_patterns_match_as_leak_sanitizers_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
