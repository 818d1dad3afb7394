/* The tracer's part of the region. */
#pragma once

#include <stdint.h>

struct region_trace_settings {
    uint32_t mode; /* 0 is off */
};
