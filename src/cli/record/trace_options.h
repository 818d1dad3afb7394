/* The record options for tracing and phases. */
#pragma once

#include "cli/options.h"
#include "record/settings.h"

extern const struct option_group trace_options;

struct error *trace_options_read(const struct invocation *invocation, struct trace_settings *out);

/* Reads --trace-function, once the other settings are there. The caller destroys `trace.functions`. */
struct error *trace_options_read_functions(const struct invocation *invocation, struct record_settings *settings);
