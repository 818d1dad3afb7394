/* The set of threads: making their state, noticing their end, and using it again. */
#pragma once

#include "runtime/thread.h"

void threads_init(void);

/* The head of a list, through `next`, that only grows at its head and may be read without a lock. */
struct thread *threads_first(void);

static inline bool thread_is_alive(const struct thread *thread)
{
    return load_acquire(&thread->life) >= THREAD_RUNNING;
}

/* State for a thread that is about to be created, or NULL; and giving it back if it was not. The calling thread must
 * be THREAD_BUSY. */
struct thread *threads_take(void);
void threads_give_back(struct thread *thread);

/* Makes `self` the calling thread's state. */
void threads_attach(struct thread *self);

/* For a thread that was not created through a hook. NULL if there is no memory. */
struct thread *threads_adopt(void);

/* In the child of a fork: every thread but the calling one is gone, and so are all timers. */
void threads_after_fork(void);
