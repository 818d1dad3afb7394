#include "record/inject/seccomp.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "record/inject/helper_process.h"
#include "record/remote/remote_process.h"
#include "region/injection.h"

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

#define REMEDY "Without --inject, sonde attach still gives its CPU, waiting and memory ledger."

/* These are the calls of the detour, of dlopen(), and of the runtime under an attach. A test compares the
 * list with the runtime's source. */
/* clang-format off */
#define SYSTEM_CALLS(X)                                                                                                \
    X(brk) X(clock_getres) X(clock_gettime) X(clone) X(close) X(close_range) X(faccessat) X(fcntl) X(fstat) X(futex)   \
    X(getdents64) X(getpid) X(getppid) X(getrusage) X(gettid) X(madvise) X(membarrier) X(memfd_create) X(kill)         \
    X(mmap) X(mprotect) X(mremap) X(msync) X(munmap) X(newfstatat) X(openat) X(prctl) X(pread64) X(prlimit64)          \
    X(process_vm_readv) X(read) X(readlinkat) X(restart_syscall) X(rt_sigaction) X(rt_sigpending) X(rt_sigprocmask)    \
    X(rt_sigtimedwait) X(rt_tgsigqueueinfo) X(sched_yield) X(shmat) X(shmctl) X(shmget) X(sigaltstack) X(sysinfo)      \
    X(tgkill) X(timer_create) X(timer_delete) X(timer_settime) X(exit) X(rt_sigreturn) X(pidfd_open) X(ppoll)
#define AVOIDABLE_CALLS(X) X(ioctl, NO_PERF) X(perf_event_open, NO_PERF) X(mincore, NO_MINCORE)
/* clang-format on */

#define DESCRIBE(name) {SYS_##name, #name},
#define DESCRIBE_AVOIDABLE(name, limit) {SYS_##name, #name, REGION_LIMIT_##limit},
static const struct system_call {
    uint32_t number;
    const char *name;
    uint32_t limit; /* This keeps the runtime from making the call, or is 0 if nothing does. */
} system_calls[] = {SYSTEM_CALLS(DESCRIBE) AVOIDABLE_CALLS(DESCRIBE_AVOIDABLE)};

/* ---- Running a filter without knowing the arguments ---- */

/* What is known of the accumulator when an instruction is reached. */
struct knowledge {
    enum {
        UNREACHED,
        KNOWN,
        VARIES
    } kind;
    uint32_t value;
};

static void reach(struct knowledge *states, size_t count, size_t index, struct knowledge state)
{
    if (index >= count)
        return;
    bool agrees = states[index].kind == KNOWN && state.kind == KNOWN && states[index].value == state.value;
    states[index] = states[index].kind == UNREACHED || agrees ? state : (struct knowledge){VARIES};
}

static bool is_fatal(uint32_t verdict)
{
    uint32_t action = verdict & SECCOMP_RET_ACTION_FULL;
    return action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG && action != SECCOMP_RET_ERRNO &&
           action != SECCOMP_RET_TRACE && action != SECCOMP_RET_USER_NOTIF;
}

static bool jump_is_taken(const struct sock_filter *jump, uint32_t value)
{
    unsigned test = BPF_OP(jump->code);
    return test == BPF_JEQ   ? value == jump->k
           : test == BPF_JGT ? value > jump->k
           : test == BPF_JGE ? value >= jump->k
                             : value & jump->k;
}

static struct knowledge after(const struct sock_filter *step, struct knowledge state, uint32_t number)
{
    if (step->code == (BPF_LD | BPF_W | BPF_ABS) && step->k == offsetof(struct seccomp_data, nr))
        return (struct knowledge){KNOWN, number};
    if (step->code == (BPF_LD | BPF_W | BPF_ABS) && step->k == offsetof(struct seccomp_data, arch))
        return (struct knowledge){KNOWN, AUDIT_ARCH_X86_64};
    if (step->code == (BPF_ALU | BPF_AND | BPF_K))
        return (struct knowledge){state.kind, state.value & step->k};
    return (struct knowledge){VARIES};
}

/* Jumps only lead forwards, so one pass follows every path. A test of something unknown goes both ways. */
static bool may_kill(const struct sock_filter *filter, size_t count, uint32_t number)
{
    CLEANUP(free) struct knowledge *states = xcalloc(count, sizeof *states);
    states[0].kind = VARIES;
    for (size_t i = 0; i < count; i++) {
        const struct sock_filter *step = &filter[i];
        struct knowledge state = states[i];
        if (state.kind == UNREACHED)
            continue;
        if (BPF_CLASS(step->code) == BPF_RET) {
            if (BPF_RVAL(step->code) != BPF_K || is_fatal(step->k))
                return true;
        } else if (step->code == (BPF_JMP | BPF_JA)) {
            reach(states, count, i + 1 + step->k, state);
        } else if (BPF_CLASS(step->code) == BPF_JMP) {
            bool is_decided = state.kind == KNOWN && BPF_SRC(step->code) == BPF_K;
            if (!is_decided || jump_is_taken(step, state.value))
                reach(states, count, i + 1 + step->jt, state);
            if (!is_decided || !jump_is_taken(step, state.value))
                reach(states, count, i + 1 + step->jf, state);
        } else {
            reach(states, count, i + 1, after(step, state, number));
        }
    }
    return false;
}

