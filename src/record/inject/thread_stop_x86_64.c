#include "record/inject/thread_stop.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/pidfd.h"
#include "record/remote/remote_process.h"
#include "region/own_signal.h"

#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

#define STOP_PATIENCE (2 * NS_PER_SECOND)
#define DELIVERY_PATIENCE (10 * NS_PER_MS)

enum {
    ROUNDS_OF_WATCHING = 16,     /* Running threads are only looked at in these, to learn which of them write. */
    ROUNDS_WITHOUT_PARENTS = 64, /* Only after these is a thread stopped whose SIGCHLD could wake another. */
};

/* From the best to the worst. */
enum promise {
    WAITS,
    WAITS_WITH_TIMEOUT, /* The call is made again with its whole timeout, and so may return late. */
    MAY_WAKE_ANOTHER,   /* If a child of its own ends during the stop, the ignored SIGCHLD wakes another thread. */
    RUNS,
    OF_NO_USE,
};

bool system_call_only_waits(uint64_t number, const uint64_t arguments[6])
{
    /* clang-format off */
    static const uint16_t calls[] = {
        SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6, SYS_read,
        SYS_readv, SYS_accept, SYS_accept4, SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall, SYS_pause,
        SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_wait4, SYS_waitid, SYS_msgrcv, SYS_mq_timedreceive, SYS_semop,
        SYS_semtimedop, SYS_flock, SYS_fcntl, SYS_io_getevents, SYS_open, SYS_openat,
    };
    /* clang-format on */
    unsigned operation = (unsigned)arguments[1] & (unsigned)FUTEX_CMD_MASK;
    if (number == SYS_futex)
        return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET;
    if (number == SYS_recvfrom || number == SYS_recvmsg)
        return !(arguments[number == SYS_recvfrom ? 3 : 2] & MSG_WAITALL);
    if (number == SYS_io_uring_enter)
        return (uint32_t)arguments[1] == 0; /* It submits nothing. */
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (calls[i] == number)
            return true;
    return false;
}

static bool may_be_cut_short(uint64_t number, const uint64_t arguments[6])
{
    if (number == SYS_write || number == SYS_sendto)
        return arguments[2] > PIPE_BUF;
    if (number == SYS_recvfrom || number == SYS_recvmsg)
        return !system_call_only_waits(number, arguments);
    return number == SYS_writev || number == SYS_sendmsg || number == SYS_sendfile || number == SYS_splice;
}

static bool restarts_its_timeout(uint64_t number, const uint64_t arguments[6])
{
    if (number == SYS_epoll_wait || number == SYS_epoll_pwait)
        return (int)arguments[3] >= 0;
    return ((number == SYS_epoll_pwait2 || number == SYS_semtimedop) && arguments[3]) ||
           (number == SYS_rt_sigtimedwait && arguments[2]) || (number == SYS_io_getevents && arguments[4]);
}

/* The file says "running", or "-1 SP PC", or "NUMBER ARGUMENTS... SP PC". */
static enum promise judge(struct thread_chooser *chooser, pid_t tid)
{
    char text[256], *at = text;
    if (!remote_read_text(text, sizeof text, "/proc/%d/task/%d/syscall", (int)chooser->target->pid, (int)tid))
        return OF_NO_USE;
    if (*text == 'r')
        return chooser->rounds > ROUNDS_OF_WATCHING && !map_find(&chooser->writers, (uint64_t)tid) ? RUNS : OF_NO_USE;
    uint64_t number = strtoull(at, &at, 10), arguments[6], earlier_sp;
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        arguments[i] = strtoull(at, &at, 16);
    if (may_be_cut_short(number, arguments))
        map_put(&chooser->writers, (uint64_t)tid, 1);
    struct process_stat stat;
    if (!system_call_only_waits(number, arguments) ||
        (map_get(&chooser->passed_over, (uint64_t)tid, &earlier_sp) && earlier_sp == strtoull(at, NULL, 16)) ||
        !process_stat_read(tid, &stat) || stat.state != 'S')
        return OF_NO_USE;
    return restarts_its_timeout(number, arguments) ? WAITS_WITH_TIMEOUT : WAITS;
}

