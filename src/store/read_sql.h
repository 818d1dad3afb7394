/* Runs an SQL statement that a user typed, for `sonde query`. */
#pragma once

#include "store/reader.h"

/* One cell of a result. Its text and bytes are valid until the next row. */
struct sql_value {
    enum {
        SQL_TEXT,
        SQL_INTEGER,
        SQL_REAL,
        SQL_BLOB
    } type;
    union {
        const char *text; /* NULL for SQL's NULL */
        int64_t integer;
        double real;
        const void *bytes;
    };
    size_t size; /* of a blob */
};

struct sql_visitor {
    /* Called once, before the first row. */
    struct error *(*columns)(const char *const *names, size_t count, void *context);
    struct error *(*row)(const struct sql_value *values, size_t count, void *context);
};

/* Refuses anything but a single statement that only reads this recording. */
struct error *read_sql(struct reader *reader, const char *sql, const struct sql_visitor *visitor, void *context);

/* A statement that lists the documented views with their columns. */
extern const char sql_list_views[];
