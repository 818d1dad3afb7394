/* Shows the repetitions of phases, and whether each passed. */
#pragma once

#include "analysis/trace/phases.h"
#include "text/table.h"

/* Fills an empty table with a row for each repetition. */
void phase_verdicts_fill(struct table *table, const struct recording *recording, const struct repetitions *repetitions);

/* Names on stderr the repetitions that failed. `consequence` ends each sentence. */
void phase_failures_warn(const struct recording *recording, const struct repetitions *repetitions,
                         const char *consequence);

/* Prints the verdicts on stderr at the end of `sonde run`, or only the failures if `quiet` is set. It also counts the
 * failures. */
struct error *phase_verdicts_print(const char *path, bool quiet, size_t *failed);
