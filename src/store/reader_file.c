/* Opens the file of a recording for reading, and takes snapshots of it. */
#include "store/reader_private.h"

#include <ctype.h>
#include <errno.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "store/checksum_vfs.h"
#include "store/claim.h"
#include "store/query.h"

enum {
    BUSY_TIMEOUT_MS = 5000,
    RETRY_PAUSE_MS = 5,
    CONNECT_ATTEMPTS = 5,
    /* A finished file up to this size is verified whole when it is opened, which takes under 10 ms. In a larger one,
     * only the pages that a command reads are checked. */
    VERIFY_WHOLE_UP_TO = 32 << 20,
    /* SQLite's check of a file's structure, which is all that a file without checksums can get, is far slower. */
    CHECK_STRUCTURE_UP_TO = 2 << 20,
};

/* By default SQLite takes a lock and updates statistics at every allocation. This holds for writers too. */
__attribute__((constructor)) static void configure_sqlite(void)
{
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

struct error *reader_not_a_recording(const struct reader *reader)
{
    return error_hint(error_new(STATUS_NOT_RECORDING, "%s is not a Sonde recording", reader->path),
                      "Make one with: sonde run -- PROGRAM");
}

struct error *reader_damaged(const struct reader *reader, const char *what)
{
    return error_hint(error_new(STATUS_NOT_RECORDING, "%s is damaged: %s", reader->path, what),
                      "Copy it again from its source, or record again.");
}

/* Returns whether the files are old enough that any further write will change their stamp. */
static bool take_stamp(const struct reader *reader, struct stamp *stamp)
{
    const int64_t clock_tick = 20 * NS_PER_MS; /* file times are this coarse */
    const char *paths[] = {reader->path, reader->log_path};
    bool is_settled = true;
    *stamp = (struct stamp){0};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct stat status;
        if (stat(paths[i], &status) != 0)
            continue;
        stamp->size[i] = status.st_size;
        stamp->modified[i] = status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec;
        is_settled &= llabs(clock_realtime_ns() - stamp->modified[i]) > clock_tick;
    }
    return is_settled;
}

