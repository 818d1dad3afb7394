#include "record/inject/detour.h"

#include <cpuid.h>
#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/pidfd.h"
#include "record/inject/detour_calls.h"
#include "record/inject/detour_frame_x86_64.h"
#include "record/inject/helper_process.h"
#include "record/inject/safe_point.h"
#include "record/inject/seccomp.h"

/* A thread raises these itself, and they would kill it if they were blocked. */
#define FAULT_SIGNALS (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGTRAP))
/* All parts of the CPU's state but the protection keys and the AMX tiles, which no code on a detour touches. */
#define VECTOR_PARTS (~(UINT64_C(1) << 9 | UINT64_C(3) << 17))
#define REPORT_PATIENCE (30 * NS_PER_SECOND)
#define FILTER_PATIENCE (5 * NS_PER_SECOND)

enum {
    VECTOR_ALIGNMENT = 64,
    SYSCALL_INSTRUCTION_SIZE = 2,
    RETRY_PAUSE_US = 500,
    REPORT_PAUSE_US = 200,
};

extern const char detour_code[], detour_code_end[];

/* This lies just below the red zone. Below it come the calls, the vector state, and the stack of the detour. */
struct frame {
    uint64_t vector_state, vector_parts;
    uint64_t first_call;
    uint64_t errno_location;
    int64_t dlerror_from_errno;
    uint64_t detour_mask, own_mask;
    uint64_t interrupting_signals; /* If one of these is pending and has a handler, the system call fails with EINTR, */
    uint64_t restarting_flags;     /* unless the handler has one of these flags. */
    uint64_t scratch[4];
    uint64_t r15, r14, r13, r12, r11, r10, r9, r8, rbp, rdi, rsi, rdx, rcx, rbx, rax, flags, rip;
};
_Static_assert(offsetof(struct frame, detour_mask) == FRAME_DETOUR_MASK &&
                   offsetof(struct frame, scratch) == FRAME_SCRATCH && offsetof(struct frame, rax) == FRAME_RAX &&
                   sizeof(struct frame) == FRAME_RIP + sizeof(uint64_t),
               "the code knows the frame");
_Static_assert(offsetof(struct detour_call, result_to) == CALL_RESULT_TO &&
                   offsetof(struct detour_call, next) == CALL_NEXT,
               "the code knows a call");

/* 0 if the CPU or the kernel lacks XSAVE. */
static size_t vector_state_size(void)
{
    unsigned a = 0, size = 0, features = 0, d = 0;
    __get_cpuid(1, &a, &size, &features, &d);
    return features & bit_OSXSAVE && __get_cpuid_count(0xd, 0, &a, &size, &features, &d) ? size : 0;
}

/* ---- Sending a thread off ---- */

/* The kernel restarts a call by going back to its instruction with the call's number in place, and so does the frame.
 * `mask_in_call` differs from the thread's own mask in a call that brings a mask, such as ppoll(). */
static void plan_restart(struct frame *frame, const struct stopped_thread *thread, uint64_t mask_in_call)
{
    int64_t how = (int64_t)thread->regs.rax;
    frame->rip -= SYSCALL_INSTRUCTION_SIZE;
    frame->rax = how == RESTART_WITH_TIME_LEFT ? SYS_restart_syscall : thread->regs.orig_rax;
    frame->interrupting_signals = how == RESTART_ALWAYS ? 0 : ~(frame->own_mask | mask_in_call);
    frame->restarting_flags = how == RESTART_UNLESS_HANDLER_OBJECTS ? SA_RESTART : 0;
}

static bool write_memory(const struct target *target, uint64_t address, const void *bytes, size_t size)
{
    return pwrite(target->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

/* Unlike /proc/PID/mem, ptrace may write to code under every kernel setting. */
static bool write_code(const struct target *target, pid_t tid)
{
    char present[TARGET_SPARE_CODE];
    size_t size = (size_t)(detour_code_end - detour_code);
    if (!target_read(target, target->spare_code, present, size))
        return false;
    if (memcmp(present, detour_code, size) == 0)
        return true;
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, detour_code + at, sizeof word);
        if (ptrace(PTRACE_POKETEXT, tid, target->spare_code + at, word) != 0)
            return false;
    }
    return true;
}

