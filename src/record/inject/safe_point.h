/* Decides whether a stopped thread may call dlopen() and malloc() where it is.
 *
 * It may if its whole stack can be unwound, and shows that it is not inside the allocator, the loader or a signal
 * handler. The C library's inner functions have no names in a stripped system, so all of it counts as the allocator,
 * except where a thread is in a system call that the allocator never waits in. */
#pragma once

#include "record/inject/thread_stop.h"
#include "record/remote/remote_process.h"

struct safe_point_judge {
    const struct target *target;
    struct remote_files files;
    struct remote_process process;
};

/* Reads the unwind tables of every module now, so that a thread need not wait for that. */
void safe_point_judge_init(struct safe_point_judge *judge, const struct target *target);
void safe_point_judge_deinit(struct safe_point_judge *judge);
DEFINE_DEINIT(safe_point_judge_deinit, struct safe_point_judge)

/* NULL at a safe point. Otherwise where the thread is, in words that follow "was". `status` is its file in /proc. */
const char *safe_point_objection(struct safe_point_judge *judge, const struct stopped_thread *thread,
                                 const char *status);
