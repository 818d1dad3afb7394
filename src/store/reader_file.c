/* Opens the file of a recording for reading, and takes snapshots of it. */
#include "store/reader_private.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/units.h"

enum {
    BUSY_TIMEOUT_MS = 5000,
    HEADER_SIZE = 100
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

struct error *reader_database_error(const struct reader *reader)
{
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
}

static struct error *open_database(struct reader *reader, const char *parameters)
{
    CLEANUP(buffer_deinit) struct buffer uri = {0};
    buffer_puts(&uri, *reader->path == '/' ? "file://" : "file:./");
    for (const unsigned char *at = (const unsigned char *)reader->path; *at; at++)
        buffer_printf(&uri, isalnum(*at) || *at == '/' ? "%c" : "%%%02X", *at);
    buffer_printf(&uri, "?%s", parameters);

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

static uint32_t big_endian(const uint8_t *bytes, size_t size)
{
    uint32_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

/* SQLite reads a missing part of the last page as zeros, so the length is checked here, against the header. That is
 * read through SQLite's own descriptor: closing another would drop the locks of a writer in this process. */
static struct error *check_header(struct reader *reader, int64_t size, bool log_exists)
{
    static const char magic[] = "SQLite format 3";
    uint8_t header[HEADER_SIZE] = {0};
    sqlite3_file *file = NULL;
    if (size == 0)
        return error_new(STATUS_NOT_RECORDING, "%s is empty, not a Sonde recording", reader->path);
    if (sqlite3_file_control(reader->db, "main", SQLITE_FCNTL_FILE_POINTER, &file) || !file->pMethods)
        return reader_not_a_recording(reader);
    file->pMethods->xRead(file, header, HEADER_SIZE, 0);
    if (memcmp(header, magic, MIN((size_t)size, sizeof magic)) != 0)
        return reader_not_a_recording(reader);

    int64_t page_size = big_endian(header + 16, 2) == 1 ? 65536 : big_endian(header + 16, 2);
    int64_t expected = MAX(page_size * big_endian(header + 28, 4), HEADER_SIZE);
    reader->has_log = header[19] == 2;
    if (size >= expected || (reader->has_log && log_exists))
        return NULL;
    struct error *error = error_new(STATUS_NOT_RECORDING, "%s is cut short: it ends after %s bytes", reader->path,
                                    format_count(size).text);
    return error_hint(error, "Copy it again from its source, or record again.");
}

/* Left to itself, SQLite creates a missing log and its index, and rebuilds the index of a dead writer. */
static struct error *connect_database(struct reader *reader)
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

    bool log_exists = access(reader->log_path, F_OK) == 0;
    TRY(open_database(reader, "readonly_shm=1"));
    TRY(check_header(reader, status.st_size, log_exists));
    if (reader->has_log && !log_exists)
        return open_database(reader, "immutable=1");
    if (reader->has_log && access(reader->index_path, F_OK) != 0) {
        TRY(open_database(reader, "vfs=unix-none"));
        sqlite3_exec(reader->db, "PRAGMA locking_mode = EXCLUSIVE", NULL, NULL, NULL); /* keeps the index in memory */
    }
    return NULL;
}

struct error *reader_begin(struct reader *reader)
{
    if (reader->depth == 0) {
        struct error *error = reader->db ? NULL : connect_database(reader);
        if (!error && sqlite3_exec(reader->db, "BEGIN", NULL, NULL, NULL) != SQLITE_OK)
            error = reader_database_error(reader);
        if (error) {
            disconnect(reader);
            return error;
        }
    }
    reader->depth++;
    return NULL;
}

void reader_end(struct reader *reader)
{
    if (--reader->depth)
        return;
    sqlite3_exec(reader->db, "ROLLBACK", NULL, NULL, NULL);
    if (reader->has_log)
        disconnect(reader);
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
    const int64_t clock_tick = 20 * NS_PER_MS; /* file times are this coarse */
    const char *paths[] = {reader->path, reader->log_path};
    struct stamp stamp = {0};
    bool is_settled = true;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct stat status;
        if (stat(paths[i], &status) != 0)
            continue;
        stamp.size[i] = status.st_size;
        stamp.modified[i] = status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec;
        is_settled &= llabs(clock_realtime_ns() - stamp.modified[i]) > clock_tick;
    }
    bool changed = memcmp(&stamp, &reader->seen, sizeof stamp) != 0;
    reader->seen = is_settled ? stamp : (struct stamp){0};
    if (changed && reader->depth == 0 && stamp.size[1])
        disconnect(reader); /* --append has begun a log */
    return changed;
}

bool reader_has_writer(const struct reader *reader)
{
    CLEANUP(close) int fd = open(reader->path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}
