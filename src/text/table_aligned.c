/* A table for people: columns measured, fitted to the terminal, and printed. */
#include <inttypes.h>
#include <math.h>

#include "analysis/names/abbreviate.h"
#include "base/escape.h"
#include "base/units.h"
#include "text/table.h"

enum {
    GAP = 2,
    BAR_WIDTH = 10,
    COMFORTABLE_TEXT = 32, /* optional columns go before text is cut below this */
    COMFORTABLE_NAME = 44,
    NARROWEST_TEXT = 12,
    WIDEST_PADDING = 80, /* without a terminal, a longer cell is whole but pushes its row out of line */
};

struct layout {
    const struct table *table;
    size_t *widths; /* by column; 0 for one that is not shown */
    bool shortens, has_names;
    char **names; /* by cell: what is shown of a name that was shortened, or NULL */
    const char *codes[STYLE_BAD + 1];
};

static void append_bar(struct buffer *out, double percent)
{
    static const char *const partial[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    size_t eighths = (size_t)lround(fmin(fabs(percent), 100) * BAR_WIDTH * 8 / 100);
    buffer_repeat(out, "█", eighths / 8);
    buffer_puts(out, partial[eighths % 8]);
}

static void append_number(struct buffer *out, const struct column *column, const struct cell *cell)
{
    bool is_real = cell->kind == CELL_IS_REAL;
    double real = is_real ? cell->real : (double)cell->integer;
    int64_t integer = is_real ? llround(real) : cell->integer;
    if (column->is_signed && real > 0)
        buffer_putc(out, '+');

    if (column->type == CELL_BAR)
        append_bar(out, real);
    else if (column->type == CELL_PERCENT)
        buffer_puts(out, format_percent(real).text);
    else if (column->type == CELL_BYTES)
        buffer_puts(out, format_size(integer).text);
    else if (column->type == CELL_DURATION)
        buffer_puts(out, format_duration(integer).text);
    else if (column->type == CELL_COUNT)
        buffer_puts(out, format_count(integer).text);
    else if (is_real)
        buffer_printf(out, "%.10g", real);
    else
        buffer_printf(out, "%" PRId64, integer);
}

/* Renders a cell, or the column's title if `cell` is NULL. */
static const char *render(struct buffer *out, const struct column *column, const struct cell *cell)
{
    buffer_clear(out);
    if (!cell)
        escape_terminal(out, column->title);
    else if (cell->shown)
        escape_terminal(out, cell->shown);
    else if (cell->kind == CELL_IS_TEXT)
        escape_terminal(out, cell->text);
    else if (cell->kind == CELL_IS_BOOL)
        buffer_puts(out, cell->integer ? "yes" : "no");
    else if (cell->kind != CELL_IS_NULL)
        append_number(out, column, cell);
    return buffer_text(out);
}

static size_t natural_width(const struct table *table, size_t index)
{
    const struct column *column = &table->columns.items[index];
    if (!column->title)
        return 0;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    size_t width = table->headerless ? 0 : utf8_width(render(&text, column, NULL));
    for (size_t at = index; at < table->cells.count; at += table->columns.count) {
        size_t needed = utf8_width(render(&text, column, &table->cells.items[at]));
        width = MAX(width, needed);
    }
    return width;
}

static size_t capped_width(const struct layout *layout, size_t index, size_t cap)
{
    const struct column *column = &layout->table->columns.items[index];
    if (layout->has_names && !column->has_names && layout->shortens)
        cap = MAX(cap * 3 / 5, MIN(cap, NARROWEST_TEXT)); /* the names get the larger part */
    return column->type == CELL_TEXT && !column->keep_whole ? MIN(layout->widths[index], cap) : layout->widths[index];
}

/* Gives the width that a line has if no text is wider than `cap`. */
static size_t line_width(const struct layout *layout, size_t cap)
{
    size_t total = 0;
    for (size_t i = 0; i < layout->table->columns.count; i++)
        if (layout->widths[i])
            total += (total ? GAP : 0) + capped_width(layout, i, cap);
    return layout->table->indent + total;
}

/* An optional column of names gets only the room that the other columns leave. */
static void fit(struct layout *layout, size_t available)
{
    const struct table *table = layout->table;
    const struct column *columns = table->columns.items;
    size_t cap = WIDEST_PADDING, extra = 0, extra_width = 0;
    layout->shortens = available != 0;
    if (available) {
        for (size_t i = 0; i < table->columns.count; i++) {
            if (columns[i].optional && columns[i].has_names) {
                extra = i;
                extra_width = layout->widths[i];
                layout->widths[i] = 0;
            }
        }
        size_t comfortable = layout->has_names ? COMFORTABLE_NAME : COMFORTABLE_TEXT;
        size_t wanted = extra_width ? GAP + MIN(extra_width, COMFORTABLE_TEXT) : 0;
        for (size_t i = table->columns.count; i-- > 0 && line_width(layout, comfortable) + wanted > available;)
            if (columns[i].optional || columns[i].type == CELL_BAR)
                layout->widths[i] = 0;
        for (cap = available; cap > NARROWEST_TEXT && line_width(layout, cap) > available;)
            cap--;
    }
    for (size_t i = 0; i < table->columns.count; i++)
        layout->widths[i] = capped_width(layout, i, cap);
    size_t used = line_width(layout, SIZE_MAX / 4) + GAP;
    if (extra_width && used + MIN(extra_width, NARROWEST_TEXT) <= available)
        layout->widths[extra] = MIN(extra_width, available - used);
}

/* Shortens all the names of a column together. */
static void shorten_names(struct layout *layout, size_t index)
{
    const struct table *table = layout->table;
    size_t count = table_row_count(table);
    CLEANUP(free) struct shown_name *names = xcalloc(count + 1, sizeof *names);
    CLEANUP(buffer_deinit) struct buffer whole = {0};
    for (size_t row = 0; row < count; row++) {
        const struct cell *cell = &table->cells.items[row * table->columns.count + index];
        struct buffer name = {0};
        escape_terminal(&name, cell->kind == CELL_IS_TEXT ? cell->text : "");
        size_t all = utf8_width(render(&whole, &table->columns.items[index], cell)), width = layout->widths[index];
        size_t around = all - MIN(all, utf8_width(buffer_text(&name)));
        names[row] = (struct shown_name){buffer_take(&name), width - MIN(around, width * 2 / 3)};
    }
    abbreviate_names(names, count);
    for (size_t row = 0; row < count; row++) {
        size_t at = row * table->columns.count + index;
        const char *text = render(&whole, &table->columns.items[index], &table->cells.items[at]);
        const char *name = strstr(text, names[row].name);
        if (name)
            layout->names[at] =
                xformat("%.*s%s%s", (int)(name - text), text, names[row].text, name + strlen(names[row].name));
        free((void *)names[row].name);
        free(names[row].text);
    }
}

static enum style style_of(const struct column *column, const struct cell *cell)
{
    if (!cell)
        return STYLE_HEADING;
    if (cell->style != STYLE_PLAIN)
        return cell->style;
    return column->type == CELL_BAR && column->style == STYLE_PLAIN ? STYLE_ACCENT : column->style;
}

/* Prints a row of cells, or the titles if `cells` is NULL. Padding is written only when something follows it. */
static void print_line(const struct layout *layout, const struct cell *cells, FILE *stream)
{
    CLEANUP(buffer_deinit) struct buffer whole = {0};
    CLEANUP(buffer_deinit) struct buffer text = {0};
    size_t owed = layout->table->indent;
    for (size_t i = 0; i < layout->table->columns.count; i++) {
        const struct column *column = &layout->table->columns.items[i];
        const struct cell *cell = cells ? &cells[i] : NULL;
        size_t width = layout->widths[i];
        if (!width)
            continue;
        buffer_clear(&text);
        const char *name = cell ? layout->names[cell - layout->table->cells.items] : NULL;
        utf8_shorten(&text, name ?: render(&whole, column, cell), layout->shortens ? width : SIZE_MAX, column->shorten);

        size_t used = utf8_width(buffer_text(&text)), padding = width > used ? width - used : 0;
        size_t before = column->type == CELL_TEXT || column->type == CELL_BAR ? 0 : padding;
        enum style style = style_of(column, cell);
        owed += before;
        if (text.length) {
            fprintf(stream, "%*s%s%s%s", (int)owed, "", style ? layout->codes[style] : "", text.data,
                    style ? layout->codes[STYLE_PLAIN] : "");
            owed = 0;
        }
        owed += padding - before + GAP;
    }
    fputc('\n', stream);
}

void table_print_aligned(const struct table *table, FILE *stream)
{
    CLEANUP(free) size_t *widths = xcalloc(table->columns.count, sizeof *widths);
    CLEANUP(free) char **names = xcalloc(table->cells.count + 1, sizeof *names);
    struct layout layout = {.table = table, .widths = widths, .names = names};
    VEC_FOREACH (column, &table->columns)
        layout.has_names |= column->has_names;
    for (size_t i = 0; i < COUNT_OF(layout.codes); i++)
        layout.codes[i] = style_code(stream, (enum style)i);
    for (size_t i = 0; i < table->columns.count; i++)
        widths[i] = natural_width(table, i);
    fit(&layout, style_width(stream));
    for (size_t i = 0; i < table->columns.count; i++)
        if (layout.shortens && widths[i] && table->columns.items[i].has_names)
            shorten_names(&layout, i);

    if (!table->headerless)
        print_line(&layout, NULL, stream);
    for (size_t row = 0; row < table_row_count(table); row++)
        print_line(&layout, &table->cells.items[row * table->columns.count], stream);
    for (size_t i = 0; i < table->cells.count; i++)
        free(names[i]);
}