/* ---- A filter that cannot be read ---- */

/* Runs in a helper process. With these arguments each call fails, or changes nothing. */
static struct error *try_calls(void *unused)
{
    (void)unused;
    syscall(SYS_kill, getpid(), 0);
    for (const struct system_call *call = system_calls; call < system_calls + COUNT_OF(system_calls); call++)
        if (call->number != SYS_kill && call->number != SYS_exit && call->number != SYS_rt_sigreturn &&
            call->number != SYS_restart_syscall)
            syscall(call->number, -1L, -1L, -1L, -1L, -1L, -1L);
    return NULL;
}

/* The status has the number of filters only since Linux 5.9. */
static long count_filters(const char *status)
{
    return strtol(task_status_field(status, "Seccomp_filters"), NULL, 10);
}

/* In one container, sonde and the process have the container's filters. If the process has added none, sonde can try
 * the calls on itself. */
static bool has_same_harmless_filters(const struct target *target)
{
    char own[TASK_STATUS_SIZE], other[TASK_STATUS_SIZE];
    CLEANUP(free) char *namespace = xformat("/proc/%d/ns/mnt", (int)target->viewer);
    struct stat own_mounts, other_mounts;
    if (!remote_read_text(own, sizeof own, "/proc/self/status") ||
        !remote_read_text(other, sizeof other, "/proc/%d/status", (int)target->viewer) || !count_filters(own) ||
        count_filters(own) != count_filters(other) || stat("/proc/self/ns/mnt", &own_mounts) != 0 ||
        stat(namespace, &other_mounts) != 0 || own_mounts.st_ino != other_mounts.st_ino)
        return false;
    CLEANUP(error_free) struct error *death = helper_process_run(try_calls, own, 0);
    return !death;
}

/* ---- The checks ---- */

struct error *seccomp_check_modes(const struct target *target, bool *has_filters)
{
    CLEANUP(vec_deinit) tid_vec tids = {0};
    remote_list_threads(target->pid, &tids);
    long first = -1;
    VEC_FOREACH (tid, &tids) {
        char status[TASK_STATUS_SIZE];
        if (!remote_read_text(status, sizeof status, "/proc/%d/task/%d/status", (int)target->pid, (int)*tid) ||
            strchr("ZX", *task_status_field(status, "State")) ||
            strtol(task_status_field(status, "Threads"), NULL, 10) == 0)
            continue;
        long mode = strtol(task_status_field(status, "Seccomp"), NULL, 10);
        long filters = mode ? MAX(count_filters(status), 1) : 0;
        if (mode == SECCOMP_MODE_STRICT || (first >= 0 && filters != first))
            return error_hint(error_new(STATUS_NOT_PERMITTED,
                                        "%s has %s, which could kill it for the runtime's system calls", target->label,
                                        mode == SECCOMP_MODE_STRICT ? "seccomp's strict mode"
                                                                    : "a seccomp filter on some of its threads"),
                              REMEDY);
        first = filters;
    }
    *has_filters = first > 0;
    return NULL;
}

struct error *seccomp_check_filters(const struct target *target, pid_t tid, uint32_t *limits)
{
    CLEANUP(free) struct sock_filter *filter = xcalloc(BPF_MAXINSNS, sizeof *filter);
    uintptr_t index = 0;
    for (long count; (count = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, filter)) > 0; index++) {
        for (const struct system_call *call = system_calls; call < system_calls + COUNT_OF(system_calls); call++) {
            bool is_dangerous = may_kill(filter, (size_t)count, call->number);
            *limits |= is_dangerous ? call->limit : 0;
            if (is_dangerous && !call->limit)
                return error_hint(
                    error_new(STATUS_NOT_PERMITTED, "%s has a seccomp filter that could kill it for calling %s",
                              target->label, call->name),
                    "Let the filter fail calls instead (in systemd, SystemCallErrorNumber=EPERM). " REMEDY);
        }
    }
    if ((index && errno == ENOENT) || has_same_harmless_filters(target))
        return NULL;
    return error_hint(error_new(STATUS_NOT_PERMITTED,
                                "%s has a seccomp filter that could kill it, and sonde may not read it", target->label),
                      "Run as root, outside any container: reading a filter takes CAP_SYS_ADMIN. " REMEDY);
}
