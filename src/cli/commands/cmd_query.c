/* sonde query: one read-only SQL statement over a recording's views. */
#include "cli/command.h"
#include "cli/output_options.h"
#include "cli/reading.h"

static const char list_views[] = "SELECT v.name AS view, group_concat(c.name, ', ') AS columns"
                                 " FROM sqlite_schema v, pragma_table_info(v.name) c WHERE v.type = 'view' GROUP BY 1";

/* Names are made unique, since they become the keys of JSON objects. */
static struct error *add_columns(sqlite3_stmt *statement, void *context)
{
    struct table *table = context;
    CLEANUP(interner_deinit) struct interner taken = {0};
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        const char *given = sqlite3_column_name(statement, i);
        CLEANUP(free) char *name = xstrdup(given ? given : "");
        for (unsigned copy = 2, id; interner_find(&taken, name, &id); copy++) {
            free(name);
            name = xformat("%s:%u", given ? given : "", copy);
        }
        intern(&taken, name);
        const char *kept = intern_text(&table->strings, name);
        table_column(table, (struct column){kept, kept, CELL_TEXT, .keep_whole = true});
    }
    return NULL;
}

static void add_blob(struct table *table, sqlite3_stmt *row, int column)
{
    const unsigned char *bytes = sqlite3_column_blob(row, column);
    CLEANUP(buffer_deinit) struct buffer hex = {0};
    for (int i = 0; i < sqlite3_column_bytes(row, column); i++)
        buffer_printf(&hex, "%02x", bytes[i]);
    table_text(table, buffer_text(&hex));
}

static struct error *add_row(sqlite3_stmt *row, void *context)
{
    enum {
        MAX_CELLS = 50 * 1000 * 1000
    };
    struct table *table = context;
    if (table->cells.count > MAX_CELLS)
        return error_hint(error_new(STATUS_FAILED, "the result has more than 50 million values"), "Add a LIMIT.");
    for (int i = 0; i < sqlite3_column_count(row); i++) {
        int type = sqlite3_column_type(row, i);
        if (type == SQLITE_INTEGER || type == SQLITE_FLOAT)
            table->columns.items[i].type = CELL_NUMBER;
        if (type == SQLITE_INTEGER)
            table_int(table, sqlite3_column_int64(row, i));
        else if (type == SQLITE_FLOAT)
            table_real(table, sqlite3_column_double(row, i));
        else if (type == SQLITE_BLOB)
            add_blob(table, row, i);
        else
            table_text(table, row_text(row, i));
    }
    return NULL;
}

static struct error *run(struct invocation *invocation)
{
    enum output_format format;
    TRY(output_format_of(invocation, &format));
    int files = invocation->operand_count - !option_given(invocation, "views");
    const char *sql = option_given(invocation, "views") ? list_views : invocation_operand(invocation, MAX(files, 0));
    if (files > 1 || !sql || (!files && access(sql, F_OK) == 0))
        return error_hint(error_new(STATUS_USAGE, "give either an SQL statement or --views"),
                          "For example: sonde query FILE 'SELECT * FROM processes'");

    CLEANUP(recording_close) struct recording *recording = NULL;
    CLEANUP(free) char *path = files ? xstrdup(invocation_operand(invocation, 0)) : NULL;
    if (!path)
        TRY(recordings_newest(&path));
    TRY(recording_open_outline(path, &recording));
    CLEANUP(table_deinit) struct table table = {0};
    TRY(reader_query(recording->reader, sql, add_columns, add_row, &table));
    if (recording->state == RECORDING_INTERRUPTED)
        print_warning("the recording is incomplete: the recorder stopped early");
    table_print(&table, format, stdout);
    return NULL;
}

static const struct option_spec specs[] = {
    {"views", 0, OPTION_FLAG, NULL, "List the views and their columns"},
    {0},
};
static const struct option_group options = {"Options", specs};

const struct command command_query = {
    .name = "query",
    .section = SECTION_READ,
    .rank = 90,
    .summary = "Ask a recording anything, in SQL",
    .operands = "[FILE] SQL\n[FILE] --views",
    .description = "Runs one read-only SQLite statement. The views are stable between versions; the tables behind them "
                   "are not. Times are nanoseconds, sizes are bytes, and NULL means not recorded.",
    .examples = {{"sonde query app.sonde 'SELECT function, sum(allocs) FROM totals GROUP BY 1'",
                  "Allocations by function"},
                 {"sonde query app.sonde --csv 'SELECT time, live, rss FROM timeline'", "Memory over time"}},
    .groups = {&options, &output_options},
    .max_operands = 2,
    .completes = COMPLETE_RECORDING,
    .run = run,
};
