/* Reads --event. */
#pragma once

#include "cli/options.h"
#include "record/perf/event_settings.h"

/* In the order of their sources. */
#define EVENT_NAMES \
    CHOICES("page-faults", "context-switches", "cycles", "instructions", "cache-misses", "branch-misses")

struct error *event_options_read(const struct invocation *invocation, struct event_settings *out);
