/* CPU sampling: a timer on each thread's own CPU clock, which therefore never wakes a sleeping thread.
 *
 * The kernel looks at such timers only on its tick, so higher rates add a perf event where that is allowed. With
 * sampling off the timer runs slowly, so that a thread which never allocates still polls the mailbox. */
#pragma once

#include <signal.h>

#include "runtime/runtime.h"

struct thread;

/* A rate that differs from every real one. */
#define SAMPLER_STALE UINT32_MAX

struct sampler {
    uint32_t hz;
    bool has_timer, stopped;
    int timer;
    uint64_t timer_period;
    void *perf;   /* the mapping that keeps the event open */
    bool expired; /* the event must be opened again */
    uint64_t perf_period;
    uint64_t clock_start; /* the thread's CPU clock when this rate began */
    uint64_t earlier_cpu; /* what that clock measured while earlier rates were on */
    uint64_t weighed;     /* the sum of the samples' weights since clock_start */
    uint32_t signal_count;
};

/* Sets the calling thread's rate. */
void sampler_configure(struct thread *self, uint32_t hz);

/* For good: the thread is ending, or has ended. */
void sampler_stop(struct thread *thread);

/* For a runtime that withdraws: removes a paused thread's timer until that thread next configures its sampler. */
void sampler_suspend(struct thread *thread);

/* Keeps the calling thread's timer from firing for the next few ticks. */
void sampler_postpone(struct thread *self);

/* Before an exec, after which a perf event's signal would kill. The next hook or tick starts it again. */
void sampler_pause(struct thread *self);

/* Makes each running thread take its next signal at once, and so notice new settings. */
void sampler_hurry_all(void);

/* Saves every thread's CPU time in its page. */
void sampler_note_clocks(void);

bool sampler_owns_signal(const siginfo_t *info);
void sampler_on_signal(struct thread *self, const siginfo_t *info, const ucontext_t *context);
