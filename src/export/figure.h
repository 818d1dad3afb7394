/* A metric's values as text for the eye. */
#pragma once

#include "analysis/metric.h"
#include "base/units.h"

static inline struct formatted figure_of(enum metric metric, int64_t value)
{
    enum metric_unit unit = metric_info(metric)->unit;
    if (unit == METRIC_UNIT_NANOSECONDS)
        return format_duration(value);
    return unit == METRIC_UNIT_BYTES ? format_size(value) : format_count(value);
}
