/*
 * Tables of typed cells, shown aligned for people, or as JSON or CSV with raw numbers and whole names.
 *
 *     CLEANUP(table_deinit) struct table table = {0};
 *     table_column(&table, (struct column){"self", "Self", CELL_BYTES});
 *     table_column(&table, (struct column){"name", "Function", CELL_TEXT, .shorten = SHORTEN_MIDDLE});
 *     table_int(&table, 4096);      // cells fill the rows from left to right
 *     table_text(&table, "main");
 *     table_print(&table, format, stdout);
 */
#pragma once

#include "base/error.h"
#include "base/intern.h"
#include "base/json.h"
#include "base/utf8.h"
#include "text/style.h"

/* This is the `version` of every JSON document. It changes only if a field goes or changes its meaning. */
#define JSON_VERSION 1

enum output_format {
    OUTPUT_TEXT,
    OUTPUT_JSON,
    OUTPUT_CSV,
};

/* Starts a JSON document: an object with its `version`. End it with json_end_object(). */
void output_json_begin(struct json *json, FILE *stream);

/* This says how a column's numbers are shown to people. Any column can hold any kind of cell. */
enum cell_type {
    CELL_TEXT,
    CELL_NUMBER, /* as it is: ids, line numbers */
    CELL_COUNT,
    CELL_BYTES,
    CELL_DURATION, /* nanoseconds */
    CELL_PERCENT,  /* a real, from 0 to 100 */
    CELL_BAR,      /* the same, drawn as a bar; left out of a narrow terminal */
};

struct column {
    const char *key;   /* for JSON and CSV; NULL leaves it out of them */
    const char *title; /* for people; NULL leaves it out for them */
    enum cell_type type;
    enum shorten shorten;
    enum style style;
    bool is_signed;  /* people see a plus on what is above zero */
    bool keep_whole; /* never shortened */
    /* Its cells are names of functions, which are shortened so that they can still be told apart. What table_show_as()
     * puts around such a name stays whole. */
    bool has_names;
    bool optional; /* left out when the terminal is too narrow */
};

enum cell_kind {
    CELL_IS_NULL,
    CELL_IS_INT,
    CELL_IS_REAL,
    CELL_IS_BOOL,
    CELL_IS_TEXT,
};

struct cell {
    enum cell_kind kind;
    enum style style;
    const char *shown; /* NULL, or what people see instead */
    union {
        int64_t integer;
        double real;
        const char *text;
    };
};

/* A table that is all zeros is empty. It copies every string that it is given. */
struct table {
    size_t indent;        /* spaces before each line for people */
    bool headerless;      /* no titles for people */
    const char *standing; /* if set, CSV ends each row with this in a column of that name; it is not copied */

    VEC(struct column) columns;
    VEC(struct cell) cells;
    struct interner strings;
};

void table_deinit(struct table *table);
DEFINE_DEINIT(table_deinit, struct table)

/* Add all columns before the first cell. */
void table_column(struct table *table, struct column column);

void table_int(struct table *table, int64_t value);
void table_real(struct table *table, double value);
void table_bool(struct table *table, bool value);
/* NULL gives a null cell. */
void table_text(struct table *table, const char *text);
void table_textf(struct table *table, const char *format, ...) PRINTF_LIKE(2);
void table_null(struct table *table);

/* These two change how people see the cell that was added last. */
void table_style(struct table *table, enum style style);
void table_show_as(struct table *table, const char *text);

size_t table_row_count(const struct table *table);

/* As JSON it is `{"version": 1, "rows": [...]}`. */
void table_print(const struct table *table, enum output_format format, FILE *stream);

/* Writes the rows as an array of objects, inside a larger document. */
void table_write_json(const struct table *table, struct json *json, const char *key);

/* Prints the table for people, fitted to the terminal if there is one. This is what table_print() does for
 * OUTPUT_TEXT. */
void table_print_aligned(const struct table *table, FILE *stream);
