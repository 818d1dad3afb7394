/* Packs what each stack, thread and set of labels added to a metric in each step of time, as web/model/series.js reads
 * it. */
#pragma once

#include "analysis/metric.h"
#include "base/buffer.h"

struct series {
    struct buffer data;
    bool has_variance, has_labels;
    uint32_t last_stack;
};

/* Starts a series. The caller then calls series_begin_step() `step_count` times, each followed by series_add() for
 * every row of that step. */
static inline struct series series_begin(size_t row_count, uint32_t step_count, bool has_variance, bool has_labels)
{
    struct series series = {.has_variance = has_variance, .has_labels = has_labels};
    buffer_put_varint(&series.data, row_count);
    buffer_put_varint(&series.data, step_count);
    buffer_put_varint(&series.data, has_variance);
    buffer_put_varint(&series.data, has_labels);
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

static inline void series_add(struct series *series, uint32_t stack, uint32_t thread, uint32_t labels,
                              struct estimate weight)
{
    buffer_put_zigzag(&series->data, (int64_t)stack - series->last_stack);
    buffer_put_varint(&series->data, thread);
    if (series->has_labels)
        buffer_put_varint(&series->data, labels);
    buffer_put_zigzag(&series->data, weight.value);
    if (series->has_variance)
        buffer_append(&series->data, &weight.variance, sizeof weight.variance);
    series->last_stack = stack;
}
