/* The model that every view shares: one metric over a selection, as weighted stacks. */
#pragma once

#include "analysis/standing.h"

struct profile_entry {
    uint32_t thread, phase, stack; /* phase is 0 outside phases; stack is never 0 */
    uint32_t labels;               /* a set; 0 for none */
    struct estimate weight;        /* never 0 */
    int64_t samples;               /* behind a sampled time; else 0 */
};

enum {
    PROFILE_MAX_NOTES = 12
};

struct profile {
    const struct recording *recording;
    enum metric metric;
    struct profile_entry *entries; /* one for each (thread, phase, labels, stack), in no particular order */
    size_t entry_count;
    struct estimate total;
    struct standing standing; /* of the total and of every part of it */
    int64_t samples;
    int64_t whole;        /* what shares are taken of: the total, or for growth the sum of magnitudes by stack */
    bool is_estimated;    /* from the sampled heap: views mark the figures and give estimate_interval() */
    bool *own_frames;     /* by frame, with CHARGE_OWN; else NULL */
    const char *by_label; /* the selection's */

    int64_t since, until;  /* the range; snapped to checkpoints, unless the metric's samples have their time */
    uint32_t peak_process; /* for peak: whose, and when */
    int64_t peak_time;

    /* Failed phase repetitions are left out of most metrics. They stay in the levels and in growth, since their memory
     * is still held, unless --phase is given. */
    uint32_t failed_repetitions;
    int64_t failed_value;
    bool failed_included;

    /* These are sentences that a view must pass on, about a snapped range, a filter that matched nothing, or failed
     * repetitions. */
    char *notes[PROFILE_MAX_NOTES];
    size_t note_count;
    unsigned range_notes; /* bit N: note N is only about the time range, for views that show the range themselves */
};

/* Reads one metric. If no selected process recorded it, that is an error with a remedy. `selection` may be NULL. */
struct error *profile_read(const struct recording *recording, const struct selection *selection, enum metric metric,
                           struct profile **out);

/* Reads several metrics in as few passes over the file as their ranges allow. `wanted` and `out` are indexed by metric;
 * one that is not wanted, or that the selection does not have, gives NULL. */
struct error *profile_read_many(const struct filter *filter, const bool *wanted, struct profile **out);
void profile_destroy(struct profile *profile);
DEFINE_CLEANUP(profile_destroy, struct profile *)

/* Gives `value` as a percentage of the profile. */
static inline double profile_share(const struct profile *profile, int64_t value)
{
    return profile->whole ? 100.0 * (double)value / (double)profile->whole : 0;
}

/* Gives the weight that ends at each stack, indexed by stack and summed over threads and phases. The caller frees
 * it. */
struct estimate *profile_by_stack(const struct profile *profile);

/* Says for each stack whether it passes through a function for which `functions[id]` is set. The caller frees the
 * result. */
bool *stacks_through(const struct recording *recording, const bool *functions);
