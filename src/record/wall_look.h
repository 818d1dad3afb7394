/* One look at a thread: whether it is blocked, and if so where and for what. */
#pragma once

#include "record/remote_walk.h"
#include "record/wall_account.h"

enum {
    WALL_STACK_COPY = 32 * 1024
};

/* Working memory, shared by all looks. */
struct look_scratch {
    uint8_t copy[WALL_STACK_COPY];
    struct remote_stack stack;
};

enum look_result {
    LOOK_SEEN,
    LOOK_FORBIDDEN, /* the activity has neither a real stack nor much of a kind */
    LOOK_GONE,
};

/* `schedule` was just read from `schedule_fd`, and is kept up to date with the activity. */
enum look_result wall_look(struct remote_process *process, pid_t tid, int schedule_fd, struct look_scratch *scratch,
                           struct schedule *schedule, struct activity *activity);
