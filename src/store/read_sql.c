#include "store/read_sql.h"

#include "base/alloc.h"
#include "store/reader_private.h"

DEFINE_CLEANUP(sqlite3_finalize, sqlite3_stmt *)

const char sql_list_views[] = "SELECT v.name AS view, group_concat(c.name, ', ') AS columns"
                              " FROM sqlite_schema v, pragma_table_info(v.name) c WHERE v.type = 'view' GROUP BY 1";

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

static struct error *statement_error(const struct reader *reader)
{
    const char *message = sqlite3_errmsg(reader->db);
    if (reader->refused || strncmp(message, "cannot modify", strlen("cannot modify")) == 0)
        return read_only();
    if (sqlite3_errcode(reader->db) != SQLITE_ERROR && sqlite3_errcode(reader->db) != SQLITE_TOOBIG)
        return reader_database_error(reader);
    return error_hint(error_new(STATUS_FAILED, "the query failed: %s", message),
                      "List the views and their columns with: sonde query --views");
}

static struct sql_value value_of(sqlite3_stmt *row, int column)
{
    switch (sqlite3_column_type(row, column)) {
    case SQLITE_INTEGER:
        return (struct sql_value){SQL_INTEGER, .integer = sqlite3_column_int64(row, column)};
    case SQLITE_FLOAT:
        return (struct sql_value){SQL_REAL, .real = sqlite3_column_double(row, column)};
    case SQLITE_BLOB: {
        const void *bytes = sqlite3_column_blob(row, column);
        return (struct sql_value){SQL_BLOB, .bytes = bytes, .size = (size_t)sqlite3_column_bytes(row, column)};
    }
    default:
        return (struct sql_value){SQL_TEXT, .text = (const char *)sqlite3_column_text(row, column)};
    }
}

static struct error *visit_rows(const struct reader *reader, sqlite3_stmt *statement, const struct sql_visitor *visitor,
                                void *context)
{
    size_t count = (size_t)sqlite3_column_count(statement);
    CLEANUP(free) const char **names = xcalloc(count + 1, sizeof *names);
    for (size_t i = 0; i < count; i++) {
        const char *name = sqlite3_column_name(statement, (int)i);
        names[i] = name ? name : "";
    }
    TRY(visitor->columns(names, count, context));

    CLEANUP(free) struct sql_value *values = xcalloc(count + 1, sizeof *values);
    int result;
    while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
        for (size_t i = 0; i < count; i++)
            values[i] = value_of(statement, (int)i);
        TRY(visitor->row(values, count, context));
    }
    return result == SQLITE_DONE ? NULL : statement_error(reader);
}

static struct error *run_query(struct reader *reader, const char *sql, const struct sql_visitor *visitor, void *context)
{
    CLEANUP(sqlite3_finalize) sqlite3_stmt *statement = NULL;
    CLEANUP(sqlite3_finalize) sqlite3_stmt *second = NULL;
    const char *rest = NULL;
    if (sqlite3_prepare_v2(reader->db, sql, -1, &statement, &rest) != SQLITE_OK)
        return statement_error(reader);
    if (!statement)
        return error_new(STATUS_USAGE, "the query is empty");
    if (!sqlite3_stmt_readonly(statement))
        return read_only();
    if (sqlite3_prepare_v2(reader->db, rest, -1, &second, NULL) != SQLITE_OK || second)
        return reader->refused ? read_only() : error_new(STATUS_USAGE, "give one SQL statement at a time");
    return visit_rows(reader, statement, visitor, context);
}

struct error *read_sql(struct reader *reader, const char *sql, const struct sql_visitor *visitor, void *context)
{
    TRY(reader_begin(reader));
    reader->refused = false;
    sqlite3_set_authorizer(reader->db, authorize, reader);
    struct error *error = run_query(reader, sql, visitor, context);
    sqlite3_set_authorizer(reader->db, NULL, NULL);
    reader_end(reader);
    return error;
}