uint64_t signals_ignored_by(const char *status)
{
    uint64_t by_default = SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH);
    uint64_t ignored = strtoull(task_status_field(status, "SigIgn"), NULL, 16) & ~SIGNAL_BIT(SONDE_SIGNAL);
    return ignored | (by_default & ~strtoull(task_status_field(status, "SigCgt"), NULL, 16));
}

static bool is_parent(struct thread_chooser *chooser, pid_t tid)
{
    char children[16];
    if (remote_read_text(children, sizeof children, "/proc/%d/task/%d/children", (int)chooser->target->pid, (int)tid))
        map_put(&chooser->parents, (uint64_t)tid, 1);
    return map_find(&chooser->parents, (uint64_t)tid);
}

/* Each round begins at another thread, so that equals take turns. */
static pid_t choose(struct thread_chooser *chooser)
{
    CLEANUP(vec_deinit) tid_vec tids = {0};
    remote_list_threads(chooser->target->pid, &tids);
    char status[TASK_STATUS_SIZE];
    bool spares_parents = tids.count > 1 &&
                          remote_read_text(status, sizeof status, "/proc/%d/status", (int)chooser->target->pid) &&
                          signals_ignored_by(status) & SIGNAL_BIT(SIGCHLD);
    pid_t best = 0;
    enum promise best_promise = OF_NO_USE;
    for (size_t i = 0; i < tids.count && best_promise != WAITS; i++) {
        pid_t tid = tids.items[(i + chooser->rounds) % tids.count];
        enum promise promise = judge(chooser, tid);
        if (spares_parents && is_parent(chooser, tid))
            promise = chooser->rounds > ROUNDS_WITHOUT_PARENTS ? MAX(promise, MAY_WAKE_ANOTHER) : OF_NO_USE;
        if (promise < best_promise) {
            best = tid;
            best_promise = promise;
        }
    }
    chooser->rounds++;
    return best;
}

/* WNOWAIT leaves a signal that has stopped the thread with the kernel, which delivers it if this process is killed. */
static bool await_stop(pid_t tid, int64_t patience_ns, siginfo_t *event)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    struct timespec patience = clock_timespec(patience_ns);
    do {
        *event = (siginfo_t){0};
        if (waitid(P_PID, (id_t)tid, event, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0 || event->si_pid)
            return true;
    } while (sigtimedwait(&child, NULL, &patience) > 0 || errno == EINTR);
    return false;
}

/* epoll_wait() and a few other calls fail with EINTR at any stop. With this result instead, the kernel makes the call
 * again unless a handler runs, which is how it would have gone without the stop. close() must never be repeated. */
static bool read_registers(struct stopped_thread *thread)
{
    struct user_regs_struct *regs = &thread->regs;
    if (ptrace(PTRACE_GETREGS, thread->tid, NULL, regs) != 0)
        return false;
    if ((int64_t)regs->orig_rax < 0 || (int64_t)regs->rax != -EINTR || regs->orig_rax == SYS_close)
        return true;
    regs->rax = (uint64_t)RESTART_UNLESS_HANDLED;
    return ptrace(PTRACE_SETREGS, thread->tid, NULL, regs) == 0;
}

