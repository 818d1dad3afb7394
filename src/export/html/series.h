/* Packs what each stack and thread added to a metric in each step of time, as web/model/series.js reads it. */
#pragma once

#include "analysis/metric.h"
#include "base/buffer.h"

struct series {
    struct buffer data;
    bool has_variance;
    uint32_t last_stack;
};

/* Starts a series. The caller then calls series_begin_step() `step_count` times, each followed by series_add() for
 * every row of that step. */
static inline struct series series_begin(size_t row_count, uint32_t step_count, bool has_variance)
{
    struct series series = {.has_variance = has_variance};
    buffer_put_varint(&series.data, row_count);
    buffer_put_varint(&series.data, step_count);
    buffer_put_varint(&series.data, has_variance);
    return series;
}

static inline void series_deinit(struct series *series)
{
    buffer_deinit(&series->data);
}
DEFINE_DEINIT(series_deinit, struct series)

static inline void series_begin_step(struct series *series, size_t row_count)
{
    buffer_put_varint(&series->data, row_count);
}

static inline void series_add(struct series *series, uint32_t stack, uint32_t thread, struct estimate weight)
{
    buffer_put_zigzag(&series->data, (int64_t)stack - series->last_stack);
    buffer_put_varint(&series->data, thread);
    buffer_put_zigzag(&series->data, weight.value);
    if (series->has_variance)
        buffer_append(&series->data, &weight.variance, sizeof weight.variance);
    series->last_stack = stack;
}
