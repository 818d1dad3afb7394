#include "text/table.h"

#include <inttypes.h>
#include <math.h>

#include "base/escape.h"

void output_json_begin(struct json *json, FILE *stream)
{
    *json = (struct json){.out = stream, .pretty = true};
    json_begin_object(json, NULL);
    json_int(json, "version", JSON_VERSION);
}

void table_deinit(struct table *table)
{
    vec_deinit(&table->columns);
    vec_deinit(&table->cells);
    interner_deinit(&table->strings);
}

static const char *keep(struct table *table, const char *text)
{
    return text ? intern_text(&table->strings, text) : NULL;
}

void table_column(struct table *table, struct column column)
{
    column.key = keep(table, column.key);
    column.title = keep(table, column.title);
    VEC_PUSH(&table->columns, column);
}

void table_int(struct table *table, int64_t value)
{
    VEC_PUSH(&table->cells, (struct cell){CELL_IS_INT, .integer = value});
}

void table_real(struct table *table, double value)
{
    VEC_PUSH(&table->cells, (struct cell){isfinite(value) ? CELL_IS_REAL : CELL_IS_NULL, .real = value});
}

void table_bool(struct table *table, bool value)
{
    VEC_PUSH(&table->cells, (struct cell){CELL_IS_BOOL, .integer = value});
}

void table_text(struct table *table, const char *text)
{
    VEC_PUSH(&table->cells, (struct cell){text ? CELL_IS_TEXT : CELL_IS_NULL, .text = keep(table, text)});
}

void table_textf(struct table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(free) char *text = xvformat(format, arguments);
    va_end(arguments);
    table_text(table, text);
}

void table_null(struct table *table)
{
    table_text(table, NULL);
}

void table_style(struct table *table, enum style style)
{
    VEC_LAST(&table->cells).style = style;
}

void table_show_as(struct table *table, const char *text)
{
    VEC_LAST(&table->cells).shown = keep(table, text);
}

size_t table_row_count(const struct table *table)
{
    return table->columns.count ? table->cells.count / table->columns.count : 0;
}

/* Percentages keep four decimals: more would be noise. */
static double real_for_machines(const struct column *column, const struct cell *cell)
{
    return column->type == CELL_PERCENT ? round(cell->real * 1e4) / 1e4 : cell->real;
}

static void write_json_cell(struct json *json, const struct column *column, const struct cell *cell)
{
    switch (cell->kind) {
    case CELL_IS_NULL:
        json_null(json, column->key);
        break;
    case CELL_IS_INT:
        json_int(json, column->key, cell->integer);
        break;
    case CELL_IS_REAL:
        json_double(json, column->key, real_for_machines(column, cell));
        break;
    case CELL_IS_BOOL:
        json_bool(json, column->key, cell->integer);
        break;
    case CELL_IS_TEXT:
        json_string(json, column->key, cell->text);
        break;
    }
}

void table_write_json(const struct table *table, struct json *json, const char *key)
{
    json_begin_array(json, key);
    for (size_t row = 0; row < table_row_count(table); row++) {
        const struct cell *cells = &table->cells.items[row * table->columns.count];
        json_begin_object(json, NULL);
        for (size_t i = 0; i < table->columns.count; i++)
            if (table->columns.items[i].key)
                write_json_cell(json, &table->columns.items[i], &cells[i]);
        json_end_object(json);
    }
    json_end_array(json);
}

static void append_csv_cell(struct buffer *line, const struct column *column, const struct cell *cell)
{
    if (cell->kind == CELL_IS_INT)
        buffer_printf(line, "%" PRId64, cell->integer);
    else if (cell->kind == CELL_IS_REAL)
        buffer_printf(line, "%.15g", real_for_machines(column, cell));
    else if (cell->kind == CELL_IS_BOOL)
        buffer_puts(line, cell->integer ? "true" : "false");
    else if (cell->kind == CELL_IS_TEXT)
        escape_csv(line, cell->text);
}

/* Prints a row of cells, or the header if `cells` is NULL. */
static void print_csv_line(const struct table *table, const struct cell *cells, FILE *stream)
{
    CLEANUP(buffer_deinit) struct buffer line = {0};
    const char *separator = "";
    for (size_t i = 0; i < table->columns.count; i++) {
        const struct column *column = &table->columns.items[i];
        if (!column->key)
            continue;
        buffer_puts(&line, separator);
        separator = ",";
        if (cells)
            append_csv_cell(&line, column, &cells[i]);
        else
            escape_csv(&line, column->key);
    }
    if (table->standing)
        buffer_printf(&line, ",%s", cells ? table->standing : "standing");
    /* Readers skip an empty line, where they should see one empty field. */
    fprintf(stream, "%s\n", line.length ? line.data : "\"\"");
}

void table_print(const struct table *table, enum output_format format, FILE *stream)
{
    if (format == OUTPUT_JSON) {
        struct json json;
        output_json_begin(&json, stream);
        table_write_json(table, &json, "rows");
        json_end_object(&json);
    } else if (format == OUTPUT_CSV) {
        print_csv_line(table, NULL, stream);
        for (size_t row = 0; row < table_row_count(table); row++)
            print_csv_line(table, &table->cells.items[row * table->columns.count], stream);
    } else {
        table_print_aligned(table, stream);
    }
}
