/* Allocation sites in detail: how large their blocks are, how long they live, and how realloc grows them. */
#pragma once

#include "analysis/standing.h"
#include "base/vec.h"
#include "store/sites.h"

/* A site is a source line, chosen as CHARGE_SITE does, with all the stacks that allocate through it. */
struct site {
    uint32_t stack; /* one of them, cut at the line */
    struct estimate allocs, allocated, temporary;
    int64_t counts[SITE_SLOTS];
    bool is_shared; /* with work that the selected labels leave out, so that `counts` is unknown and left empty */
};

struct sites {
    struct standing standing; /* of the allocations */
    bool is_estimated;        /* from the sampled heap */
    int64_t allocs;           /* of all sites */
    VEC(struct site) items;   /* most allocations first */
};

/* The counts cover whole processes, so of a selection only the processes, the labels and the filters on stacks apply.
 */
struct error *sites_read(const struct recording *recording, const struct selection *selection, struct sites **out);
void sites_destroy(struct sites *sites);
DEFINE_CLEANUP(sites_destroy, struct sites *)

/* These give the upper limit of a class of the histogram, in bytes or nanoseconds. It is UNKNOWN for the last class. */
int64_t site_size_limit(unsigned class);
int64_t site_lifetime_limit(unsigned class);

/* Gives the class that holds the median of a histogram, or -1 if it is empty. */
int site_median_class(const int64_t *counts, unsigned class_count);
