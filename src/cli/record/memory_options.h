/* The options of `sonde run` that concern leaks, and the exit status that follows from them. */
#pragma once

#include "cli/options.h"
#include "record/settings.h"

extern const struct option_group memory_options;

/* Call once the rest of the settings are read: it checks that they allow a scan. */
struct error *memory_options_read(const struct invocation *invocation, struct record_settings *settings);

/* The status to exit with, given the finished recording and the program's own. It prints why, if that differs. */
int leak_exit_status(const char *path, const struct record_settings *settings, int program_status);
