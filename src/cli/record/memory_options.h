/* The options of `sonde run` that concern leaks. */
#pragma once

#include "cli/options.h"
#include "record/settings.h"

extern const struct option_group memory_options;

/* Call once the rest of the settings are read: it checks that they allow a scan. */
struct error *memory_options_read(const struct invocation *invocation, struct record_settings *settings);
