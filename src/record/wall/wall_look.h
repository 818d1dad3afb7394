/* Takes one look at a thread, to find whether it is blocked, and if so where and for what. */
#pragma once

#include "record/remote/remote_walk.h"
#include "record/wall/wall_probe.h"
#include "store/thread_state.h"

enum {
    WALL_STACK_COPY = 32 * 1024
};

/* All looks share this working memory. */
struct look_scratch {
    uint8_t copy[WALL_STACK_COPY];
    struct remote_frame frames[REMOTE_MAX_DEPTH];
};

struct look {
    enum thread_state state;
    bool is_forbidden;     /* The thread is blocked, but its system call and stack may not be read. */
    bool is_kernel_worker; /* The kernel made the thread, so it has no system call or stack. */
    region_ref labels;     /* of a blocked thread */
    struct blocked_call call;
    struct remote_stack stack; /* the caller frees its frames */
};

/* `schedule` was just read from `schedule_fd`, and is kept up to date with the look. False if the thread has gone. */
bool wall_look(struct remote_process *process, pid_t tid, int schedule_fd, struct look_scratch *scratch,
               struct schedule *schedule, struct look *look);
