#include "runtime/cpu/earlier_threads.h"

#include "runtime/cpu/signals.h"
#include "runtime/os/descriptors.h"
#include "runtime/os/private.h"
#include "runtime/os/proc.h"
#include "runtime/signals/alternate_stack.h"
#include "runtime/threads.h"

enum {
    MOST_THREADS = 1 << 17,
    RETRY_NANOSECONDS = 10000000, /* of CPU time, for a thread that could not join at the first signal */
};

static const char cookie;
static struct invitation {
    int timer, tid;
} * timers;
static size_t timer_count;

struct listing {
    int caller, helper;
};

static void invite(void *context, int tid)
{
    const struct listing *listing = context;
    if (tid == listing->caller || tid == listing->helper)
        return;
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SONDE_SIGNAL, .sigev_value.sival_ptr = (void *)&cookie};
    event._sigev_un._tid = tid;
    long result = timer_count < MOST_THREADS
                      ? sys(timer_create, sys_thread_clock(tid), &event, &timers[timer_count].timer)
                      : -ENOMEM;
    struct itimerspec times = {.it_value = to_timespec(1), .it_interval = to_timespec(RETRY_NANOSECONDS)};
    if (result == 0) {
        timers[timer_count].tid = tid;
        sys(timer_settime, timers[timer_count++].timer, 0, &times, 0);
    } else if (result != -EINVAL) { /* That means that the thread has ended. */
        count_loss(REGION_UNSAMPLED_THREADS);
    }
}

static void invite_all(void *context)
{
    struct listing *listing = context;
    listing->helper = (int)sys(gettid);
    if (!timers || !proc_visit_threads(invite, listing))
        count_loss(REGION_UNSAMPLED_THREADS);
}

void earlier_threads_invite(const struct thread *self)
{
    if (!timers)
        timers = private_alloc_sparse(MOST_THREADS * sizeof *timers, 0);
    descriptors_run(invite_all, &(struct listing){.caller = self->tid});
}

void earlier_threads_forget(void)
{
    while (timer_count)
        sys(timer_delete, timers[--timer_count].timer);
}

void earlier_threads_postpone(void)
{
    struct itimerspec times = {to_timespec(RETRY_NANOSECONDS), to_timespec(RETRY_NANOSECONDS)};
    int tid = (int)sys(gettid);
    for (size_t i = 0; i < timer_count; i++)
        if (timers[i].tid == tid)
            sys(timer_settime, timers[i].timer, 0, &times, 0);
}

void earlier_threads_after_fork(void)
{
    timer_count = 0;
}

static void join(void *info)
{
    struct thread *self = thread_enter();
    if (!self)
        return;
    sys(timer_settime, ((const siginfo_t *)info)->si_timerid, 0, &(struct itimerspec){0}, 0);
    thread_leave(self);
}

bool earlier_threads_on_signal(const siginfo_t *info, ucontext_t *context)
{
    if (info->si_code != SI_TIMER || info->si_value.sival_ptr != &cookie)
        return false;
    struct thread *self = current_thread ? current_thread : threads_adopt_in_handler(context);
    if (!self || load_relaxed(&self->state) != THREAD_IDLE)
        return true;
    if (alternate_stack_is_own(self, (uintptr_t)&self))
        join((void *)info);
    else
        arch_call_on_stack((void *)info, join, self);
    return true;
}
