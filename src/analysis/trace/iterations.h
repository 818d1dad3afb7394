/* The iterations that a figure is divided by to be "per iteration". */
#pragma once

#include "analysis/selection.h"

/* Sums the iterations of the selected repetitions, leaving out failed ones as profiles do. If the selection names no
 * phase and the recording has just one, the selection is narrowed to that. It is an error if there are no iterations,
 * or if it is not clear which phase is meant. */
struct error *iterations_count(const struct recording *recording, struct selection *selection, int64_t *out);
