/* A flame chart: a thread's CPU samples as nested slices of time, one for each function while it stays on the stack. */
#pragma once

#include "analysis/time/samples.h"

struct chart_slice {
    int64_t start, end;
    uint32_t function;
};

typedef VEC(struct chart_slice) chart_slices;

/* Replaces `out` with the slices of one thread's samples, each before those inside it. Every sample is as long as its
 * weight, so the outermost slices add up to the CPU time. */
void flame_chart_build(const struct recording *recording, const struct sample *samples, size_t count,
                       chart_slices *out);
