/* Brings in the threads that were there before an injected runtime was bound, even those that never call a hook.
 *
 * Each gets a timer on its own CPU clock, whose signal makes it take up its state and start its sampler. A sleeping
 * thread is therefore never woken, and joins when it next runs. */
#pragma once

#include <signal.h>

#include "runtime/thread.h"

/* The caller of these two holds the control lock. */
void earlier_threads_invite(const struct thread *self);
void earlier_threads_forget(void);

/* Keeps the calling thread's timer from firing in its next milliseconds of CPU time. */
void earlier_threads_postpone(void);

/* In the child of a fork, which has none of the timers. */
void earlier_threads_after_fork(void);

/* Returns false if the signal is not from such a timer. */
bool earlier_threads_on_signal(const siginfo_t *info, ucontext_t *context);
