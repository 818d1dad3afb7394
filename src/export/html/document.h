/* The HTML file itself: the page from web/, with blocks of numbers and a JSON description that its script reads.
 * web/model/report.js describes both. Blocks can stand anywhere between begin and end, except inside the report. */
#pragma once

#include "analysis/standing_text.h"
#include "base/json.h"

void document_begin(FILE *out, const char *title);

struct error *document_block(FILE *out, const char *name, const struct buffer *data);

/* These open and close the JSON object that describes the report. */
void document_begin_report(struct json *json);
void document_end_report(struct json *json);

void document_end(FILE *out);

/* Writes the members of a Metric. */
void json_metric_members(struct json *json, enum metric metric, const char *title, bool is_estimated);

/* Adds the filters of a selection to the array that is open. */
void json_selection_options(struct json *json, const struct selection *selection);

/* Writes what web/model/report.js calls a FunctionRow. `kind` is an enum code_kind. */
void json_function(struct json *json, const struct function *function, unsigned kind);

/* Writes what web/model/standing.js calls a Standing. */
void json_standing(struct json *json, const char *key, const struct standing *standing);
