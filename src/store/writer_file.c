/* Opens the file of a recording for writing, commits to it and closes it. */
#include "store/writer_private.h"

#include "base/alloc.h"
#include "base/files.h"
#include "store/blank.h"
#include "store/reader.h"

enum {
    BUSY_TIMEOUT_MS = 1000,
    CLOSE_ATTEMPTS = 200,
    CLOSE_PAUSE_MS = 5,
};

static void run_script(struct store_writer *writer, const char *sql)
{
    if (!writer->has_failed)
        store_check(writer, sqlite3_exec(writer->database, sql, NULL, NULL, NULL));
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
        writer_resume(writer);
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
    writer_deinit_rows(writer);
    if (writer->database) {
        leave_plain_file(writer->database);
        sqlite3_close_v2(writer->database);
    }
    store_claim_deinit(&writer->claim);
    error_free(writer->failure);
    free(writer);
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
