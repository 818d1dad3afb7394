/* The iterations that a figure is divided by to be "per iteration". */
#pragma once

#include "analysis/selection.h"

/* The sum over the selected repetitions, leaving out failed ones as profiles do. If the selection names no phase and
 * the recording has just one, it is narrowed to that. No iterations, or an ambiguous phase, is an error. */
struct error *iterations_count(const struct recording *recording, struct selection *selection, int64_t *out);
