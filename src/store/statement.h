/* Runs SQL on a recording that is being written. Only the files of the store use this. */
#pragma once

#include <sqlite3.h>

#include "store/writer.h"

struct store_value {
    int type; /* SQLITE_NULL, SQLITE_INTEGER, SQLITE_FLOAT, SQLITE_TEXT or SQLITE_BLOB */
    int64_t integer;
    double real;
    const void *bytes; /* a null pointer is NULL */
    size_t size;
};

#define SQL_NULL ((struct store_value){.type = SQLITE_NULL})
#define SQL_INT(value) ((struct store_value){.type = SQLITE_INTEGER, .integer = (int64_t)(value)})
#define SQL_INT_IF(known, value) ((known) ? SQL_INT(value) : SQL_NULL)
#define SQL_KNOWN(value) SQL_INT_IF((value) != UNKNOWN, value)
#define SQL_NONZERO(value) SQL_INT_IF(value, value)
#define SQL_REAL(value) ((struct store_value){.type = SQLITE_FLOAT, .real = (value)})
#define SQL_TEXT(text) ((struct store_value){.type = SQLITE_TEXT, .bytes = (text)})
#define SQL_BLOB(data, length) ((struct store_value){.type = SQLITE_BLOB, .bytes = (data), .size = (length)})

/* Runs one statement, and returns the first column of its first row, or 0. `sql` must be a string literal: the prepared
 * statement is cached by its address.
 *
 *     STORE_EXEC(writer, "UPDATE phase SET name = ? WHERE id = ?", SQL_TEXT(name), SQL_INT(id)); */
#define STORE_EXEC(writer, sql, ...)                                   \
    store_exec(writer, sql, (const struct store_value[]){__VA_ARGS__}, \
               sizeof((const struct store_value[]){__VA_ARGS__}) / sizeof(struct store_value))

int64_t store_exec(struct store_writer *writer, const char *sql, const struct store_value *values, size_t count);

/* Calls back for each row of a query, whose `sql` is a literal too. */
void store_each(struct store_writer *writer, const char *sql, void (*take)(sqlite3_stmt *row, void *context),
                void *context);

/* "" for NULL. */
static inline const char *store_column_text(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text : "";
}

/* For what these cannot do. Pass each result to store_check(), which returns whether all is still well. */
sqlite3 *store_database(struct store_writer *writer);
bool store_check(struct store_writer *writer, int result);
