/* One line on stderr that follows a slow step. It shows only on a terminal, once the step has taken a moment. */
#pragma once

#include <stdint.h>

/* Reports progress, and may be called at any rate. The first call starts the step. A `total` of 0 means that it is
 * unknown. */
void progress_update(const char *label, uint64_t done, uint64_t total);

/* Ends the step and erases its line. */
void progress_clear(void);
