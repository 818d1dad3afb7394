#include "store/reader.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/units.h"
#include "store/counters.h"

enum {
    BUSY_TIMEOUT_MS = 5000,
    HEADER_SIZE = 100
};

/* What stat() shows of a write, to the file or to its log. */
struct stamp {
    int64_t size[2], modified[2];
};

struct reader {
    char *path, *log_path, *index_path;
    ino_t inode;
    sqlite3 *db; /* NULL between snapshots of a file with a log: a recorder needs it to itself in order to finish */
    bool has_log;
    unsigned depth;
    struct stamp seen;
    bool refused; /* the authorizer stopped a user's query */
};

DEFINE_CLEANUP(sqlite3_finalize, sqlite3_stmt *)

/* By default SQLite takes a lock and updates statistics at every allocation. This holds for writers too. */
__attribute__((constructor)) static void configure_sqlite(void)
{
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

static struct error *not_a_recording(const struct reader *reader)
{
    return error_hint(error_new(STATUS_NOT_RECORDING, "%s is not a Sonde recording", reader->path),
                      "Make one with: sonde run -- PROGRAM");
}

struct error *reader_damaged(const struct reader *reader, const char *what)
{
    return error_hint(error_new(STATUS_NOT_RECORDING, "%s is damaged: %s", reader->path, what),
                      "Copy it again from its source, or record again.");
}

static struct error *database_error(const struct reader *reader)
{
    switch (sqlite3_errcode(reader->db)) {
    case SQLITE_NOTADB:
        return not_a_recording(reader);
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
        return not_a_recording(reader);
    file->pMethods->xRead(file, header, HEADER_SIZE, 0);
    if (memcmp(header, magic, MIN((size_t)size, sizeof magic)) != 0)
        return not_a_recording(reader);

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
            error = database_error(reader);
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

static struct error *each_row(struct reader *reader, sqlite3_stmt *statement, reader_row_fn *on_row, void *context)
{
    int result;
    while ((result = sqlite3_step(statement)) == SQLITE_ROW)
        TRY(on_row(statement, context));
    return result == SQLITE_DONE ? NULL : database_error(reader);
}

struct error *reader_each(struct reader *reader, const char *sql, int64_t first, int64_t second, reader_row_fn *on_row,
                          void *context)
{
    TRY(reader_begin(reader));
    sqlite3_stmt *statement = NULL;
    struct error *error = NULL;
    if (sqlite3_prepare_v2(reader->db, sql, -1, &statement, NULL) == SQLITE_OK) {
        const int64_t parameters[] = {first, second};
        for (int i = 0; i < MIN(sqlite3_bind_parameter_count(statement), 2); i++)
            sqlite3_bind_int64(statement, i + 1, parameters[i]);
        error = each_row(reader, statement, on_row, context);
    } else {
        error = database_error(reader);
    }
    sqlite3_finalize(statement);
    reader_end(reader);
    return error;
}

static int count_down(void *context)
{
    int64_t *budget = context;
    return --*budget < 0;
}

struct error *reader_each_in_view(struct reader *reader, const char *sql, int64_t max_rows, reader_row_fn *on_row,
                                  void *context)
{
    enum {
        STEPS_PER_ROW = 10000
    };
    TRY(reader_begin(reader));
    int64_t budget = max_rows + 1;
    sqlite3_progress_handler(reader->db, STEPS_PER_ROW, count_down, &budget);
    struct error *error = reader_each(reader, sql, 0, 0, on_row, context);
    sqlite3_progress_handler(reader->db, 0, NULL, NULL);
    reader_end(reader);
    return error;
}

static struct error *take_integer(sqlite3_stmt *row, void *context)
{
    int64_t *value = context;
    if (*value == UNKNOWN)
        *value = row_integer(row, 0);
    return NULL;
}

struct error *reader_integer(struct reader *reader, const char *sql, int64_t *out)
{
    int64_t value = UNKNOWN;
    TRY(reader_each(reader, sql, 0, 0, take_integer, &value));
    if (value != UNKNOWN)
        *out = value;
    return NULL;
}

bool reader_has_table(struct reader *reader, const char *name)
{
    CLEANUP(error_free) struct error *error = reader_begin(reader);
    if (error)
        return false;
    bool exists = !sqlite3_table_column_metadata(reader->db, "main", name, NULL, NULL, NULL, NULL, NULL, NULL);
    reader_end(reader);
    return exists;
}

/* Presents a file of an earlier format as the current one. The file is not changed: each step defines TEMP views that
 * hide the tables it replaces. No earlier format exists. */
static struct error *migrate(const struct reader *reader, int64_t format)
{
    return format == STORE_FORMAT ? NULL : reader_damaged(reader, "its format number is not valid");
}

static struct error *check_format(struct reader *reader)
{
    int64_t application = 0;
    int64_t format = 0;
    TRY(reader_integer(reader, "PRAGMA application_id", &application));
    TRY(reader_integer(reader, "PRAGMA user_version", &format));
    if (application != STORE_APPLICATION_ID)
        return not_a_recording(reader);
    if (format > STORE_FORMAT)
        return error_hint(error_new(STATUS_NOT_RECORDING,
                                    "%s is from a newer version of Sonde: its format is %" PRId64 ", and this reads %d",
                                    reader->path, format, STORE_FORMAT),
                          "Upgrade Sonde to read it.");
    TRY(migrate(reader, format));

    /* A view in the place of a table could run for ever. */
    static const char *const tables[] = {"run",        "provenance", "process",  "thread",         "phase",   "notice",
                                         "module",     "file",       "function", "location",       "frame",   "stack",
                                         "checkpoint", "reading",    "change",   "keyframe_state", "keyframe"};
    if (sqlite3_exec(reader->db, "SELECT 1 FROM sqlite_schema LIMIT 0", NULL, NULL, NULL) != SQLITE_OK)
        return database_error(reader);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (!reader_has_table(reader, tables[i]))
            return reader_damaged(reader, "a table is missing");
    return NULL;
}

struct error *reader_open(const char *path, struct reader **out)
{
    CLEANUP(reader_close) struct reader *reader = xcalloc(1, sizeof *reader);
    CLEANUP(free) char *resolved = realpath(path, NULL); /* the log lies beside the target of a link */
    reader->path = xstrdup(path);
    reader->log_path = xformat("%s-wal", resolved ? resolved : path);
    reader->index_path = xformat("%s-shm", resolved ? resolved : path);
    TRY(reader_begin(reader));
    TRY(check_format(reader));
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

static bool is_reading_pragma(const char *name, const char *argument)
{
    static const char *const about_tables[] = {"table_info", "table_xinfo",     "table_list", "index_list",
                                               "index_info", "integrity_check", "quick_check"};
    static const char *const about_file[] = {"user_version", "application_id", "page_count", "page_size"};
    for (size_t i = 0; i < COUNT_OF(about_tables); i++)
        if (sqlite3_stricmp(name, about_tables[i]) == 0)
            return true;
    for (size_t i = 0; i < COUNT_OF(about_file); i++)
        if (sqlite3_stricmp(name, about_file[i]) == 0)
            return !argument;
    return false;
}

static int authorize(void *context, int action, const char *first, const char *second, const char *database,
                     const char *view)
{
    (void)database;
    (void)view;
    struct reader *reader = context;
    bool allowed = action == SQLITE_SELECT || action == SQLITE_READ || action == SQLITE_RECURSIVE ||
                   (action == SQLITE_FUNCTION && sqlite3_stricmp(second, "load_extension") != 0) ||
                   (action == SQLITE_PRAGMA && is_reading_pragma(first, second)) ||
                   /* asked, though nothing is written, on the first use of a function such as json_each() */
                   (action == SQLITE_UPDATE && strcmp(first, "sqlite_master") == 0);
    reader->refused |= !allowed;
    return allowed ? SQLITE_OK : SQLITE_DENY;
}

static struct error *read_only(void)
{
    return error_hint(error_new(STATUS_FAILED, "a query is read-only, and this statement is not"), "Use SELECT.");
}

static struct error *query_error(const struct reader *reader)
{
    const char *message = sqlite3_errmsg(reader->db);
    if (reader->refused || strncmp(message, "cannot modify", strlen("cannot modify")) == 0)
        return read_only();
    if (sqlite3_errcode(reader->db) != SQLITE_ERROR && sqlite3_errcode(reader->db) != SQLITE_TOOBIG)
        return database_error(reader);
    return error_hint(error_new(STATUS_FAILED, "the query failed: %s", message),
                      "List the views and their columns with: sonde query --views");
}

static struct error *run_query(struct reader *reader, const char *sql, reader_row_fn *on_start, reader_row_fn *on_row,
                               void *context)
{
    CLEANUP(sqlite3_finalize) sqlite3_stmt *statement = NULL;
    CLEANUP(sqlite3_finalize) sqlite3_stmt *second = NULL;
    const char *rest = NULL;
    if (sqlite3_prepare_v2(reader->db, sql, -1, &statement, &rest) != SQLITE_OK)
        return query_error(reader);
    if (!statement)
        return error_new(STATUS_USAGE, "the query is empty");
    if (!sqlite3_stmt_readonly(statement))
        return read_only();
    if (sqlite3_prepare_v2(reader->db, rest, -1, &second, NULL) != SQLITE_OK || second)
        return reader->refused ? read_only() : error_new(STATUS_USAGE, "give one SQL statement at a time");

    TRY(on_start(statement, context));
    int result;
    while ((result = sqlite3_step(statement)) == SQLITE_ROW)
        TRY(on_row(statement, context));
    return result == SQLITE_DONE ? NULL : query_error(reader);
}

struct error *reader_query(struct reader *reader, const char *sql, reader_row_fn *on_start, reader_row_fn *on_row,
                           void *context)
{
    TRY(reader_begin(reader));
    reader->refused = false;
    sqlite3_set_authorizer(reader->db, authorize, reader);
    struct error *error = run_query(reader, sql, on_start, on_row, context);
    sqlite3_set_authorizer(reader->db, NULL, NULL);
    reader_end(reader);
    return error;
}
