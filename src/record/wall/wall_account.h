/* One thread's time, from what was seen of it to `wall` and `wait` in the store.
 *
 * The scheduler's counters give exact totals: time on the CPU, time waiting for one, and so the rest, blocked. Looks at
 * the thread and CPU samples say under which stacks. At each checkpoint the totals are shared out among those. */
#pragma once

#include "base/map.h"
#include "record/collector.h"
#include "record/wall/wall_probe.h"
#include "record/wall/wall_trail.h"
#include "store/thread_state.h"

/* An activity is a thread's state, its stack and its labels. The stack lacks the last frame, which names the kind of
 * wait. */
struct activity {
    uint32_t stack;
    enum thread_state state;
    uint32_t labels;
};

struct activity_share {
    struct activity activity;
    int64_t time;
    int64_t observations; /* This counts separate waits, or CPU samples. */
};

/* A slice is a row of the thread's timeline that is still being filled. */
struct state_slice {
    int64_t started, ended;
    int64_t time[THREAD_STATE_COUNT];
    int64_t cpu, delay;
};

/* The accounts of all the threads of one process share this. */
struct wall_process {
    struct recorder *recorder;
    int64_t period;
    int64_t started;
    int64_t throttled; /* by cgroups, between the last two checkpoints */
};

struct wall_account {
    const struct wall_process *process;
    uint32_t thread;
    int64_t until; /* time is accounted up to here */

    /* These have built up since the last checkpoint. */
    int64_t elapsed, cpu, delay, longest_gap;
    VEC(struct activity_share) shares;
    struct map share_of_activity;

    /* These are carried from one checkpoint to the next, until they are too large to be an error of measurement. */
    int64_t unexplained, runnable, unsampled_cpu;

    /* The kernel counts a delay only when it ends. `stalled` is how long the thread has been ready without getting a
     * CPU, of which earlier checkpoints have had `prepaid`. */
    int64_t stalled, prepaid;

    uint32_t last_stack, last_labels;
    struct state_slice slice;
    struct wall_trail trail;
};

void wall_account_init(struct wall_account *account, const struct wall_process *process, uint32_t thread,
                       int64_t since);
void wall_account_deinit(struct wall_account *account);

/* The thread did this from where the account stands until `until`. A running thread's stack is not used. */
void wall_account_pass(struct wall_account *account, struct activity activity, int64_t until);

/* The thread has run since the last look, which was `gap` ago; now it does this. */
void wall_account_observe(struct wall_account *account, struct activity activity, const struct schedule *change,
                          int64_t gap);

void wall_account_cpu_sample(struct wall_account *account, struct store_key key, int64_t time);

/* Writes to the recording the time that has built up since the last call. */
void wall_account_settle(struct wall_account *account, bool last);

/* Returns the stack [not sampled], for time whose real stack is not known. */
uint32_t wall_unsampled_stack(struct recorder *recorder);
