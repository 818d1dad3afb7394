/* sonde query: one read-only SQL statement over a recording's views. */
#include "cli/command.h"
#include "cli/output_options.h"
#include "cli/reading.h"
#include "store/read_sql.h"

/* Names are made unique, since they become the keys of JSON objects. */
static struct error *add_columns(const char *const *names, size_t count, void *context)
{
    struct table *table = context;
    CLEANUP(interner_deinit) struct interner taken = {0};
    for (size_t i = 0; i < count; i++) {
        CLEANUP(free) char *name = xstrdup(names[i]);
        for (unsigned copy = 2, id; interner_find(&taken, name, &id); copy++) {
            free(name);
            name = xformat("%s:%u", names[i], copy);
        }
        intern(&taken, name);
        const char *kept = intern_text(&table->strings, name);
        table_column(table, (struct column){kept, kept, CELL_TEXT, .keep_whole = true});
    }
    return NULL;
}

static void add_blob(struct table *table, const unsigned char *bytes, size_t size)
{
    CLEANUP(buffer_deinit) struct buffer hex = {0};
    for (size_t i = 0; i < size; i++)
        buffer_printf(&hex, "%02x", bytes[i]);
    table_text(table, buffer_text(&hex));
}

static struct error *add_row(const struct sql_value *values, size_t count, void *context)
{
    enum {
        MAX_CELLS = 50 * 1000 * 1000
    };
    struct table *table = context;
    if (table->cells.count > MAX_CELLS)
        return error_hint(error_new(STATUS_FAILED, "the result has more than 50 million values"), "Add a LIMIT.");
    for (size_t i = 0; i < count; i++) {
        const struct sql_value *value = &values[i];
        if (value->type == SQL_INTEGER || value->type == SQL_REAL)
            table->columns.items[i].type = CELL_NUMBER;
        if (value->type == SQL_INTEGER)
            table_int(table, value->integer);
        else if (value->type == SQL_REAL)
            table_real(table, value->real);
        else if (value->type == SQL_BLOB)
            add_blob(table, value->bytes, value->size);
        else
            table_text(table, value->text);
    }
    return NULL;
}

static struct error *run(struct invocation *invocation)
{
    enum output_format format;
    TRY(output_format_of(invocation, &format));
    int files = invocation->operand_count - !option_given(invocation, "views");
    const char *sql =
        option_given(invocation, "views") ? sql_list_views : invocation_operand(invocation, MAX(files, 0));
    if (files > 1 || !sql || (!files && access(sql, F_OK) == 0))
        return error_hint(error_new(STATUS_USAGE, "give either an SQL statement or --views"),
                          "For example: sonde query FILE 'SELECT * FROM processes'");

    CLEANUP(recording_close) struct recording *recording = NULL;
    CLEANUP(free) char *path = files ? xstrdup(invocation_operand(invocation, 0)) : NULL;
    if (!path)
        TRY(recordings_newest(&path));
    TRY(recording_open_outline(path, &recording));
    CLEANUP(table_deinit) struct table table = {0};
    TRY(read_sql(recording->reader, sql, &(struct sql_visitor){add_columns, add_row}, &table));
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
