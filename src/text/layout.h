/* Lays out styled lines for a terminal. All text is escaped, so it may come from the profiled program. */
#pragma once

#include <stdbool.h>

#include "base/utf8.h"
#include "text/style.h"

struct layout {
    FILE *out;
    size_t width;
    size_t column;  /* of the next character, counting `pending` */
    size_t pending; /* spaces that are written only if text follows */
};

void layout_init(struct layout *layout, FILE *out);

void layout_print(struct layout *layout, enum style style, const char *format, ...) PRINTF_LIKE(3);

/* Prints `text` in at most `width` columns. */
void layout_print_cut(struct layout *layout, enum style style, const char *text, size_t width, enum shorten where);

/* Prints `text` so that it ends at `column`. */
void layout_print_right(struct layout *layout, enum style style, const char *text, size_t column);

/* Prints words, going on to lines that begin at `indent` as the width requires. */
void layout_print_wrapped(struct layout *layout, enum style style, size_t indent, const char *text);

/* Prints a bar that is `width` columns long at 100%. */
void layout_print_bar(struct layout *layout, enum style style, double percent, size_t width);

/* Moves right to `column`, if it is not there yet. */
void layout_move_to(struct layout *layout, size_t column);
void layout_end_line(struct layout *layout);

/* Gives the columns that `text` takes once it is escaped. */
size_t layout_measure(const char *text);
