/* Opens the file of a recording for writing, commits to it and closes it. */
#include "store/writer_private.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/files.h"
#include "store/blank.h"
#include "store/checksum_vfs.h"
#include "store/reader_private.h"
#include "store/verify.h"

enum {
    BUSY_TIMEOUT_MS = 1000,
    CLOSE_ATTEMPTS = 200,
    CLOSE_PAUSE_MS = 5,
    LOG_SHARE = 16, /* between commits, the log may keep one part in this many of the size limit */
    /* SQLite's file format sets these bytes aside for the locks that keep its readers and writers apart. */
    LOCK_BYTES_START = 1 << 30,
    LOCK_BYTES = 512,
};

static void run_script(struct store_writer *writer, const char *sql)
{
    if (!writer->has_failed)
        store_check(writer, sqlite3_exec(writer->database, sql, NULL, NULL, NULL));
}

static void fail(struct store_writer *writer, struct error *error)
{
    if (error && !writer->has_failed) {
        writer->has_failed = true;
        writer->failure = TAKE(error);
    }
    error_free(error);
}

/* ---- Opening ---- */

static bool lock_as_sqlite_does(int fd, short type)
{
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = LOCK_BYTES_START, .l_len = LOCK_BYTES};
    return fcntl(fd, F_OFD_SETLK, &range) == 0;
}

/* The file grows piece by piece, and without the lock a reader could find it cut short. */
static struct error *write_blank(struct store_writer *writer, const struct blank_recording *blank)
{
    CLEANUP(free) uint8_t *bytes = memcpy(xmalloc(blank->size), blank->bytes, blank->size);
    checksums_stamp_all(bytes, blank->size);
    int fd = writer->claim.fd;
    for (int waited = 0; !lock_as_sqlite_does(fd, F_WRLCK) && errno == EAGAIN && waited < BUSY_TIMEOUT_MS; waited++)
        sqlite3_sleep(1);
    struct error *error = file_write_all(fd, bytes, blank->size)
                              ? NULL
                              : error_errno(STATUS_FAILED, "cannot write %s", writer->claim.path);
    lock_as_sqlite_does(fd, F_UNLCK);
    return error;
}

/* Learns the checksum of every page, which the sums of later transactions build on. */
static struct error *take_over_checksums(struct store_writer *writer, bool *uses_log)
{
    const char *path = store_claim_file(&writer->claim);
    CLEANUP(free) char *log_path = xformat("%s-wal", path);
    sqlite3_file *file = database_file(writer->database);
    verify_identify(file, &writer->checksums);
    enum verdict verdict = verify_file(file, log_path, &writer->checksums);
    if (verdict == FILE_DAMAGED)
        return error_hint(error_new(STATUS_NOT_RECORDING, "%s is damaged: it does not match its checksums", path),
                          "Copy it again from its source, or record to another file.");
    if (verdict == FILE_WHOLE_WRONG_LOG)
        store_remove_logs(path);
    uint8_t journal = 0;
    file->pMethods->xRead(file, &journal, 1, HEADER_JOURNAL);
    *uses_log = journal == HEADER_JOURNAL_IS_LOG;
    checksum_vfs_start(writer->database, &writer->checksums, false);
    return NULL;
}

