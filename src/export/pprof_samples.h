/* The numbers of a pprof profile: its sample types, and a value of each for every (thread, phase, labels, stack). */
#pragma once

#include "base/vec.h"
#include "export/pprof.h"

enum {
    PPROF_MAX_TYPES = 5
};

struct pprof_type {
    char name[48];
    const char *unit;
};

struct pprof_sample {
    uint32_t thread, phase, labels; /* 0 for no label */
    uint32_t stack;                 /* 0 for [other] */
    float rank;                     /* its largest share of any type */
    int64_t values[PPROF_MAX_TYPES];
};

struct pprof_samples {
    struct pprof_type types[PPROF_MAX_TYPES];
    size_t type_count, default_type;
    int64_t period; /* what one sample stands for, in bytes or nanoseconds; at least 1 */
    VEC(struct pprof_sample) list;
    struct profile *profile; /* of the requested metric */
};

/* `samples` starts zeroed, and needs pprof_samples_deinit() after an error too. */
struct error *pprof_samples_read(struct pprof_samples *samples, const struct export_request *request,
                                 const struct pprof_options *options);
void pprof_samples_deinit(struct pprof_samples *samples);
DEFINE_DEINIT(pprof_samples_deinit, struct pprof_samples)

/* Merges the lightest samples into one, so that at most `limit` are left. `limit` is at least 1. */
void pprof_samples_limit(struct pprof_samples *samples, size_t limit);
