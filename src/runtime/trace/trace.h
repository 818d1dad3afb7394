/* The core of the runtime calls these to tell the tracer of new regions and of ending threads. */
#pragma once

#include "runtime/thread.h"

/* A new region is about to replace the old one, at exec, fork or reset. No other thread is in a hook. */
void trace_begin_image(void);

/* The calling thread has run its destructors. It is THREAD_BUSY. */
void trace_thread_ends(struct thread *self);

/* The thread's state is to be used afresh: by a new thread, or in a new region. The old region must not be written. */
void trace_forget(struct thread *thread);
