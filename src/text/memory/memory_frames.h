/* Shows the stack behind a leak or a growing site, and its one most telling line. */
#pragma once

#include "analysis/recording.h"
#include "text/table.h"

/* Prints a stack, leaf first, with the frame of `site` marked and at most `depth` frames from there on. If the
 * recording has tidy stacks, it begins at the site and names what that calls. With a depth of 0 it prints everything.
 */
void frames_print(const struct recording *recording, uint32_t stack, uint32_t site, size_t depth);

/* Writes every frame, leaf first, as the array "frames". */
void frames_write_json(struct json *json, const struct recording *recording, uint32_t stack);

/* Writes the members function, file, line and module of a stack's leaf. */
void frame_write_json(struct json *json, const struct recording *recording, uint32_t stack);

/* These add the same facts to a table, as columns and as cells. */
void frame_add_columns(struct table *table);
void frame_add_cells(struct table *table, const struct recording *recording, uint32_t stack);

/* Gives the stack as "root;...;leaf". The caller frees it. */
char *frames_fold(const struct recording *recording, uint32_t stack);

/* Adds a cell, which is empty if the value is UNKNOWN. */
void table_figure(struct table *table, int64_t value);
