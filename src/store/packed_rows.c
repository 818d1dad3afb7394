/* A packed row is one byte with the number of its values, the values, and then the bytes of its text. */
#include "store/packed_rows.h"

void pack_row(struct buffer *rows, const struct packed_value *values, size_t count)
{
    char *row = buffer_extend(rows, 1 + count * sizeof *values);
    row[0] = (char)count;
    memcpy(row + 1, values, count * sizeof *values);
}

struct unpacking {
    sqlite3_vtab_cursor base;
    const uint8_t *row, *end;
};

static int connect_table(sqlite3 *database, void *unused, int count, const char *const *arguments, sqlite3_vtab **out,
                         char **message)
{
    (void)unused, (void)count, (void)arguments, (void)message;
    int result = sqlite3_declare_vtab(database, "CREATE TABLE x (c0, c1, c2, c3, c4, c5, c6, c7, packed HIDDEN)");
    if (result != SQLITE_OK)
        return result;
    *out = xcalloc(1, sizeof **out);
    return sqlite3_vtab_config(database, SQLITE_VTAB_DIRECTONLY);
}

static int disconnect_table(sqlite3_vtab *table)
{
    free(table);
    return SQLITE_OK;
}

/* The only possible plan takes the function's argument and reads every row. */
static int plan_scan(sqlite3_vtab *table, sqlite3_index_info *plan)
{
    (void)table;
    for (int i = 0; i < plan->nConstraint; i++) {
        if (plan->aConstraint[i].iColumn == PACKED_MAX_COLUMNS && plan->aConstraint[i].usable) {
            plan->aConstraintUsage[i] = (struct sqlite3_index_constraint_usage){.argvIndex = 1, .omit = 1};
            plan->estimatedCost = 1;
            return SQLITE_OK;
        }
    }
    return SQLITE_CONSTRAINT;
}

static int open_scan(sqlite3_vtab *table, sqlite3_vtab_cursor **out)
{
    (void)table;
    *out = xcalloc(1, sizeof(struct unpacking));
    return SQLITE_OK;
}

static int close_scan(sqlite3_vtab_cursor *cursor)
{
    free(cursor);
    return SQLITE_OK;
}

/* The argument is a bound parameter, whose bytes stay where they are until the statement has run. */
static int start_scan(sqlite3_vtab_cursor *cursor, int plan, const char *plan_text, int count,
                      sqlite3_value **arguments)
{
    (void)plan, (void)plan_text, (void)count;
    struct unpacking *scan = (struct unpacking *)cursor;
    scan->row = sqlite3_value_blob(arguments[0]);
    scan->end = scan->row ? scan->row + sqlite3_value_bytes(arguments[0]) : NULL;
    return SQLITE_OK;
}

static const struct packed_value *values_of(const uint8_t *row)
{
    return (const struct packed_value *)(row + 1);
}

static int next_row(sqlite3_vtab_cursor *cursor)
{
    struct unpacking *scan = (struct unpacking *)cursor;
    const struct packed_value *value = values_of(scan->row), *end = value + scan->row[0];
    for (scan->row = (const uint8_t *)end; value < end; value++)
        scan->row += value->type == SQLITE_TEXT ? value->integer : 0;
    return SQLITE_OK;
}

static int is_at_end(sqlite3_vtab_cursor *cursor)
{
    const struct unpacking *scan = (const struct unpacking *)cursor;
    return scan->row == scan->end;
}

static int read_column(sqlite3_vtab_cursor *cursor, sqlite3_context *result, int column)
{
    const uint8_t *row = ((const struct unpacking *)cursor)->row;
    const struct packed_value *values = values_of(row);
    int type = column < row[0] ? values[column].type : SQLITE_NULL;
    if (type == SQLITE_INTEGER)
        sqlite3_result_int64(result, values[column].integer);
    else if (type == SQLITE_FLOAT)
        sqlite3_result_double(result, values[column].real);
    else if (type == SQLITE_TEXT)
        sqlite3_result_text(result, (const char *)(values + row[0]), (int)values[column].integer, SQLITE_STATIC);
    return SQLITE_OK;
}

static int read_rowid(sqlite3_vtab_cursor *cursor, sqlite3_int64 *out)
{
    const struct unpacking *scan = (const struct unpacking *)cursor;
    *out = scan->row - scan->end;
    return SQLITE_OK;
}

int packed_rows_register(sqlite3 *database)
{
    static const sqlite3_module module = {.xConnect = connect_table,
                                          .xBestIndex = plan_scan,
                                          .xDisconnect = disconnect_table,
                                          .xOpen = open_scan,
                                          .xClose = close_scan,
                                          .xFilter = start_scan,
                                          .xNext = next_row,
                                          .xEof = is_at_end,
                                          .xColumn = read_column,
                                          .xRowid = read_rowid};
    return sqlite3_create_module(database, "unpack", &module, NULL);
}
