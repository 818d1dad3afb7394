/* What a thread can be doing. The numbers are stored in the table `thread_state`, the names in markers. */
#pragma once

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
    THREAD_STATE_COUNT,
};

/* The leaf of every waiting stack, given the state's name. */
#define WAIT_MARKER_FORMAT "[wait: %s]"
#define WAIT_MARKER_SIZE 32

static inline const char *thread_state_name(enum thread_state state)
{
    static const char *const names[THREAD_STATE_COUNT] = {
        "running", "lock", "condition", "sleep", "file", "network", "child", "runnable", "throttled", "other",
    };
    return names[state];
}