/* Until the registers are set, nothing that the process uses has changed. From then on, it needs no help. */
static bool send_off(const struct target *target, const struct stopped_thread *thread, const char *status,
                     const struct detour_task *task)
{
    struct user_regs_struct regs = thread->regs;
    uint64_t frame_at = regs.rsp - RED_ZONE - sizeof(struct frame);
    uint64_t calls_at = (frame_at - sizeof(struct detour_calls)) & -(uint64_t)VECTOR_ALIGNMENT;
    size_t vector_size = vector_state_size();
    struct frame frame = {.vector_state = (calls_at - vector_size) & -(uint64_t)VECTOR_ALIGNMENT,
                          .vector_parts = VECTOR_PARTS,
                          .first_call = calls_at,
                          .errno_location = target->functions.errno_location,
                          .dlerror_from_errno = target->dlerror_from_errno,
                          .r15 = regs.r15,
                          regs.r14,
                          regs.r13,
                          regs.r12,
                          regs.r11,
                          regs.r10,
                          regs.r9,
                          regs.r8,
                          regs.rbp,
                          regs.rdi,
                          regs.rsi,
                          regs.rdx,
                          regs.rcx,
                          regs.rbx,
                          regs.rax,
                          regs.eflags,
                          regs.rip};
    if (ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof frame.own_mask, &frame.own_mask) != 0)
        return false;
    frame.detour_mask = frame.own_mask | ~(FAULT_SIGNALS | signals_ignored_by(status));
    if (stopped_thread_is_waiting(thread))
        plan_restart(&frame, thread, strtoull(task_status_field(status, "SigBlk"), NULL, 16));
    struct detour_calls calls;
    detour_calls_init(&calls, calls_at, target, task);
    CLEANUP(free) char *zeros = xcalloc(1, vector_size); /* XSAVE leaves parts of its header as they are. */
    if (!write_memory(target, frame_at, &frame, sizeof frame) ||
        !write_memory(target, calls_at, &calls, sizeof calls) ||
        !write_memory(target, frame.vector_state, zeros, vector_size) ||
        !write_memory(target, target->spare_data, zeros, sizeof(struct detour_report)) ||
        !write_code(target, thread->tid))
        return false;

    regs.rip = target->spare_code;
    regs.rsp = frame.vector_state;
    regs.rbx = frame_at;
    regs.orig_rax = UINT64_MAX; /* The kernel is not to restart anything. */
    if (ptrace(PTRACE_SETREGS, thread->tid, NULL, &regs) != 0)
        return false;
    /* The code begins by doing this too, but a signal that is already pending would come before it. */
    ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof frame.detour_mask, &frame.detour_mask);
    return true;
}

/* ---- Trying until it works ---- */

static struct error *check_still_there(const struct target *target)
{
    char byte;
    struct process_stat stat;
    if (target_read(target, target->spare_code, &byte, sizeof byte))
        return NULL;
    if (!process_stat_read(target->pid, &stat) || strchr("ZX", stat.state))
        return error_new(STATUS_NO_PROCESS, "%s has ended", target->label);
    struct error *error = error_new(STATUS_FAILED, "%s has become another program", target->label);
    error->errno_value = EAGAIN;
    return error_hint(error, "Try again.");
}

/* The time is written last. It is read twice, because its two words may be caught one at a time. */
static struct error *await_report(const struct target *target, struct detour_report *report)
{
    for (int64_t deadline = clock_monotonic_ns() + REPORT_PATIENCE; clock_monotonic_ns() < deadline;) {
        bool is_finished = target_read(target, target->spare_data, report, sizeof *report) && report->finished.tv_sec;
        usleep(REPORT_PAUSE_US);
        if (is_finished && target_read(target, target->spare_data, report, sizeof *report))
            return NULL;
        TRY(check_still_there(target));
    }
    return error_hint(error_new(STATUS_FAILED, "a thread of %s has not finished loading the runtime", target->label),
                      "The process may be stopped or short of CPU. The thread will finish by itself when it can.");
}

