/* Makes a parked thread go back into the system call that the scan's signal has broken off.
 *
 * The kernel restarts many calls by itself, but not those that wait with a timeout, such as poll() and nanosleep().
 * They return EINTR, and the result overwrites a register that is needed to make the call again. Its value is taken
 * from the code before the call, from the thread's stack, or from what /proc showed just before the signal. */
#pragma once

#include "runtime/leaks/leak_arch.h"
#include "runtime/thread.h"

/* Looks up the functions of libc that leak_restart_prepare() needs, at start-up. */
void leak_restart_init(void);

/* The scanning thread calls this for a parked one. It corrects `call` with what the thread's stack shows. Returns false
 * if the thread's call has failed with EINTR and cannot be made again. */
bool leak_restart_prepare(struct thread *scanner, const ucontext_t *context, struct blocked_call *call);

/* The parked thread calls this before it leaves the signal handler. */
void leak_restart(ucontext_t *context, const struct blocked_call *call, bool is_exiting);
