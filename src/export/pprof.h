/* pprof's format with Go's sample types, and the variations that servers and scrapers need.
 *
 * cpu has the types samples and cpu. A heap metric has alloc_objects, alloc_space, inuse_objects and inuse_space, with
 * itself as the default: `allocated` gives Go's allocs profile, and `live` its heap profile. Over a range, alloc_* are
 * what happened in it, and inuse_* the state at its end. */
#pragma once

#include "export/export.h"

/* All zeros is what `sonde export` writes. */
struct pprof_options {
    bool is_delta;       /* inuse_* are the end of the range less its start, as for Go's heap?seconds=N */
    bool is_snapshot;    /* no duration: Parca takes a profile that has one for a delta */
    bool merges_threads; /* only the program's own labels: Pyroscope makes a series of each label's value */
    bool is_live;        /* of the latest run as it goes on: inuse_* leave out the processes that have ended */

    /* Past these limits, if not 0, the lightest stacks become one named [other]. Totals stay exact. */
    size_t max_samples;
    size_t max_bytes; /* before compression */
};

struct error *pprof_write(const struct export_request *request, const struct pprof_options *options, FILE *out);
