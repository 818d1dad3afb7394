/* Hands SQLite many rows as one value, because starting a statement costs more than inserting a row.
 *
 * Values are appended to a buffer, row after row. Bound as a blob, the buffer is the argument of the table-valued
 * function unpack(), whose columns are c0 to c7:
 *
 *     INSERT INTO file SELECT c0, c1 FROM unpack(?)
 *
 * A column past the end of a row is NULL. The encoding never reaches a file. */
#pragma once

#include <sqlite3.h>

#include "base/buffer.h"

enum {
    PACKED_MAX_COLUMNS = 8
};

struct packed_value {
    uint8_t type; /* SQLITE_INTEGER, SQLITE_FLOAT, SQLITE_TEXT or SQLITE_NULL */
    union __attribute__((packed)) {
        int64_t integer; /* for text, the number of its bytes, which follow the row's last value */
        double real;
    };
} __attribute__((packed));

#define PACKED_NULL ((struct packed_value){.type = SQLITE_NULL})
#define PACKED_INT(value) ((struct packed_value){.type = SQLITE_INTEGER, .integer = (int64_t)(value)})
#define PACKED_REAL(value) ((struct packed_value){.type = SQLITE_FLOAT, .real = (value)})
#define PACKED_TEXT(size) ((struct packed_value){.type = SQLITE_TEXT, .integer = (int64_t)(size)})

/* Appends a row. If one of its values is PACKED_TEXT, the caller appends that many bytes of UTF-8 next. */
void pack_row(struct buffer *rows, const struct packed_value *values, size_t count);

#define PACK_ROW(rows, ...)                                    \
    pack_row(rows, (const struct packed_value[]){__VA_ARGS__}, \
             sizeof((const struct packed_value[]){__VA_ARGS__}) / sizeof(struct packed_value))

/* Defines unpack() on a connection, and returns SQLite's result code. The schema of a file cannot call it. */
int packed_rows_register(sqlite3 *database);
