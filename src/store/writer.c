#include "store/writer_private.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/files.h"
#include "store/blank.h"
#include "store/reader.h"

enum {
    BUSY_TIMEOUT_MS = 1000,
    CLOSE_ATTEMPTS = 200,
    CLOSE_PAUSE_MS = 5,
};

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

static void run_script(struct store_writer *writer, const char *sql)
{
    if (!writer->has_failed)
        store_check(writer, sqlite3_exec(writer->database, sql, NULL, NULL, NULL));
}

static void resume(struct store_writer *writer)
{
    writer->checkpoint += store_run(writer, "SELECT max(id) FROM checkpoint");
    writer->last_stack = (uint32_t)store_run(writer, "SELECT max(id) FROM stack");
    history_resume(writer);
}

static struct error *check_is_recording(const char *path)
{
    struct reader *reader = NULL;
    TRY(error_wrap(reader_open(path, &reader), "cannot append"));
    reader_close(reader);
    return NULL;
}

static struct error *open_writer(struct store_writer *writer, const char *path, enum store_disposition disposition,
                                 const struct blank_recording *blank)
{
    TRY(store_claim_init(&writer->claim, path, disposition));
    if (!writer->claim.is_new)
        TRY(check_is_recording(path));
    else if (!file_write_all(writer->claim.fd, blank->bytes, blank->size))
        return error_errno(STATUS_FAILED, "cannot write %s", path);
    if (!store_check(writer, sqlite3_open_v2(writer->claim.path, &writer->database,
                                             SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL)))
        return TAKE(writer->failure);
    sqlite3_busy_timeout(writer->database, BUSY_TIMEOUT_MS);
    /* A file that is appended to is untrusted: nothing in its schema may act on what we write. */
    sqlite3_db_config(writer->database, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(writer->database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);

    /* Without fsync a recording outlives any process, though perhaps not a power cut. */
    run_script(writer, "PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY");
    if (!writer->claim.is_new)
        resume(writer);
    run_script(writer, "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 1048576; BEGIN IMMEDIATE");
    return TAKE(writer->failure);
}

struct error *store_writer_create(const char *path, enum store_disposition disposition, enum store_scale scale,
                                  struct store_writer **out)
{
    struct store_writer *writer = xcalloc(1, sizeof *writer);
    writer->checkpoint = 1;
    struct error *error = open_writer(writer, path, disposition,
                                      scale == STORE_FEW_ROWS ? &blank_with_small_pages : &blank_with_large_pages);
    if (error)
        store_writer_destroy(writer);
    else
        *out = writer;
    return error;
}

void store_writer_confirm(struct store_writer *writer)
{
    store_claim_confirm(&writer->claim);
}

static void leave_plain_file(sqlite3 *database)
{
    if (!sqlite3_get_autocommit(database))
        sqlite3_exec(database, "ROLLBACK", NULL, NULL, NULL);
    sqlite3_busy_timeout(database, 0);
    for (int attempt = 0; attempt < CLOSE_ATTEMPTS; attempt++) {
        if (sqlite3_exec(database, "PRAGMA journal_mode = MEMORY", NULL, NULL, NULL) != SQLITE_BUSY)
            return;
        sqlite3_sleep(CLOSE_PAUSE_MS);
    }
    sqlite3_wal_checkpoint_v2(database, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
}

void store_writer_destroy(struct store_writer *writer)
{
    if (!writer)
        return;
    struct map_entry entry;
    for (size_t at = 0; map_next(&writer->statements, &at, &entry);)
        sqlite3_finalize((sqlite3_stmt *)(uintptr_t)entry.value);
    if (writer->database) {
        leave_plain_file(writer->database);
        sqlite3_close_v2(writer->database);
    }
    store_claim_deinit(&writer->claim);
    map_deinit(&writer->statements);
    vec_deinit(&writer->first_children);
    map_deinit(&writer->other_children);
    error_free(writer->failure);
    free(writer);
}

int64_t store_checkpoint_id(const struct store_writer *writer)
{
    return writer->checkpoint;
}

struct error *store_commit(struct store_writer *writer, int64_t time)
{
    store_flush(writer);
    STORE_EXEC(writer, "INSERT INTO checkpoint VALUES (?, ?)", SQL_INT(writer->checkpoint), SQL_INT(time));
    history_maintain(writer);
    writer->checkpoint++;
    writer->sequence = 0;
    return store_save(writer);
}

struct error *store_save(struct store_writer *writer)
{
    store_flush(writer);
    store_run(writer, "COMMIT");
    /* The main file alone then holds every checkpoint, in case the recorder is killed and only that file is copied. */
    if (!writer->has_failed) {
        int result = sqlite3_wal_checkpoint_v2(writer->database, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
        store_check(writer, result == SQLITE_BUSY ? SQLITE_OK : result);
    }
    store_run(writer, "BEGIN IMMEDIATE");
    if (writer->has_failed && !writer->failure)
        return error_new(STATUS_FAILED, "cannot write %s", writer->claim.path);
    return TAKE(writer->failure);
}