static void connect_database(struct store_writer *writer)
{
    if (!store_check(writer, sqlite3_open_v2(store_claim_file(&writer->claim), &writer->database,
                                             SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, checksum_vfs())))
        return;
    bool uses_log = false;
    fail(writer, take_over_checksums(writer, &uses_log));
    sqlite3_busy_timeout(writer->database, BUSY_TIMEOUT_MS);
    store_check(writer, packed_rows_register(writer->database));
    /* A file that is appended to is untrusted: nothing in its schema may act on what we write. */
    sqlite3_db_config(writer->database, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(writer->database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);

    /* Without fsync a recording outlives any process, though perhaps not a power cut. */
    run_script(writer, "PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY");
    /* Starting the log rewrites the header. If a kill left a journal of that on disk, no reader could open the file. */
    if (!uses_log)
        run_script(writer, "PRAGMA journal_mode = MEMORY");
    run_script(writer, "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 1048576");
}

/* A file of an earlier format is never changed. Its rows are copied into a staged file, which the first save renames
 * over it, so the path holds either the old recording or the whole of the new one. */
static struct error *stage_upgrade(struct store_writer *writer, struct reader *old, const struct blank_recording *blank)
{
    struct stat file = {0};
    fstat(writer->claim.fd, &file);
    TRY(store_claim_stage(&writer->claim));
    /* If the owner and group cannot be kept, the rights of the old group must not pass to another. */
    mode_t mode = fchown(writer->claim.fd, file.st_uid, file.st_gid) == 0 ? ACCESSPERMS : S_IRWXU | S_IRWXO;
    fchmod(writer->claim.fd, file.st_mode & mode);
    blank = (size_t)file.st_size > 2 * blank_with_large_pages.size ? &blank_with_large_pages : blank;
    writer->blank_size = blank->size;
    TRY(write_blank(writer, blank));
    connect_database(writer);
    run_script(writer, "BEGIN IMMEDIATE");
    if (!writer->has_failed)
        fail(writer, error_wrap(writer_upgrade(writer, old), "cannot upgrade"));
    run_script(writer, "COMMIT");
    return NULL;
}

static struct error *open_existing(struct store_writer *writer, const char *path, const struct blank_recording *blank)
{
    CLEANUP(reader_close) struct reader *old = NULL;
    TRY(error_wrap(reader_open(path, &old), "cannot append"));
    if (old->format < STORE_FORMAT) {
        TRY(stage_upgrade(writer, old, blank));
    } else {
        reader_close(TAKE(old));
        connect_database(writer);
    }
    writer_resume(writer);
    return NULL;
}

static struct error *open_writer(struct store_writer *writer, const char *path, enum store_disposition disposition,
                                 const struct blank_recording *blank)
{
    writer->blank_size = blank->size;
    TRY(store_claim_init(&writer->claim, path, disposition));
    if (writer->claim.is_new) {
        TRY(write_blank(writer, blank));
        connect_database(writer);
    } else {
        TRY(open_existing(writer, path, blank));
    }
    run_script(writer, "BEGIN IMMEDIATE");
    writer->claim.is_writing = !writer->has_failed;
    return TAKE(writer->failure);
}

struct error *store_writer_create(const char *path, enum store_disposition disposition, enum store_scale scale,
                                  struct store_writer **out)
{
    struct store_writer *writer = xcalloc(1, sizeof *writer);
    writer->checkpoint = 1;
    writer->counts.next_batch = first_batch_of(writer->checkpoint);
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
    writer->claim.is_kept = true;
}

/* ---- Committing ---- */

/* Copies the log into the file, so that the file alone holds every commit. Returns false if readers were in the way. */
static bool copy_log(struct store_writer *writer, int mode, int patience_ms)
{
    if (writer->has_failed)
        return true;
    sqlite3_busy_timeout(writer->database, patience_ms);
    int result = sqlite3_wal_checkpoint_v2(writer->database, NULL, mode, NULL, NULL);
    store_check(writer, result == SQLITE_BUSY ? SQLITE_OK : result);
    sqlite3_busy_timeout(writer->database, BUSY_TIMEOUT_MS);
    return result != SQLITE_BUSY;
}

static bool is_log_too_long(const struct store_writer *writer)
{
    CLEANUP(free) char *path = xformat("%s-wal", writer->claim.path);
    struct stat log;
    return writer->max_size && stat(path, &log) == 0 && (uint64_t)log.st_size > writer->max_size / LOG_SHARE;
}

/* SQLite reuses the log only when no reader needs any of it, so readers who overlap would let it grow for ever. */
static void settle_log(struct store_writer *writer, int patience_ms)
{
    bool must_empty = is_log_too_long(writer);
    bool is_done = copy_log(writer, must_empty ? SQLITE_CHECKPOINT_TRUNCATE : SQLITE_CHECKPOINT_PASSIVE, patience_ms);
    writer->log.is_pinned = must_empty && !is_done;
    writer->log.changes = sqlite3_total_changes(writer->database);
}

static void disconnect(struct store_writer *writer)
{
    writer_forget_statements(writer);
    sqlite3_close_v2(TAKE(writer->database));
}

/* Renames a staged file, which now holds a recording, over the old one. */
static void publish(struct store_writer *writer)
{
    copy_log(writer, SQLITE_CHECKPOINT_TRUNCATE, BUSY_TIMEOUT_MS);
    if (writer->has_failed)
        return;
    disconnect(writer);
    fail(writer, store_claim_publish(&writer->claim));
    if (!writer->has_failed)
        connect_database(writer);
}

struct error *store_save(struct store_writer *writer)
{
    store_flush(writer);
    store_run(writer, "COMMIT");
    if (writer->claim.staged)
        publish(writer);
    else /* A commit that had to add to a pinned log is the only one that waits for readers. */
        settle_log(writer, writer->log.is_pinned ? BUSY_TIMEOUT_MS : 0);
    store_run(writer, "BEGIN IMMEDIATE");
    if (writer->has_failed && !writer->failure)
        return error_new(STATUS_FAILED, "cannot write %s", writer->claim.path);
    return TAKE(writer->failure);
}

/* Whether every reader has let go of all but the latest commit. */
static bool have_readers_moved_on(struct store_writer *writer)
{
    sqlite3 **probe = &writer->log.probe;
    if (!*probe && sqlite3_open_v2(writer->claim.path, probe, SQLITE_OPEN_READWRITE, NULL) == SQLITE_OK)
        sqlite3_exec(*probe, "PRAGMA synchronous = OFF; PRAGMA journal_mode", NULL, NULL, NULL);
    int frames = 0, copied = 0;
    int result = sqlite3_wal_checkpoint_v2(*probe, "main", SQLITE_CHECKPOINT_PASSIVE, &frames, &copied);
    return result != SQLITE_BUSY && copied == frames;
}

bool store_can_commit(struct store_writer *writer)
{
    if (!writer->log.is_pinned || writer->has_failed)
        return true;
    /* The log cannot be emptied under a transaction that has written rows. That one has to be committed first. */
    if (sqlite3_total_changes(writer->database) != writer->log.changes)
        return have_readers_moved_on(writer);
    store_run(writer, "COMMIT");
    settle_log(writer, 0);
    store_run(writer, "BEGIN IMMEDIATE");
    return !writer->log.is_pinned;
}

/* ---- Closing ---- */

/* SQLite stops using a log only when no other connection has the file open. */
static void leave_plain_file(sqlite3 *database)
{
    if (!sqlite3_get_autocommit(database))
        sqlite3_exec(database, "ROLLBACK", NULL, NULL, NULL);
    sqlite3_busy_timeout(database, 0);
    /* The log is removed before the header says so. A reader that got in between would make an empty one. */
    sqlite3_exec(database, "PRAGMA locking_mode = EXCLUSIVE", NULL, NULL, NULL);
    for (int attempt = 0; attempt < CLOSE_ATTEMPTS; attempt++) {
        if (sqlite3_exec(database, "PRAGMA journal_mode = MEMORY", NULL, NULL, NULL) != SQLITE_BUSY)
            return;
        sqlite3_sleep(CLOSE_PAUSE_MS);
    }
    sqlite3_exec(database, "PRAGMA locking_mode = NORMAL", NULL, NULL, NULL);
    sqlite3_wal_checkpoint_v2(database, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
}

void store_writer_destroy(struct store_writer *writer)
{
    if (!writer)
        return;
    writer_deinit_rows(writer);
    sqlite3_close_v2(writer->log.probe);
    if (writer->database && writer->claim.is_writing)
        leave_plain_file(writer->database);
    disconnect(writer);
    store_claim_deinit(&writer->claim);
    vec_deinit(&writer->checksums.crcs);
    error_free(writer->failure);
    free(writer);
}
