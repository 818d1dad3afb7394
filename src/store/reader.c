#include "store/reader_private.h"

#include <inttypes.h>

#include "store/counters.h"

static struct error *each_row(struct reader *reader, sqlite3_stmt *statement, reader_row_fn *on_row, void *context)
{
    int result;
    while ((result = sqlite3_step(statement)) == SQLITE_ROW)
        TRY(on_row(statement, context));
    return result == SQLITE_DONE ? NULL : reader_database_error(reader);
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
        error = reader_database_error(reader);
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

struct error *reader_check_format(struct reader *reader)
{
    int64_t application = 0;
    int64_t format = 0;
    TRY(reader_integer(reader, "PRAGMA application_id", &application));
    TRY(reader_integer(reader, "PRAGMA user_version", &format));
    if (application != STORE_APPLICATION_ID)
        return reader_not_a_recording(reader);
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
        return reader_database_error(reader);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (!reader_has_table(reader, tables[i]))
            return reader_damaged(reader, "a table is missing");
    return NULL;
}
