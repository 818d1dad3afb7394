/* Checks the format of a recording, and makes a file of an earlier format look like one of today's. */
#include "store/reader_private.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/embedded.h"
#include "base/text.h"
#include "store/blank.h"
#include "store/counters.h"
#include "store/query.h"

/* Whether the file has a real table with this column. With a NULL `column`, any table of that name will do. */
static bool has_column(const struct reader *reader, const char *table, const char *column)
{
    return sqlite3_table_column_metadata(reader->db, "main", table, column, NULL, NULL, NULL, NULL, NULL) == SQLITE_OK;
}

/* The script that converts the tables which have changed since this format, or NULL if the format is not known. */
static const struct embedded_file *script_for(int64_t format)
{
    CLEANUP(free) char *name = xformat("format-%" PRId64 ".sql", format);
    return embedded_find(embedded_earlier_formats, name);
}

/* Appends a view that stands in for the table whose columns begin at `first`, if the file lacks any of them. A missing
 * table has no rows, and a missing column has its default value. Returns the first column of the next table. */
static const struct blank_column *append_stand_in(struct buffer *sql, const struct reader *reader,
                                                  const struct blank_column *first)
{
    CLEANUP(buffer_deinit) struct buffer columns = {0};
    const struct blank_column *column = first;
    bool is_whole = true;
    for (; column->table && text_equal(column->table, first->table); column++) {
        bool is_there = has_column(reader, column->table, column->name);
        buffer_printf(&columns, "%s%s \"%s\"", column == first ? "" : ", ", is_there ? "" : column->fallback,
                      column->name);
        is_whole &= is_there;
    }
    if (is_whole)
        return column;
    buffer_printf(sql, "CREATE TEMP VIEW IF NOT EXISTS \"%s\" AS SELECT %s ", first->table, columns.data);
    if (has_column(reader, first->table, NULL))
        buffer_printf(sql, "FROM main.\"%s\";", first->table);
    else
        buffer_puts(sql, "WHERE false;");
    return column;
}

struct error *reader_show_todays_tables(struct reader *reader)
{
    if (reader->shows_todays_tables || !reader->format || reader->format == STORE_FORMAT)
        return NULL;
    if (sqlite3_exec(reader->db, "PRAGMA temp_store = MEMORY", NULL, NULL, NULL) != SQLITE_OK ||
        sqlite3_exec(reader->db, script_for(reader->format)->data, NULL, NULL, NULL) != SQLITE_OK)
        return reader_database_error(reader);
    CLEANUP(buffer_deinit) struct buffer sql = {0};
    for (const struct blank_column *column = blank_columns; column->table;)
        column = append_stand_in(&sql, reader, column);
    if (sqlite3_exec(reader->db, buffer_text(&sql), NULL, NULL, NULL) != SQLITE_OK)
        return reader_database_error(reader);
    reader->shows_todays_tables = true;
    return NULL;
}

/* A table that is missing must not read as empty, and a view in the place of one could run for ever. */
static bool has_every_table(const struct reader *reader)
{
    static const char *const of_format_1[] = {
        "run",          "provenance",   "process",       "thread",           "phase",          "notice",
        "module",       "file",         "function",      "location",         "frame",          "stack",
        "checkpoint",   "reading",      "change",        "keyframe",         "keyframe_state", "leak_scan",
        "leak_group",   "leak_edge",    "leak_block",    "leak_suppression", "ledger_reading", "ledger_source",
        "ledger_field", "site_count",   "trace_process", "trace_site",       "trace_function", "trace_edge",
        "trace_block",  "phase_result", "thread_state"};
    _Static_assert(STORE_FORMAT == 2, "list the tables of each earlier format here");
    bool has_all = true;
    for (size_t i = 0; reader->format == 1 && i < COUNT_OF(of_format_1); i++)
        has_all &= has_column(reader, of_format_1[i], NULL);
    for (const struct blank_column *column = blank_columns; reader->format == STORE_FORMAT && column->table; column++)
        has_all &= has_column(reader, column->table, NULL);
    return has_all;
}

int reader_format(const struct reader *reader)
{
    return (int)reader->format;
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
    if (sqlite3_exec(reader->db, "SELECT 1 FROM sqlite_schema LIMIT 0", NULL, NULL, NULL) != SQLITE_OK)
        return reader_database_error(reader);
    return has_every_table(reader) ? NULL : reader_damaged(reader, "a table is missing");
}
