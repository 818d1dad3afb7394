/* Opens a recording for reading and runs queries on it. The file is untrusted, may still be growing, and is never
 * changed. Every error of the file itself carries the exit status for "not a readable recording". */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "store/unknown.h"

struct reader;

struct error *reader_open(const char *path, struct reader **out);
void reader_close(struct reader *reader);
DEFINE_CLEANUP(reader_close, struct reader *)

/* Queries between the two see one state of the file. They nest. Keep them short: a snapshot holds back a recorder's
 * log. */
struct error *reader_begin(struct reader *reader);
void reader_end(struct reader *reader);

/* Whether the file may have been written to since the last call. True on the first. */
bool reader_changed(struct reader *reader);

/* Whether a recorder, in this process or another, is writing the file now. Outside the recorder's process, call it
 * between snapshots: it closes a descriptor of the file, which drops SQLite's locks on it. */
bool reader_has_writer(const struct reader *reader);

bool reader_has_table(struct reader *reader, const char *name);

typedef struct error *reader_row_fn(sqlite3_stmt *row, void *context);

/* Calls `on_row` for each row of `sql`, with ?1 and ?2 bound if the statement has them. */
struct error *reader_each(struct reader *reader, const char *sql, int64_t first, int64_t second, reader_row_fn *on_row,
                          void *context);

/* The same for a view, which is code that the file supplies: it is stopped once it has done the work of many more than
 * `max_rows` rows. */
struct error *reader_each_in_view(struct reader *reader, const char *sql, int64_t max_rows, reader_row_fn *on_row,
                                  void *context);

/* The first column of the first row; `*out` is left alone if there is none, or if it is NULL. */
struct error *reader_integer(struct reader *reader, const char *sql, int64_t *out);

/* The error for contents that no recorder writes. `what` completes "FILE is damaged: ". */
struct error *reader_damaged(const struct reader *reader, const char *what);

static inline int64_t row_integer(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL ? UNKNOWN : sqlite3_column_int64(row, column);
}

/* NULL for SQL's NULL. Valid until the next row. */
static inline const char *row_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}
