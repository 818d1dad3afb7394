/* Shows the figures of a profile, marking estimates: as the cells of a table, and around a table. */
#pragma once

#include "analysis/group.h"
#include "analysis/standing_text.h"
#include "text/table.h"

/* Adds the columns of a weight: KEY and KEY_percent, and for estimates KEY_low, KEY_high and a margin for people. */
void figures_add_columns(struct table *table, const struct profile *profile, const char *key, const char *title);
void figures_add_cells(struct table *table, const struct profile *profile, struct estimate weight);

/* Adds a cell that is null if the value is UNKNOWN. */
static inline void figures_add_known(struct table *table, int64_t value)
{
    if (value == UNKNOWN)
        table_null(table);
    else
        table_int(table, value);
}

/* Makes the CSV of a table say on each row that its figures are partial or unknown, if they are. */
static inline void figures_mark_table(struct table *table, const struct standing *standing)
{
    if (standing_is_flawed(standing))
        table->standing = standing_name(standing->kind);
}

/* The title of a place says what it is. */
#define PLACE_OF_COST "Where"            /* the line that has the row's cost */
#define PLACE_OF_DEFINITION "Defined at" /* the line at which the row's function begins */

/* Adds the columns file, line and module; people see one short place. `file` and `module` may be NULL. */
void figures_add_place_columns(struct table *table, const char *title);
void figures_add_place(struct table *table, const char *file, uint32_t line, const char *module);

/* Does the same for a row, whose module people see by the name that they ran. */
void figures_add_place_of(struct table *table, const struct group_label *label);

/* Says under a table for people that costs were charged to the user's code, if the selection does that. */
void figures_explain_charge(const struct selection *selection, FILE *out);

/* Prints a table of the profile to stdout, under a line with its total, or in a JSON document with the same facts.
 * `view` names what the rows are: "function", "callers". */
void figures_print(struct table *table, const struct profile *profile, const char *view, size_t omitted_rows,
                   enum output_format format);