static bool is_same_stamp(const struct stamp *a, const struct stamp *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static struct error *checksum_error(const struct reader *reader)
{
    if (reader->is_frozen && reader_has_writer(reader))
        return error_hint(
            error_new(STATUS_FAILED, "a recorder began to write %s while it was being read", reader->path),
            "Try again.");
    if (reader->has_log)
        return error_hint(reader_damaged(reader, "it was not closed, and it does not match its checksums"),
                          "A recording that was not closed may need its log. Copy %s-wal together with it.",
                          reader->path);
    return error_hint(reader_damaged(reader, "it does not match its checksums"),
                      "Copy it again from its source, or record again. If you changed it on purpose with sqlite3, run "
                      "VACUUM there, which removes the checksums.");
}

struct error *reader_database_error(const struct reader *reader)
{
    if (sqlite3_extended_errcode(reader->db) == SQLITE_IOERR_DATA)
        return checksum_error(reader);
    switch (sqlite3_errcode(reader->db)) {
    case SQLITE_NOTADB:
        return reader_not_a_recording(reader);
    case SQLITE_CORRUPT:
    case SQLITE_INTERRUPT:
    case SQLITE_ERROR:
        return reader_damaged(reader, sqlite3_errmsg(reader->db));
    case SQLITE_BUSY:
        return error_new(STATUS_FAILED, "cannot read %s: another program holds it locked", reader->path);
    default:
        return error_new(STATUS_NOT_RECORDING, "cannot read %s: %s", reader->path, sqlite3_errmsg(reader->db));
    }
}

static void disconnect(struct reader *reader)
{
    sqlite3_close_v2(TAKE(reader->db));
    reader->shows_todays_tables = false;
}

static struct error *open_database(struct reader *reader, const char *vfs, const char *parameters)
{
    CLEANUP(buffer_deinit) struct buffer uri = {0};
    buffer_puts(&uri, *reader->path == '/' ? "file://" : "file:./");
    for (const unsigned char *at = (const unsigned char *)reader->path; *at; at++)
        buffer_printf(&uri, isalnum(*at) || *at == '/' ? "%c" : "%%%02X", *at);
    buffer_printf(&uri, "?vfs=%s&%s", vfs, parameters);

    disconnect(reader);
    if (sqlite3_open_v2(uri.data, &reader->db, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL)) {
        errno = sqlite3_system_errno(reader->db);
        return error_errno(STATUS_NOT_RECORDING, "cannot open %s", reader->path);
    }
    sqlite3_busy_timeout(reader->db, BUSY_TIMEOUT_MS);
    sqlite3_db_config(reader->db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(reader->db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(reader->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_limit(reader->db, SQLITE_LIMIT_ATTACHED, 0);
    return NULL;
}

/* SQLite reads a missing part of the last page as zeros, so the length is checked here, against the header. */
static struct error *check_header(struct reader *reader, const uint8_t *header, int64_t size, bool log_exists)
{
    static const char magic[] = "SQLite format 3";
    if (size == 0)
        return error_new(STATUS_NOT_RECORDING, "%s is empty, not a Sonde recording", reader->path);
    if (memcmp(header, magic, MIN((size_t)size, sizeof magic)) != 0)
        return reader_not_a_recording(reader);

    int64_t expected = MAX((int64_t)header_page_size(header) * big_endian_at(header + HEADER_PAGE_COUNT), HEADER_SIZE);
    reader->has_log = header[HEADER_JOURNAL] == HEADER_JOURNAL_IS_LOG;
    if (size >= expected || (reader->has_log && log_exists))
        return NULL;
    if (reader->has_log)
        return checksum_error(reader);
    struct error *error = error_new(STATUS_NOT_RECORDING, "%s is cut short: it ends after %s bytes", reader->path,
                                    format_count(size).text);
    return error_hint(error, "Copy it again from its source, or record again.");
}

/* Sets `reader->verdict` and `reader->checksums`, for a file that nobody is writing. */
static void verify(struct reader *reader)
{
    struct stamp stamp;
    bool is_settled = take_stamp(reader, &stamp);
    if (is_same_stamp(&stamp, &reader->verified))
        return;
    reader->verified = is_settled ? stamp : (struct stamp){0};
    sqlite3_file *file = database_file(reader->db);
    verify_identify(file, &reader->checksums);
    bool is_plain = !reader->has_log && !stamp.modified[1];
    reader->verdict = is_plain && stamp.size[0] > VERIFY_WHOLE_UP_TO
                          ? FILE_WHOLE
                          : verify_file(file, reader->log_path, &reader->checksums);
    vec_deinit(&reader->checksums.crcs);
}

/* Left to itself, SQLite creates a missing log and its index, rebuilds the index of a dead writer, and uses any log
 * that it finds. A reader may do none of that. */
static struct error *open_verified(struct reader *reader, bool index_exists)
{
    verify(reader);
    if (reader->verdict == FILE_DAMAGED)
        return checksum_error(reader);
    if (reader->verdict == FILE_WHOLE_WRONG_LOG || (reader->verdict == FILE_WHOLE && reader->has_log)) {
        reader->is_frozen = true;
        TRY(open_database(reader, checksum_vfs(), "immutable=1"));
    } else if (reader->verdict == FILE_WHOLE_WITH_LOG && !index_exists) {
        TRY(open_database(reader, checksum_vfs_without_locks(), "mode=ro"));
        sqlite3_exec(reader->db, "PRAGMA locking_mode = EXCLUSIVE", NULL, NULL, NULL); /* keeps the index in memory */
    }
    return NULL;
}

static struct error *try_connect(struct reader *reader)
{
    struct stat status;
    if (stat(reader->path, &status) != 0)
        return error_errno(STATUS_NOT_RECORDING, "cannot open %s", reader->path);
    if (!S_ISREG(status.st_mode))
        return error_new(STATUS_NOT_RECORDING, "%s is %s, not a Sonde recording", reader->path,
                         S_ISDIR(status.st_mode) ? "a directory" : "a pipe or device");
    if (reader->inode && reader->inode != status.st_ino)
        return error_new(STATUS_FAILED, "%s was replaced while it was being read", reader->path);
    reader->inode = status.st_ino;
    reader->is_frozen = false;

    bool log_exists = access(reader->log_path, F_OK) == 0;
    bool index_exists = log_exists && access(reader->index_path, F_OK) == 0;
    bool is_live = index_exists && reader_has_writer(reader);
    TRY(open_database(reader, checksum_vfs(), "readonly_shm=1"));
    sqlite3_file *file = database_file(reader->db);
    uint8_t header[HEADER_SIZE] = {0};
    file->pMethods->xRead(file, header, HEADER_SIZE, 0);
    TRY(check_header(reader, header, status.st_size, log_exists));
    /* A later format may have other checksums. reader_check_format() refuses it with the right words. */
    if (big_endian_at(header + HEADER_USER_VERSION) > STORE_FORMAT && !reader->has_log && !log_exists)
        return NULL;

    if (is_live && reader->has_log) {
        reader->verified = (struct stamp){0};
        verify_identify(file, &reader->checksums);
    } else {
        TRY(open_verified(reader, index_exists));
    }
    checksum_vfs_start(reader->db, &reader->checksums, reader->is_frozen);
    return NULL;
}

/* A file looks damaged if a writer starts or ends while it is verified, so a file that has just changed is tried
 * again. */
static struct error *connect_database(struct reader *reader)
{
    for (int attempt = 1;; attempt++) {
        struct stamp before, after;
        bool was_settled = take_stamp(reader, &before);
        struct error *error = try_connect(reader);
        if (!error)
            return NULL;
        take_stamp(reader, &after);
        if (attempt == CONNECT_ATTEMPTS || (was_settled && is_same_stamp(&before, &after)))
            return error;
        error_free(error);
    }
}

/* SQLite takes the snapshot at the first read. With a log that can fail, so the read is made here. */
static struct error *try_snapshot(struct reader *reader)
{
    if (!reader->db)
        TRY(connect_database(reader));
    TRY(reader_show_todays_tables(reader));
    const char *sql = reader->has_log ? "BEGIN; PRAGMA schema_version" : "BEGIN";
    return sqlite3_exec(reader->db, sql, NULL, NULL, NULL) == SQLITE_OK ? NULL : reader_database_error(reader);
}

/* If the recorder commits at that very moment, SQLite wants to correct the log's index. A reader may not write to it,
 * and so gets SQLITE_READONLY, though the next try will find all in order. */
static struct error *take_snapshot(struct reader *reader)
{
    for (int waited_ms = 0;; waited_ms += sqlite3_sleep(RETRY_PAUSE_MS)) {
        struct error *error = try_snapshot(reader);
        if (!error)
            return NULL;
        bool has_met_commit = reader->db && sqlite3_errcode(reader->db) == SQLITE_READONLY;
        disconnect(reader);
        if (!has_met_commit || waited_ms >= BUSY_TIMEOUT_MS)
            return error;
        error_free(error);
    }
}

struct error *reader_begin(struct reader *reader)
{
    if (reader->depth == 0)
        TRY(take_snapshot(reader));
    reader->depth++;
    return NULL;
}

void reader_end(struct reader *reader)
{
    if (--reader->depth)
        return;
    sqlite3_exec(reader->db, "ROLLBACK", NULL, NULL, NULL);
    if (reader->has_log || reader->is_frozen)
        disconnect(reader);
}

/* Without checksums, this notices damage to the layout of a page, but not a changed value. A file that was not closed
 * and has lost its log may hold a part of a transaction, so it is checked whatever its size. */
static struct error *check_structure(struct reader *reader)
{
    struct stamp stamp;
    take_stamp(reader, &stamp);
    if (reader->checksums.page_size ||
        (stamp.size[0] > CHECK_STRUCTURE_UP_TO && !(reader->is_frozen && reader->has_log)))
        return NULL;
    CLEANUP(query_end) struct query query = query_begin(reader, "PRAGMA main.quick_check(1)", 0, 0);
    if (query_next(&query) && query_text(&query, 0) && !text_equal(query_text(&query, 0), "ok"))
        return reader_damaged(reader, "its pages do not fit together");
    return query_error(&query);
}

struct error *reader_open(const char *path, struct reader **out)
{
    CLEANUP(reader_close) struct reader *reader = xcalloc(1, sizeof *reader);
    CLEANUP(free) char *resolved = realpath(path, NULL); /* the log lies beside the target of a link */
    reader->path = xstrdup(path);
    reader->log_path = xformat("%s-wal", resolved ? resolved : path);
    reader->index_path = xformat("%s-shm", resolved ? resolved : path);
    TRY(reader_begin(reader));
    TRY(reader_check_format(reader));
    TRY(check_structure(reader));
    reader_end(reader);
    *out = TAKE(reader);
    return NULL;
}

void reader_close(struct reader *reader)
{
    if (!reader)
        return;
    disconnect(reader);
    free(reader->path);
    free(reader->log_path);
    free(reader->index_path);
    free(reader);
}

bool reader_changed(struct reader *reader)
{
    struct stamp stamp;
    bool is_settled = take_stamp(reader, &stamp);
    bool changed = !is_same_stamp(&stamp, &reader->seen);
    reader->seen = is_settled ? stamp : (struct stamp){0};
    if (changed && reader->depth == 0 && stamp.size[1])
        disconnect(reader); /* --append has begun a log */
    return changed;
}

bool reader_has_writer(const struct reader *reader)
{
    return store_has_writer(reader->path);
}
