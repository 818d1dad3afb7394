/* Switching the runtime's modes: the mailbox, the settings in force, and pausing every thread's work. */
#pragma once

#include "runtime/thread.h"

/* Where a thread is when it polls, which limits what it may do. */
enum control_context {
    CONTROL_IN_HOOK,      /* at the outermost entry of an allocator hook: it may call the allocator */
    CONTROL_IN_PROGRAM,   /* anywhere outside the hooks, perhaps in a signal handler */
    CONTROL_IN_ALLOCATOR, /* in a handler that interrupted a hook, which will go on using the region */
};

/* For a new region: puts its first settings in force. A `watched` image stays ready for phases with nothing on. */
void control_begin(const struct region_settings *settings, bool watched);

/* Serves the mailbox, if it asks for attention and no other thread is at it. The thread must be THREAD_BUSY. */
void control_poll(struct thread *self, enum control_context context);

/* A private copy, so that a writer of the region cannot change it under a thread. */
const struct region_settings *control_settings(void);

/* Differs between any two gates of this process, in whichever image. */
uint64_t control_era(uint32_t gate);

/* Waits until no other thread is inside a hook, and keeps them out: until control_resume() their hooks pass
 * through, uncounted, or wait if the caller is a leak scan.
 * Returns false, having resumed, if one does not come out within a few seconds. */
bool control_pause(const struct thread *self);
void control_resume(void);
bool control_is_paused(void);
