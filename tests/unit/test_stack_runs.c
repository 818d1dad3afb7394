/* Random stacks are written as runs, and the documented views must give back each one and its counts of sizes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <inttypes.h>

#include "base/buffer.h"
#include "base/error.h"
#include "store/statement.h"
#include "store/write_sites.h"

enum {
    MAX_STACKS = 6000,
    LONGEST_ADDITION = 80,
    PROCESSES = 2,
    CLASSES = 2,
};

/* The limits of each length of UTF-8, and numbers that are no characters. */
static const uint32_t locations[] = {1,      2,      0x7f,   0x80,    0x7ff,    0x800,   0xd800,
                                     0xdfff, 0xfffd, 0xffff, 0x10000, 0x10ffff, 0x110000};

static struct model {
    struct store_writer *writer;
    unsigned seed;
    uint32_t count;
    struct {
        uint32_t parent, location;
        bool is_charged;
        int64_t blocks[PROCESSES][CLASSES];
    } stacks[MAX_STACKS + LONGEST_ADDITION + 1];
} model;

static uint32_t below(size_t limit)
{
    return (uint32_t)((size_t)rand_r(&model.seed) % limit);
}

static uint32_t add_frames(uint32_t stack, uint32_t count)
{
    while (count--) {
        uint32_t location = locations[below(8) ? below(6) : below(COUNT_OF(locations))];
        uint32_t child = store_stack(model.writer, stack, location);
        model.stacks[child].parent = stack;
        model.stacks[child].location = location;
        model.count = MAX(model.count, child);
        stack = child;
    }
    return stack;
}

static void charge(uint32_t stack)
{
    store_add(model.writer, (struct store_key){1, 0, stack}, &(struct store_counters){.allocs = 1});
    model.stacks[stack].is_charged = true;
    uint32_t process = below(PROCESSES), class = below(CLASSES), blocks = 1 + below(below(2) ? 2 : 300);
    model.stacks[stack].blocks[process][class] += blocks;
    if (!below(10))
        store_last_site_count(model.writer, process, stack, class, blocks);
    else if (!store_first_site_count(model.writer, process, stack, class, blocks))
        store_add_site_counts(model.writer, process, &(struct map_entry){map_pair(stack, class), blocks}, 1);
}

static void append_folded(struct buffer *out, uint32_t stack)
{
    if (model.stacks[stack].parent)
        append_folded(out, model.stacks[stack].parent);
    buffer_printf(out, "%s+0x%" PRIx32, out->length ? ";" : "", model.stacks[stack].location);
}

static void check_folded(sqlite3_stmt *row, void *seen)
{
    uint32_t stack = (uint32_t)sqlite3_column_int(row, 0);
    CLEANUP(buffer_deinit) struct buffer expected = {0};
    append_folded(&expected, stack);
    assert_string_equal(store_column_text(row, 1), expected.data);
    *(int64_t *)seen += model.stacks[stack].is_charged;
}

static void check_blocks(sqlite3_stmt *row, void *unused)
{
    (void)unused;
    int64_t *blocks =
        &model.stacks[sqlite3_column_int(row, 0)].blocks[sqlite3_column_int(row, 1)][sqlite3_column_int(row, 2)];
    assert_int_equal(sqlite3_column_int64(row, 3), *blocks);
    *blocks = 0;
}

static void write_random_stacks(void)
{
    for (size_t i = 0; i < COUNT_OF(locations); i++)
        STORE_EXEC(model.writer, "INSERT INTO location (id, address) VALUES (?1, ?1)", SQL_INT(locations[i]));
    for (int64_t time = 1; model.count < MAX_STACKS; time++) {
        charge(add_frames(below(model.count + 1), 1 + below(below(20) ? 6 : LONGEST_ADDITION)));
        uint32_t reach = below(2) ? 10 : MAX_STACKS;
        if (!below(4))
            charge(model.count - below(MIN(model.count, reach)));
        if (!below(30))
            assert_null(store_commit(model.writer, time));
    }
    store_flush(model.writer);
}

static void the_views_give_back_what_was_written(void **state)
{
    (void)state;
    char folder[] = "/tmp/sonde-runs-XXXXXX";
    assert_non_null(mkdtemp(folder));
    CLEANUP(free) char *path = xformat("%s/runs.sonde", folder);
    assert_null(store_writer_create(path, STORE_CREATE, STORE_MANY_ROWS, &model.writer));
    write_random_stacks();

    int64_t charged = 0, in_stacks = 0, in_frames = 0;
    store_each(model.writer, "SELECT id, folded FROM stacks", check_folded, &in_stacks);
    store_each(model.writer,
               "SELECT stack, group_concat(function, ';') FROM (SELECT * FROM frames ORDER BY stack, depth DESC) "
               "GROUP BY stack",
               check_folded, &in_frames);
    store_each(model.writer, "SELECT stack, process, at_most / 16, blocks FROM site_sizes", check_blocks, NULL);
    assert_true(store_check(model.writer, SQLITE_OK));
    for (uint32_t stack = 1; stack <= model.count; stack++) {
        charged += model.stacks[stack].is_charged;
        assert_memory_equal(model.stacks[stack].blocks, model.stacks[0].blocks, sizeof model.stacks[0].blocks);
    }
    assert_int_equal(in_stacks, charged);
    assert_int_equal(in_frames, charged);
    assert_in_range(store_exec(model.writer, "SELECT count(*) FROM stack_run", NULL, 0), charged, model.count / 2);

    store_writer_destroy(model.writer);
    assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_views_give_back_what_was_written)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
