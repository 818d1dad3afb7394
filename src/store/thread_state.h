/* What a thread can be doing. The numbers are stored in the table `thread_state`, the names in markers. */
#pragma once

#include <stdbool.h>

enum thread_state {
    THREAD_RUNNING,
    THREAD_LOCK,
    THREAD_CONDITION,
    THREAD_SLEEP,
    THREAD_FILE,
    THREAD_NETWORK,
    THREAD_CHILD,
    THREAD_RUNNABLE,
    THREAD_THROTTLED,
    THREAD_OTHER,
    THREAD_POLL,
    THREAD_STATE_COUNT,
};

/* Whether the thread waits for something other than a CPU. */
static inline bool thread_state_is_blocked(enum thread_state state)
{
    return state != THREAD_RUNNING && state != THREAD_RUNNABLE && state != THREAD_THROTTLED;
}

/* The leaf of every waiting stack, given the state's name. */
#define WAIT_MARKER_FORMAT "[wait: %s]"
#define WAIT_MARKER_SIZE 32

static inline const char *thread_state_name(enum thread_state state)
{
    static const char *const names[THREAD_STATE_COUNT] = {
        "running", "lock", "condition", "sleep", "file", "network", "child", "runnable", "throttled", "other", "poll",
    };
    return names[state];
}
