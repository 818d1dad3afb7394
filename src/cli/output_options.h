/* The options --json and --csv, which choose how a command prints its result. */
#pragma once

#include "cli/options.h"
#include "text/table.h"

extern const struct option_group output_options;
struct error *output_format_of(const struct invocation *invocation, enum output_format *out);