static struct error *give_up(const struct target *target, const char *objection)
{
    struct error *error =
        error_new(STATUS_FAILED, "no thread of %s came to a point where it is safe to inject; the last one was %s",
                  target->label, objection);
    error->errno_value = EAGAIN;
    return error_hint(error, "Nothing was changed. Try again, or start it with LD_PRELOAD=libsonde.so.");
}

#define NO_CANDIDATE "in a system call that cannot be interrupted safely"

/* Lets the thread go, and returns NULL if it is on its detour. */
static const char *try_thread(struct safe_point_judge *judge, struct thread_chooser *chooser,
                              const struct stopped_thread *thread, const struct detour_task *task)
{
    char status[TASK_STATUS_SIZE];
    remote_read_text(status, sizeof status, "/proc/%d/task/%d/status", (int)judge->target->pid, (int)thread->tid);
    const char *objection = safe_point_objection(judge, thread, status);
    if (!objection && !send_off(judge->target, thread, status, task))
        objection = "on a stack that could not be written to";
    if (objection)
        thread_chooser_pass_over(chooser, thread);
    stopped_thread_release(thread);
    return objection;
}

struct error *detour_run(const struct target *target, const struct detour_task *task, int64_t deadline,
                         struct detour_report *report, int64_t *longest_pause)
{
    CLEANUP(safe_point_judge_deinit) struct safe_point_judge judge;
    safe_point_judge_init(&judge, target);
    CLEANUP(thread_chooser_deinit) struct thread_chooser chooser = {target};
    const char *objection = NO_CANDIDATE;
    /* A memfd that is left open would stay for good, so that task goes on even if sonde has gone. */
    for (; task->memfd_to_close || !helper_process_is_abandoned(); usleep(RETRY_PAUSE_US)) {
        struct stopped_thread thread;
        TRY(check_still_there(target));
        TRY(thread_chooser_stop(&chooser, &thread));
        if (thread.tid && (objection = try_thread(&judge, &chooser, &thread, task))) {
            *longest_pause = MAX(*longest_pause, clock_realtime_ns() - thread.stopped_at);
        } else if (thread.tid) {
            TRY(await_report(target, report));
            int64_t finished = report->finished.tv_sec * NS_PER_SECOND + report->finished.tv_nsec;
            *longest_pause = MAX(*longest_pause, finished - thread.stopped_at);
            if (!report->lock_error)
                return NULL;
            objection = "waiting for the loader, which another thread is using";
        }
        if (clock_monotonic_ns() > deadline)
            break;
    }
    return give_up(target, objection);
}

struct error *detour_check(const struct target *target, uint32_t *limits)
{
    if (!vector_state_size())
        return error_hint(error_new(STATUS_FAILED, "cannot inject into %s: this CPU lacks XSAVE", target->label),
                          "Start it with LD_PRELOAD=libsonde.so instead.");
    bool has_filters;
    TRY(seccomp_check_modes(target, &has_filters));
    CLEANUP(thread_chooser_deinit) struct thread_chooser chooser = {target};
    for (int64_t deadline = clock_monotonic_ns() + FILTER_PATIENCE; has_filters; usleep(RETRY_PAUSE_US)) {
        struct stopped_thread thread;
        TRY(check_still_there(target));
        TRY(thread_chooser_stop(&chooser, &thread));
        if (thread.tid) {
            struct error *error = seccomp_check_filters(target, thread.tid, limits);
            stopped_thread_release(&thread);
            return error;
        }
        if (clock_monotonic_ns() > deadline)
            return give_up(target, NO_CANDIDATE);
    }
    return NULL;
}
