/* Lays out styled lines for a terminal. All text is escaped, so it may come from the profiled program. */
#pragma once

#include <stdbool.h>

#include "base/utf8.h"
#include "cli/style.h"

struct page {
    FILE *out;
    size_t width;
    size_t column;  /* of the next character, counting `pending` */
    size_t pending; /* spaces that are written only if text follows */
};

void page_init(struct page *page, FILE *out);

void page_print(struct page *page, enum style style, const char *format, ...) PRINTF_LIKE(3);

/* Prints `text` in at most `width` columns. */
void page_print_cut(struct page *page, enum style style, const char *text, size_t width, enum shorten where);

/* Prints `text` so that it ends at `column`. */
void page_print_right(struct page *page, enum style style, const char *text, size_t column);

/* Prints words, going on to lines that begin at `indent` as the width requires. */
void page_print_wrapped(struct page *page, enum style style, size_t indent, const char *text);

/* A bar that is `width` columns long at 100%. */
void page_print_bar(struct page *page, enum style style, double percent, size_t width);

/* Moves right to `column`, if it is not there yet. */
void page_move_to(struct page *page, size_t column);
void page_end_line(struct page *page);

/* The columns that `text` takes once it is escaped. */
size_t page_measure(const char *text);
