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

/* What the program's code or environment asked for, as opposed to a recorder or `sonde ctl`. */
const struct region_settings *control_own_settings(void);
void control_set_own_settings(const struct region_settings *settings);

/* The REGION_GATE_OBSERVED that the gate should have; and giving it that, after callbacks or pools came or went. */
uint32_t control_observed_flag(void);
void control_update_observed(void);

/* In the child of a fork, where the other threads are gone. */
void control_after_fork(void);

/* For the public interface: enters the thread, serves the mailbox, and keeps everyone else from switching, scanning or
 * resetting until control_leave(). Returns 0 or a negative errno. */
int control_enter(struct thread **self);
void control_leave(struct thread *self);

/* Between those two: the program changes a setting, or starts afresh. That fails if the threads cannot be paused. */
typedef void control_edit(struct region_settings *settings, uint64_t value);
void control_change(control_edit *edit, uint64_t value);
bool control_reset(struct thread *self);

/* Differs between any two gates of this process, in whichever image. */
uint64_t control_era(uint32_t gate);

/* Waits until no other thread is inside a hook, and keeps them out: until control_resume() their hooks pass
 * through, uncounted, or wait if the caller is a leak scan.
 * Returns false, having resumed, if one does not come out within a few seconds. */
bool control_pause(const struct thread *self);
void control_resume(void);
bool control_is_paused(void);
