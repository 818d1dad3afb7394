/* Steps through the rows of one SELECT. Only the files of store/ use this; the other folders call the typed functions
 * in the read_*.h headers, which are built on it:
 *
 *     CLEANUP(query_end) struct query query = query_begin(reader, "SELECT path FROM file WHERE id >= ?1", first, 0);
 *     while (query_next(&query))
 *         TRY(visit(query_text(&query, 0), context));
 *     return query_error(&query);
 */
#pragma once

#include <sqlite3.h>

#include "store/reader.h"

struct query {
    struct reader *reader; /* NULL if no snapshot could be taken */
    sqlite3_stmt *statement;
    struct error *error;
    int64_t work_left; /* in steps of SQLite's: see query_limit_work() */
    bool is_limited;
};

/* Takes a snapshot of the file and prepares `sql`, with ?1 and ?2 bound if it has them. If that fails, the query has
 * no rows and query_error() gives the cause. */
struct query query_begin(struct reader *reader, const char *sql, int64_t first, int64_t second);
void query_end(struct query *query);
DEFINE_DEINIT(query_end, struct query)

/* Stops the query, and calls the file damaged, once it has done far more work than reading this many bytes of rows can
 * take. The query must stay where it is from now on, and no other may be limited before it ends. */
void query_limit_work(struct query *query, int64_t bytes);

/* Counts the bytes of a value that the caller goes through towards that limit. */
struct error *query_count_work(struct query *query, size_t bytes);

/* Moves to the next row. Returns false after the last one, and after a failure. */
bool query_next(struct query *query);

/* Hands over the failure that ended the rows, or NULL if they were all read. */
static inline struct error *query_error(struct query *query)
{
    return TAKE(query->error);
}

/* Reads a column of the current row, with SQL's NULL as 0. */
static inline int64_t query_integer(const struct query *query, int column)
{
    return sqlite3_column_int64(query->statement, column);
}

/* Reads a column of the current row, with SQL's NULL as UNKNOWN. */
static inline int64_t query_nullable(const struct query *query, int column)
{
    return sqlite3_column_type(query->statement, column) == SQLITE_NULL ? UNKNOWN : query_integer(query, column);
}

static inline double query_real(const struct query *query, int column)
{
    return sqlite3_column_double(query->statement, column);
}

/* Gives NULL for SQL's NULL. The text is valid until the next row. */
static inline const char *query_text(const struct query *query, int column)
{
    return (const char *)sqlite3_column_text(query->statement, column);
}

/* The bytes are valid until the next row. */
static inline const void *query_blob(const struct query *query, int column, size_t *size)
{
    const void *bytes = sqlite3_column_blob(query->statement, column);
    *size = (size_t)sqlite3_column_bytes(query->statement, column);
    return bytes;
}

/* Reads the first column of the first row. `*out` is left alone if there is no row, or if the value is NULL. */
struct error *reader_integer(struct reader *reader, const char *sql, int64_t *out);

/* Ids count from 1 without gaps, so the file is damaged unless column 0 holds `expected`. */
struct error *query_expect_id(const struct query *query, size_t expected);

/* Reads an id that refers to another table. The file is damaged unless it is at least `low` and below `count`. */
struct error *query_reference(const struct query *query, int column, uint32_t low, size_t count, uint32_t *out);
