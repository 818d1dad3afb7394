/* Looks at every thread of one process at random instants, and notes what has changed. It never signals or stops one.
 *
 * A thread that has not run since the last look is where it was. One that stays so is set aside as idle and costs
 * nothing more: the process's CPU clock is the sum of its threads' to the nanosecond, so as long as the other threads
 * explain it, no idle thread has run and no new one has started. */
#pragma once

#include "record/locks/lock_watch.h"
#include "record/wall/wall_look.h"

enum observation_kind {
    OBSERVATION_FIRST,
    OBSERVATION_CHANGE,
    OBSERVATION_END,
};

/* An observation says what became of a thread between two ticks. */
struct observation {
    enum observation_kind kind;
    pid_t tid;
    int64_t previous, now;
    int64_t born; /* In a first observation, the thread's account starts at this time. */
    struct schedule change;
    struct look look;
    struct lock_place lock_place; /* if the thread waits for a lock */
};

typedef VEC(struct observation) observation_vec;

void observations_deinit(observation_vec *observations);
DEFINE_DEINIT(observations_deinit, observation_vec)

/* All watchers share this. It is ready for use when it is zeroed. */
struct watcher_shared {
    struct remote_files files;
    struct look_scratch scratch;
    size_t kept_descriptors;
};

struct watched_thread {
    pid_t tid;
    int schedule_fd; /* -1 unless it is kept open */
    struct schedule schedule;
    unsigned still_looks;
    bool is_seen, is_blocked, has_ended;
};

typedef VEC(struct watched_thread) watched_vec;

struct wall_watcher {
    observation_vec observations; /* for the owner to take */
    struct lock_watch locks;      /* and so are its looks */
    int64_t now;                  /* of the last tick */
    int64_t due;                  /* of the next */
    uint64_t ticks;
    bool is_paused; /* set by the owner, which then calls for no tick */

    struct watcher_shared *shared;
    struct remote_process process;
    int64_t period, image_started, previous, last_census, usual_work;
    watched_vec active, idle; /* the idle ones in the order that they became so */
    struct map known_tids;    /* of the live ones, and of a main thread that lingers as a zombie */
    bool saw_an_end;

    clockid_t cpu_clock;
    bool has_cpu_clock;
    int64_t explained_cpu; /* of the threads as last read, and of those that have ended */
};

void wall_watcher_init(struct wall_watcher *watcher, struct watcher_shared *shared, struct image *image,
                       int64_t period);
void wall_watcher_deinit(struct wall_watcher *watcher);

/* Uses nothing of the recorder's, so any thread may call it. */
void wall_watcher_tick(struct wall_watcher *watcher);