struct error *thread_chooser_stop(struct thread_chooser *chooser, struct stopped_thread *thread)
{
    const struct target *target = chooser->target;
    struct stopped_thread chosen = {.tid = choose(chooser)};
    *thread = (struct stopped_thread){0};
    if (!chosen.tid)
        return NULL;
    if (ptrace(PTRACE_SEIZE, chosen.tid, NULL, NULL) != 0) {
        struct process_stat stat;
        bool is_ending = errno == ESRCH || !process_stat_read(chosen.tid, &stat) || strchr("ZX", stat.state);
        return is_ending ? NULL : target_refuse_permission(target, chosen.tid);
    }
    chosen.stopped_at = clock_realtime_ns();
    ptrace(PTRACE_INTERRUPT, chosen.tid, NULL, NULL);
    siginfo_t event;
    if (!await_stop(chosen.tid, STOP_PATIENCE, &event))
        return error_hint(error_new(STATUS_FAILED, "a thread of %s did not stop", target->label),
                          "It may be frozen, or waiting for a disk. Try again when it runs.");
    if (event.si_code != CLD_TRAPPED || !read_registers(&chosen)) {
        waitpid(chosen.tid, NULL, __WALL | WNOHANG); /* An ended thread stays until its tracer has seen that. */
        return NULL;
    }
    if (event.si_status == (PTRACE_EVENT_STOP << 8 | SIGTRAP)) {
        *thread = chosen;
        return NULL;
    }
    /* A signal came first. It is either about to be delivered, or has stopped the whole process. */
    bool is_delivery = event.si_status >> 8 == 0;
    ptrace(PTRACE_DETACH, chosen.tid, NULL, (uintptr_t)(is_delivery ? event.si_status : 0));
    return is_delivery ? NULL : target_refuse_stopped(target);
}

bool stopped_thread_is_waiting(const struct stopped_thread *thread)
{
    int64_t result = (int64_t)thread->regs.rax;
    return (int64_t)thread->regs.orig_rax >= 0 &&
           (result == RESTART_UNLESS_HANDLER_OBJECTS || result == RESTART_ALWAYS || result == RESTART_UNLESS_HANDLED ||
            result == RESTART_WITH_TIME_LEFT);
}

void thread_chooser_pass_over(struct thread_chooser *chooser, const struct stopped_thread *thread)
{
    if (stopped_thread_is_waiting(thread))
        map_put(&chooser->passed_over, (uint64_t)thread->tid, thread->regs.rsp);
}

static bool is_sample(const siginfo_t *info)
{
    return info->si_signo == SONDE_SIGNAL && info->si_code == SI_TIMER;
}

/* Waking a thread for the stop takes some of its CPU time, in which the runtime's timer may fire. */
static bool has_sample_pending(pid_t tid)
{
    siginfo_t next;
    uint64_t mask;
    return ptrace(PTRACE_PEEKSIGINFO, tid, &(struct __ptrace_peeksiginfo_args){.nr = 1}, &next) == 1 &&
           is_sample(&next) && ptrace(PTRACE_GETSIGMASK, tid, sizeof mask, &mask) == 0 &&
           !(mask & SIGNAL_BIT(SONDE_SIGNAL));
}

/* A sample would make the interrupted call fail, so the thread goes on until it is about to get one, and that is then
 * withheld. The kernel may drop it first, if its timer has been set anew. Returns a signal that is due instead, or 0.
 */
static int drop_samples(struct stopped_thread thread)
{
    while (read_registers(&thread) && stopped_thread_is_waiting(&thread) && has_sample_pending(thread.tid)) {
        siginfo_t event, due;
        ptrace(PTRACE_CONT, thread.tid, NULL, NULL);
        if (!await_stop(thread.tid, DELIVERY_PATIENCE, &event)) {
            ptrace(PTRACE_INTERRUPT, thread.tid, NULL, NULL);
            await_stop(thread.tid, STOP_PATIENCE, &event);
        }
        bool is_delivery = event.si_code == CLD_TRAPPED && event.si_status >> 8 == 0;
        if (is_delivery && ptrace(PTRACE_GETSIGINFO, thread.tid, NULL, &due) == 0 && !is_sample(&due))
            return read_registers(&thread) ? due.si_signo : 0;
    }
    return 0;
}

void stopped_thread_release(const struct stopped_thread *thread)
{
    if (ptrace(PTRACE_DETACH, thread->tid, NULL, (uintptr_t)drop_samples(*thread)) != 0)
        waitpid(thread->tid, NULL, __WALL | WNOHANG);
}

void thread_chooser_deinit(struct thread_chooser *chooser)
{
    map_deinit(&chooser->passed_over);
    map_deinit(&chooser->writers);
    map_deinit(&chooser->parents);
}
