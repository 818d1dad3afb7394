/* What `sonde report` says about totals and top sites, as data. */
#pragma once

#include "analysis/profile.h"
#include "analysis/trust.h"

/* A line of the user's code, chosen as CHARGE_SITE does. */
struct summary_site {
    uint32_t function;
    uint32_t file, line; /* 0 without debug information */
    uint32_t via;        /* the library function or wrapper that it calls for most of this weight, or 0 */
    bool via_unnamed;    /* most of the weight is in code without a name that it calls */
    struct estimate weight;
    double share; /* percent */
};

enum {
    SUMMARY_MAX_SITES = 10
};

struct summary_metric {
    bool is_recorded;
    bool is_estimated;        /* the sites are estimates */
    struct estimate total;    /* exact for allocs and allocated of whole processes, even when the sites are not */
    struct standing standing; /* set for every metric, recorded or not */
    int64_t samples;
    struct summary_site sites[SUMMARY_MAX_SITES];
    size_t site_count;
};

struct summary {
    const struct recording *recording;
    uint32_t first_image;                 /* of the first selected process; may be 0 */
    uint32_t main_process;                /* its last image, whose ending is the program's */
    uint32_t process_count, thread_count; /* distinct pids, and threads */
    int64_t since, until;
    bool is_whole_time;
    uint32_t peak_process;
    int64_t peak_time;
    int64_t peak_rss;                            /* of all at a checkpoint, or of one at any time; or UNKNOWN */
    struct summary_metric metrics[METRIC_LIMIT]; /* those that summary_covers() */
    struct trust *trust;
    /* These are the standings of metrics that were asked for and are flawed for a reason that no item of `trust` gives.
     * No two have the same cause. */
    const struct standing *doubts[METRIC_LIMIT];
    size_t doubt_count;
    char *notes[PROFILE_MAX_NOTES];
    size_t note_count;
};

static inline bool summary_covers(enum metric metric)
{
    return metric != METRIC_FREES && metric != METRIC_FREED && metric != METRIC_GROWTH;
}

struct error *summary_create(const struct recording *recording, const struct selection *selection,
                             struct summary **out);
void summary_destroy(struct summary *summary);
DEFINE_CLEANUP(summary_destroy, struct summary *)

/* The runtime counts every allocation even when it samples their stacks. If the profile's total is such a count, this
 * sets `*out` to the exact figure and returns true. */
bool summary_exact_total(const struct filter *filter, const struct profile *profile, struct estimate *out);

/* Gives the image that a process had become at its end, through any execs. */
uint32_t process_last_image(const struct recording *recording, uint32_t process);

/* Gives how long the process with this first image lived, through any execs. If that is not known, or there are several
 * runs, it gives the recording's duration. */
int64_t process_lifetime(const struct recording *recording, uint32_t first_image);

/* Gives "exited with status 3", "was killed by SIGSEGV", "is still running" and the like. The caller frees it. */
char *process_describe_ending(const struct recording *recording, uint32_t process);
