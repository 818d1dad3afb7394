/* One line on stderr that follows a slow step. It shows only on a terminal, once the step has taken a moment. */
#pragma once

#include <stdint.h>

/* Call it as often as is handy. A `total` of 0 means unknown. The first call starts the step. */
void progress_update(const char *label, uint64_t done, uint64_t total);

/* Ends the step and erases its line. */
void progress_clear(void);
