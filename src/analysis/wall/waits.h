/* What `--wall` recorded, beyond stacks: each thread's states over time, and the summary that leads with the main
 * thread and with lock waits, so that idle threads do not drown the picture. */
#pragma once

#include "analysis/selection.h"
#include "store/thread_state.h"

/* Sets `*out` to the kind's name in markers. Takes any letter case and the usual synonyms (mutex, io, poll); anything
 * else is a usage error that lists the kinds. */
struct error *wait_kind_parse(const char *text, const char **out);

/* Gives a state's name for a legend, such as "waiting for a lock". */
const char *thread_state_title(enum thread_state state);

/* This holds the nanoseconds spent in each state. */
struct state_times {
    int64_t time[THREAD_STATE_COUNT];
};

int64_t state_times_total(const struct state_times *times);

/* Gives the state with the most time, or THREAD_STATE_COUNT if there is no time at all. */
enum thread_state state_times_dominant(const struct state_times *times);

/* Gives the percentage spent on conditions, sleeps and polls, which is where a thread without work waits. */
double state_times_idle_share(const struct state_times *times);

/* Gives the state that the last frame of a stack of `wall` or `wait` names. */
enum thread_state state_of_stack(const struct recording *recording, uint32_t stack);

bool thread_is_main(const struct recording *recording, uint32_t thread);

/* ---- The timeline ---- */

struct thread_lane {
    uint32_t thread;
    bool is_main;
    struct state_times total;
    struct state_times *columns; /* `column_count` equal parts of the range; empty where the thread did not exist */
};

struct state_timeline {
    int64_t since, until;
    size_t column_count;
    struct thread_lane *lanes; /* main threads first, then the least idle */
    size_t lane_count;         /* 0 if the recording was made without --wall */
    size_t omitted_lanes;      /* the idlest, beyond `max_lanes` */
};

/* Of the selection, the time range, processes and threads apply. */
struct error *state_timeline_read(const struct recording *recording, const struct selection *selection,
                                  size_t column_count, size_t max_lanes, struct state_timeline **out);
void state_timeline_destroy(struct state_timeline *timeline);
DEFINE_CLEANUP(state_timeline_destroy, struct state_timeline *)

/* ---- The summary ---- */

/* A site is a place in the user's code, chosen as CHARGE_SITE does. This says what threads did there. */
struct wait_site {
    uint32_t function, file, line; /* file and line are 0 without debug information */
    enum thread_state state;
    int64_t time;
    uint32_t thread_count;
};

enum {
    WAIT_MAX_SITES = 5
};

struct wait_group {
    uint32_t thread_count;
    struct state_times total;
    struct wait_site sites[WAIT_MAX_SITES]; /* heaviest first */
    size_t site_count;
};

/* Show the groups in this order, leaving out those without threads. */
struct wait_summary {
    bool is_recorded;
    uint32_t main_thread;     /* of the first selected process; 0 if it is not selected */
    struct wait_group main;   /* all its time, running too */
    struct wait_group locks;  /* the lock waits of every thread */
    struct wait_group others; /* the other waits of the other threads that did some work */
    struct wait_group idle;   /* threads that spent 99% of their time on conditions, sleeps and polls: one line */
};

struct error *wait_summary_read(const struct recording *recording, const struct selection *selection,
                                struct wait_summary *out);
