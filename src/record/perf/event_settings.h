/* What --event asks for. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "store/sources.h"

struct event_setting {
    enum source source;
    uint64_t period; /* one in this many is sampled; 0 for the event's default */
};

struct event_settings {
    struct event_setting items[EVENT_SOURCE_COUNT];
    size_t count;
};

static inline bool event_is_wanted(const struct event_settings *events, enum source source)
{
    for (size_t i = 0; i < events->count; i++)
        if (events->items[i].source == source)
            return true;
    return false;
}
