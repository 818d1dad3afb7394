/* The verdict with which `sonde run --leaks` ends. */
#pragma once

#include "record/settings.h"

/* Warns if the scans may have missed a leak, even when the user asked for quiet. Gives the status to exit with: the
 * program's own if it failed, then the one for lost blocks, and then 3 under --strict if a leak may have been missed.
 */
int leak_exit_status(const char *path, const struct record_settings *settings, int program_status);
