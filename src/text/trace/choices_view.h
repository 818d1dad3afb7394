/* Shows which functions --trace-function patched, and which it refused. */
#pragma once

#include "analysis/trace/choices.h"
#include "text/table.h"

/* Fills an empty table with a row for each function, the refused ones first. A `limit` of 0 is none. */
void choices_fill(struct table *table, const struct choices *choices, size_t limit);

/* Says how many were patched, and names the first few of those whose calls are not all counted. */
void choices_print_summary(const struct choices *choices, FILE *stream);

/* Prints that on stderr for a recording that has just been made. If `quiet`, it only warns if some were refused. */
void choices_print_after_run(const char *path, bool quiet);
