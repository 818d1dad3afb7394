/* Makes the state of each thread, notices when the thread ends, and uses that state again for a later one. */
#pragma once

#include "runtime/thread.h"

void threads_init(void);

/* Returns the first of all states, which are linked by `next`. The list grows only at its head, so it needs no lock. */
struct thread *threads_first(void);

static inline bool thread_is_alive(const struct thread *thread)
{
    return load_acquire(&thread->life) >= THREAD_RUNNING;
}

/* Returns the state for a thread that is about to be created, or NULL. Give it back if the thread cannot be created.
 * The calling thread must be THREAD_BUSY. */
struct thread *threads_take(void);
void threads_give_back(struct thread *thread);

/* Makes `self` the calling thread's state. */
void threads_attach(struct thread *self);

/* Gives a state to a thread that was not created through a hook. Returns NULL if there is no memory. */
struct thread *threads_adopt(void);

/* Does the same from the handler of Sonde's signal, which may have interrupted the allocator and have little stack. */
struct thread *threads_adopt_in_handler(ucontext_t *context);

/* Call this in the child of a fork, where every thread but the calling one is gone, and so are all timers. */
void threads_after_fork(void);
