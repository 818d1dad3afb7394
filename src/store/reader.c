#include "store/reader_private.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/embedded.h"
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

/* The script that shows a file of this format as today's tables, or NULL if there is none. */
static const struct embedded_file *script_for(int64_t format)
{
    CLEANUP(free) char *name = xformat("format-%" PRId64 ".sql", format);
    return embedded_find(embedded_earlier_formats, name);
}

struct error *reader_show_todays_tables(struct reader *reader)
{
    if (reader->shows_todays_tables || !reader->format || reader->format == STORE_FORMAT)
        return NULL;
    if (sqlite3_exec(reader->db, "PRAGMA temp_store = MEMORY", NULL, NULL, NULL) != SQLITE_OK ||
        sqlite3_exec(reader->db, script_for(reader->format)->data, NULL, NULL, NULL) != SQLITE_OK)
        return reader_database_error(reader);
    reader->shows_todays_tables = true;
    return NULL;
}

/* A view in the place of a table could run for ever. */
static struct error *check_tables(struct reader *reader)
{
    static const struct {
        const char *name;
        int first_format, last_format; /* 0 sets no bound */
    } tables[] = {
        {"run"},      {"provenance"},     {"process"},     {"thread"},       {"phase"},           {"notice"},
        {"module"},   {"file"},           {"function"},    {"location"},     {"frame"},           {"checkpoint"},
        {"reading"},  {"keyframe_state"}, {"stack", 1, 1}, {"change", 1, 1}, {"keyframe", 1, 1},  {"stack_run", 2},
        {"batch", 2}, {"counts", 2},      {"counter", 2},  {"metric", 2},    {"process_kind", 2},
    };
    if (sqlite3_exec(reader->db, "SELECT 1 FROM sqlite_schema LIMIT 0", NULL, NULL, NULL) != SQLITE_OK)
        return reader_database_error(reader);
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        bool is_due = reader->format >= tables[i].first_format &&
                      (!tables[i].last_format || reader->format <= tables[i].last_format);
        if (is_due && !reader_has_table(reader, tables[i].name))
            return reader_damaged(reader, "a table is missing");
    }
    return NULL;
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
    if (format != STORE_FORMAT && !script_for(format))
        return reader_damaged(reader, "its format number is not valid");
    reader->format = format;
    return check_tables(reader);
}
