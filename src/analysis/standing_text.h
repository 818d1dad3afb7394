/* Puts a figure and its standing into words, and into JSON, in the same way for every view. web/model/standing.js
 * does the same for the page. */
#pragma once

#include "analysis/standing.h"
#include "base/json.h"

struct phrase {
    char text[128];
};

/* "exact", "estimated", "partial" or "unknown". */
const char *standing_name(enum standing_kind kind);

/* Words a total: "4.00 MiB", "~4.00 MiB", "at least 4.00 MiB", "none seen" or "unknown". */
struct phrase standing_figure(const struct standing *standing, struct estimate figure);

/* Gives what follows the figure, with a space in front: " (partial)", " (or up to 64.0 KiB more)", or nothing. */
struct phrase standing_mark(const struct standing *standing);

/* Says what a total over several processes sums, such as "summed over 7 processes, each at its own end". It is empty
 * for one process, and for the peak, which is that of the largest. */
struct phrase standing_scope(const struct standing *standing, bool is_at_end);

/* Gives a sentence on a flawed figure: "peak is partial: REASON; REMEDY". It is NULL for a sound figure. The caller
 * frees it. */
char *standing_explain(const struct standing *standing);

/* Gives the comment with which an exported file describes its figures, or NULL if they are exact or are the usual
 * samples of time. The caller frees it. */
char *standing_comment(const struct standing *standing);

/* Writes an object with kind, low, high, cause, reason, remedy and processes. `low` and `high` are left out unless
 * `figure` is given. */
void standing_write_json(struct json *json, const char *key, const struct standing *standing,
                         const struct estimate *figure);

/* The value to give a program: UNKNOWN if there is no figure. */
static inline int64_t standing_value(const struct standing *standing, int64_t value)
{
    return standing->kind == STANDING_UNKNOWN ? UNKNOWN : value;
}
