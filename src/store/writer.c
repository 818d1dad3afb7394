#include "store/writer_private.h"

#include <errno.h>

#include "store/write_sources.h"

sqlite3 *store_database(struct store_writer *writer)
{
    return writer->database;
}

bool store_check(struct store_writer *writer, int result)
{
    if (writer->has_failed || result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE)
        return !writer->has_failed;
    int cause = result == SQLITE_FULL ? ENOSPC : result == SQLITE_IOERR ? sqlite3_system_errno(writer->database) : 0;
    writer->has_failed = true;
    writer->failure = error_new(STATUS_FAILED, "cannot write %s: %s", writer->claim.path,
                                cause ? strerror(cause) : sqlite3_errmsg(writer->database));
    if (result == SQLITE_FULL || result == SQLITE_IOERR)
        writer->failure = error_hint(writer->failure, "Make room, record elsewhere with -o, or set --max-size.");
    return false;
}

sqlite3_stmt *store_statement(struct store_writer *writer, const char *sql)
{
    if (writer->has_failed)
        return NULL;
    uint64_t known;
    if (map_get(&writer->statements, (uintptr_t)sql, &known))
        return (sqlite3_stmt *)(uintptr_t)known;
    sqlite3_stmt *statement = NULL;
    if (store_check(writer, sqlite3_prepare_v3(writer->database, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL)))
        map_put(&writer->statements, (uintptr_t)sql, (uintptr_t)statement);
    return statement;
}

static int bind(sqlite3_stmt *statement, int index, const struct store_value *value)
{
    switch (value->type) {
    case SQLITE_INTEGER:
        return sqlite3_bind_int64(statement, index, value->integer);
    case SQLITE_FLOAT:
        return sqlite3_bind_double(statement, index, value->real);
    case SQLITE_TEXT:
        return sqlite3_bind_text(statement, index, value->bytes, -1, SQLITE_STATIC);
    case SQLITE_BLOB:
        return sqlite3_bind_blob64(statement, index, value->bytes, value->size, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, index);
    }
}

int64_t store_exec(struct store_writer *writer, const char *sql, const struct store_value *values, size_t count)
{
    sqlite3_stmt *statement = store_statement(writer, sql);
    if (!statement)
        return 0;
    for (size_t i = 0; i < count; i++) {
        if (!store_check(writer, bind(statement, (int)i + 1, &values[i])))
            return 0;
    }
    int result = sqlite3_step(statement);
    int64_t first = result == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
    store_check(writer, result);
    sqlite3_reset(statement);
    return first;
}

void store_each(struct store_writer *writer, const char *sql, void (*take)(sqlite3_stmt *row, void *context),
                void *context)
{
    sqlite3_stmt *row = store_statement(writer, sql);
    while (row && sqlite3_step(row) == SQLITE_ROW)
        take(row, context);
    store_check(writer, sqlite3_reset(row));
}

void writer_resume(struct store_writer *writer)
{
    writer->checkpoint += store_run(writer, "SELECT max(id) FROM checkpoint");
    writer->counts.next_batch = first_batch_of(writer->checkpoint);
    writer->stacks.last = (uint32_t)store_run(writer, "SELECT max(id) FROM stack_run");
    writer->stacks.last_committed = writer->stacks.last;
    if (!writer->has_failed)
        store_check(writer, write_sources(writer->database));
    history_resume(writer);
}

void writer_forget_statements(struct store_writer *writer)
{
    struct map_entry entry;
    for (size_t at = 0; map_next(&writer->statements, &at, &entry);)
        sqlite3_finalize((sqlite3_stmt *)(uintptr_t)entry.value);
    map_deinit(&writer->statements);
}

void writer_deinit_rows(struct store_writer *writer)
{
    count_writer_deinit(&writer->counts);
    stack_writer_deinit(&writer->stacks);
    stack_lists_deinit(&writer->sites);
    buffer_deinit(&writer->frames);
    sample_writer_deinit(&writer->samples);
    map_deinit(&writer->notices);
    map_deinit(&writer->label_sets);
}

void store_add(struct store_writer *writer, struct store_key key, const struct store_counters *change)
{
    stacks_keep(writer, key.stack);
    counts_add(writer, &writer->counts, key, change);
}

void store_flush(struct store_writer *writer)
{
    stacks_flush(writer);
    sites_flush(writer);
    frames_flush(writer);
    counts_flush(writer, &writer->counts);
}

int64_t store_checkpoint_id(const struct store_writer *writer)
{
    return writer->checkpoint;
}

struct error *store_commit(struct store_writer *writer, int64_t time)
{
    store_flush(writer);
    STORE_EXEC(writer, "INSERT INTO checkpoint VALUES (?, ?)", SQL_INT(writer->checkpoint), SQL_INT(time));
    writer->rows_since_keyframe += writer->counts.row_count;
    samples_flush(writer);
    samples_thin(writer);
    history_maintain(writer);
    writer->checkpoint++;
    writer->stacks.last_committed = writer->stacks.last;
    writer->counts.next_batch = first_batch_of(writer->checkpoint);
    writer->counts.row_count = 0;
    return store_save(writer);
}
