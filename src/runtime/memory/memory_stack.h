/* Answers questions about the calling thread's own stack by unwinding it. The thread must be THREAD_BUSY. */
#pragma once

#include "runtime/thread.h"

/* Call this once, at start-up. */
void memory_stack_init(void);

/* Steps `regs` to their caller. `stack` is that of the calling thread, or of one that is parked. */
enum unwind_result memory_stack_step(struct address_range stack, struct unwind_scratch *scratch,
                                     struct unwind_regs *regs);

/* Steps `regs` out of the runtime's frames and of exit()'s, as far as it can. Those frames hold none of the
 * program's live pointers, but many stale ones. */
void memory_stack_leave_exit(struct thread *self, struct unwind_regs *regs);

/* Whether it is safe to call the allocator. It is not if the allocator may have been interrupted by a signal handler,
 * is itself among the callers, or has too little stack left to run. If the walk cannot be finished, the answer is
 * `when_unsure`. */
bool memory_stack_allows_allocator(struct thread *self, bool when_unsure);
