/* The record options for tracing and phases. */
#pragma once

#include "cli/options.h"
#include "record/trace/trace_settings.h"

extern const struct option_group trace_options;

struct error *trace_options_read(const struct invocation *invocation, struct trace_settings *out);
