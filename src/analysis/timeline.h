/* The totals of whole processes over time. Of a selection, only the time range and the processes apply. */
#pragma once

#include "analysis/selection.h"

/* A member is UNKNOWN until some process has reported it. */
struct timeline_point {
    int64_t time;
    int64_t cpu_time, allocs, allocated; /* running totals since the start of the recording */
    int64_t live, live_blocks, rss;      /* of the processes that had not ended before this point */
    int64_t max_live, max_rss;           /* the highest at any checkpoint since the previous point */
};

struct timeline {
    struct timeline_point *points; /* the first is the start of the range */
    size_t point_count;
};

/* Joins neighbouring checkpoints so that there are at most `max_points` points after the first. */
struct error *timeline_read(const struct recording *recording, const struct selection *selection, uint32_t max_points,
                            struct timeline **out);
struct error *timeline_read_filtered(const struct filter *filter, uint32_t max_points, struct timeline **out);
void timeline_destroy(struct timeline *timeline);
DEFINE_CLEANUP(timeline_destroy, struct timeline *)
