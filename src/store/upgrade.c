/* Copies a recording of an earlier format into a blank one of today's. The old file is read as the reading commands
 * read it, through the views in store/earlier_formats, so each table of today is simply copied. */
#include "store/query.h"
#include "store/reader_private.h"
#include "store/writer_private.h"

DEFINE_CLEANUP(sqlite3_finalize, sqlite3_stmt *)

struct upgrade {
    struct store_writer *writer;
    struct reader *reader;
    struct error *error;
};

static struct error *copy_rows(const struct upgrade *upgrade, const char *select, const char *insert)
{
    struct store_writer *writer = upgrade->writer;
    CLEANUP(sqlite3_finalize) sqlite3_stmt *insertion = NULL;
    store_check(writer, sqlite3_prepare_v2(writer->database, insert, -1, &insertion, NULL));
    CLEANUP(query_end) struct query rows = query_begin(upgrade->reader, select, 0, 0);
    while (!writer->has_failed && query_next(&rows)) {
        for (int column = 0; column < sqlite3_column_count(rows.statement); column++)
            sqlite3_bind_value(insertion, column + 1, sqlite3_column_value(rows.statement, column));
        store_check(writer, sqlite3_step(insertion));
        sqlite3_reset(insertion);
    }
    return query_error(&rows);
}

/* For each table but those of the counters, a statement that reads its rows and one that inserts a row. */
static const char list_copies[] =
    "SELECT printf('SELECT %s FROM \"%w\"', group_concat(c.name), t.name), "
    "printf('INSERT INTO \"%w\" (%s) VALUES (%s)', t.name, group_concat(c.name), group_concat('?')) "
    "FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' "
    "AND t.name NOT IN ('counter', 'metric', 'batch', 'counts', 'process_kind') GROUP BY t.name";

static void copy_table(sqlite3_stmt *row, void *context)
{
    struct upgrade *upgrade = context;
    if (!upgrade->error)
        upgrade->error = copy_rows(upgrade, store_column_text(row, 0), store_column_text(row, 1));
}

/* A row of format 1 holds all counters, and becomes a row for each kind among them. */
static struct error *copy_counts_of_format_1(const struct upgrade *upgrade)
{
    static const char sql[] = "SELECT * FROM batch_with_counts";
    CLEANUP(count_writer_deinit) struct count_writer counts = {0};
    CLEANUP(query_end) struct query rows = query_begin(upgrade->reader, sql, 0, 0);
    while (query_next(&rows)) {
        int64_t checkpoint = query_integer(&rows, 0) >> 32;
        if (checkpoint < 0 || checkpoint >= INT32_MAX)
            return reader_damaged(upgrade->reader, "a checkpoint is out of range");
        if (first_batch_of(checkpoint) > counts.next_batch) {
            counts_flush(upgrade->writer, &counts);
            counts.next_batch = first_batch_of(checkpoint);
        }
        struct store_key key = {(uint32_t)query_integer(&rows, 2), (uint32_t)query_integer(&rows, 3),
                                (uint32_t)query_integer(&rows, 4)};
        struct store_counters change = {0};
        int64_t *const wholes[] = {&change.cpu,          &change.cpu_samples, &change.allocs,    &change.allocated,
                                   &change.frees,        &change.freed,       &change.temporary, &change.peak,
                                   &change.leaked,       &change.mapped,      &change.wall,      &change.wait,
                                   &change.wall_samples, &change.calls,       &change.self_time};
        double *const reals[] = {&change.allocs_var, &change.allocated_var, &change.frees_var, &change.freed_var};
        int column = 5;
        for (size_t i = 0; i < COUNT_OF(wholes); i++)
            *wholes[i] = query_integer(&rows, column++);
        for (size_t i = 0; i < COUNT_OF(reals); i++)
            *reals[i] = query_real(&rows, column++);
        counts_add(upgrade->writer, &counts, key, &change);
    }
    counts_flush(upgrade->writer, &counts);
    return query_error(&rows);
}

struct error *writer_upgrade(struct store_writer *writer, struct reader *old)
{
    struct upgrade upgrade = {writer, old, NULL};
    TRY(reader_begin(old));
    store_run(writer, "DELETE FROM keyframe_state");
    store_each(writer, list_copies, copy_table, &upgrade);
    if (!upgrade.error)
        upgrade.error = copy_counts_of_format_1(&upgrade);
    reader_end(old);
    return upgrade.error;
}
