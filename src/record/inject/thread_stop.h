/* Chooses a thread of another process and stops it, in such a way that it can be let go with no trace of the stop.
 *
 * Stopping a thread interrupts its system call. Most calls are then made again, but a long write would return early, so
 * threads are first looked at through /proc. */
#pragma once

#include <sys/user.h>

#include "base/map.h"
#include "record/inject/target.h"

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))

/* The kernel's results for a call that is to be made again. A program never sees them. */
enum {
    RESTART_UNLESS_HANDLER_OBJECTS = -512, /* ERESTARTSYS: SA_RESTART decides. */
    RESTART_ALWAYS = -513,                 /* ERESTARTNOINTR */
    RESTART_UNLESS_HANDLED = -514,         /* ERESTARTNOHAND */
    RESTART_WITH_TIME_LEFT = -516,         /* ERESTART_RESTARTBLOCK: through restart_syscall(). */
};

struct stopped_thread {
    pid_t tid;
    struct user_regs_struct regs;
    int64_t stopped_at; /* on the real-time clock, which every namespace shares */
};

/* Whether the thread was waiting in a system call, to which it has to go back. */
bool stopped_thread_is_waiting(const struct stopped_thread *thread);

/* Whether the system call only waits, and has done nothing until it returns. */
bool system_call_only_waits(uint64_t number, const uint64_t arguments[6]);

/* The signals that a process ignores, from the text of its status. The kernel drops them as they are sent, unless the
 * thread that they are sent to is traced or has them blocked. Then it wakes another thread to drop them, which makes a
 * call like epoll_wait() fail with EINTR there. */
uint64_t signals_ignored_by(const char *status);

/* Zeroed but for the target, this is ready. */
struct thread_chooser {
    const struct target *target;
    unsigned rounds;
    struct map passed_over; /* From each sleeping thread that has been of no use to the stack pointer that it had. */
    struct map writers;     /* The threads that have been seen in a call that a stop would cut short. */
    struct map parents;     /* The threads that have been seen with a child, whose end sends them SIGCHLD. */
};

void thread_chooser_deinit(struct thread_chooser *chooser);
DEFINE_DEINIT(thread_chooser_deinit, struct thread_chooser)

/* Stops the most promising thread. `thread->tid` is 0 if there is none just now. */
struct error *thread_chooser_stop(struct thread_chooser *chooser, struct stopped_thread *thread);

/* Keeps a waiting thread from being stopped again at the same place. */
void thread_chooser_pass_over(struct thread_chooser *chooser, const struct stopped_thread *thread);

void stopped_thread_release(const struct stopped_thread *thread);
