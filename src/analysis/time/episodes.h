/* Finds the moments at which a program departs from what it usually does: bursts of rare code, and stalls.
 * docs/reference/time.md states the main rules. */
#pragma once

#include "analysis/time/samples.h"
#include "base/clock.h"

/* One stretch of one thread. */
struct episode {
    int64_t since, until;
    uint32_t thread;
};

typedef VEC(struct episode) episode_vec;

/* The episodes that have one cause. */
struct incident {
    uint32_t site;           /* the stack that ends at the function to name */
    uint32_t stack;          /* the one in which most of the time was spent; it passes through `site` */
    enum thread_state state; /* THREAD_RUNNING for a burst */
    episode_vec episodes;    /* in order of time */
    struct episode longest;
    uint32_t count;  /* of occasions: episodes that overlap in time count once */
    int64_t covered; /* the time in which any was going on */
    double share;    /* of a burst: its function's percentage of all CPU time */
};

typedef VEC(struct incident) incident_vec;

void incidents_deinit(incident_vec *incidents);
DEFINE_DEINIT(incidents_deinit, incident_vec)

/* These append what they find in the filter's range, the most time first. The filter must not cut stacks. */
struct error *bursts_find(const struct filter *filter, incident_vec *out);
struct error *stalls_find(const struct filter *filter, incident_vec *out);

/* ---- For bursts.c and stalls.c ---- */

#define SHORTEST_EPISODE (20 * NS_PER_MS)

/* Sorts the episodes, and works out `longest`, `count` and `covered`. */
void incident_measure(struct incident *incident);

/* Whether a measured incident takes up little enough of this much time to be an exception. */
bool incident_is_rare(const struct incident *incident, int64_t length);

void incidents_sort(incident_vec *incidents);
