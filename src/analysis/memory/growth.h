/* Tells memory that keeps growing from a cache that levels off. This is how a server usually leaks, and a scan does not
 * find it, because the blocks are still reachable.
 *
 * A stack is judged by its floor, which is its lowest level in each eighth of the process's life. It is growing if the
 * floor rose in two thirds of those stretches and the last kept a quarter of the mean slope, or if it keeps
 * doubling. */
#pragma once

#include "analysis/standing.h"
#include "base/vec.h"

enum growth_verdict {
    GROWTH_NONE,
    GROWTH_LEVELLED, /* it rose, and then stayed */
    GROWTH_STEADY,   /* it was still rising at the end */
};

enum {
    GROWTH_MIN_POINTS = 4,
    GROWTH_SHAPE_POINTS = 16
};

struct growth_site {
    enum growth_verdict verdict;
    enum metric metric; /* live or mapped */
    uint32_t process, stack;
    uint32_t site;        /* the stack, cut as CHARGE_SITE does */
    struct estimate gain; /* bytes, from `since` to `until` */
    int64_t since, until; /* the rise: it ends where the memory levelled off, or with the last checkpoint */
    int64_t bytes;        /* held at the last checkpoint before the process ended */
    int64_t rate;         /* bytes a second, during the rise */
    int64_t shape[GROWTH_SHAPE_POINTS]; /* the level over time, for a sparkline */
    uint32_t shape_count;
};

struct growth {
    struct standing standing; /* of the metric `growth` */
    bool is_judged;           /* some process ran through GROWTH_MIN_POINTS checkpoints; else nothing can be said */
    VEC(struct growth_site) sites; /* the steady ones first, then the largest gain */
};

/* Reads every change in the range. A recording without a heap gives a result that is not judged. */
struct error *growth_read(const struct recording *recording, const struct selection *selection, struct growth **out);
void growth_destroy(struct growth *growth);
DEFINE_CLEANUP(growth_destroy, struct growth *)

/* Judges a series of `count` levels, whose times rise. If it grew, `*first` and `*last` are the indexes between which
 * it did. */
enum growth_verdict growth_judge(const int64_t *times, const int64_t *levels, size_t count, size_t *first,
                                 size_t *last);
