/* A diff as a table: for a terminal, as CSV, as JSON, or as Markdown for a pull request. */
#pragma once

#include "analysis/diff.h"
#include "text/table.h"

struct diff_view {
    const struct diff *diff;
    const struct comparison *comparison;
    enum group_order order;
    size_t row_count, omitted_count;
};

void diff_view_print(const struct diff_view *view, enum output_format format, FILE *out);
void diff_view_print_markdown(const struct diff_view *view, FILE *out);
