#include "record/inject/safe_point.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "base/pidfd.h"
#include "record/remote/remote_walk.h"

enum {
    STACK_NEED = 64 * 1024,
    MAIN_STACK_GAP = 120 << 20, /* The kernel keeps at least this much free for the main stack. */
    DESCRIPTOR_WORDS = 256,     /* glibc's description of a thread, at the thread pointer, is longer than this. */
    DESCRIPTOR_TID_OFFSET = 0x2d0,
    MOST_BYTES_ABOVE_DESCRIPTOR = 64 * 1024,
    FRAMES_THAT_START_A_THREAD = 2, /* These are libc's, below main() or a thread's function. */
    LONGEST_SLEEP_FOR_A_LOCK = 5000000,
    FORKED_WITHOUT_EXEC = 0x40, /* PF_FORKNOEXEC */
    GET_RSEQ_CONFIGURATION = 0x420f,
};

void safe_point_judge_init(struct safe_point_judge *judge, const struct target *target)
{
    *judge = (struct safe_point_judge){.target = target};
    remote_process_init_unrecorded(&judge->process, target->viewer, &judge->files);
    remote_read_mappings(&judge->process);
    for (size_t i = 0; i < judge->process.mappings.count; i++)
        remote_find_mapping(&judge->process, judge->process.mappings.items[i].start);
}

void safe_point_judge_deinit(struct safe_point_judge *judge)
{
    remote_process_deinit(&judge->process);
    remote_files_deinit(&judge->files);
}

/* ---- The thread ---- */

/* glibc keeps the start and the size of a thread's stack side by side in the descriptor, which lies at the top of that
 * stack, and then the size of the guard. For the main thread it keeps none. The result is 0 if `sp` is elsewhere. */
static uint64_t room_on_thread_stack(const uint64_t *descriptor, uint64_t address, uint64_t sp)
{
    for (size_t i = 0; i + 2 < DESCRIPTOR_WORDS; i++) {
        uint64_t start = descriptor[i], end = start + descriptor[i + 1], guard = descriptor[i + 2];
        if (start && start < sp && sp < address && end - address <= MOST_BYTES_ABOVE_DESCRIPTOR && guard < sp - start)
            return sp - start - guard;
    }
    return 0;
}

static uint64_t room_on_main_stack(const struct target *target, uint64_t sp)
{
    /* The arguments and the environment count against the limit too, and may take a quarter of it. */
    char limits[4096];
    const char *line = remote_read_text(limits, sizeof limits, "/proc/%d/limits", (int)target->viewer)
                           ? strstr(limits, "Max stack size")
                           : NULL;
    uint64_t limit = line ? strtoull(line + strlen("Max stack size"), NULL, 10) : 0;
    uint64_t size = (limit ? MIN(limit, MAIN_STACK_GAP) : MAIN_STACK_GAP) / 4 * 3, used = target->main_stack_top - sp;
    return used < size ? size - used : 0;
}

/* The child of a vfork() runs with its parent's descriptor and memory. A main thread's id is 0 there if the process
 * has no libpthread, which was possible before glibc 2.34. */
static bool owns_descriptor(const uint64_t *descriptor, pid_t tid, pid_t inner_tid)
{
    pid_t owner = (pid_t)descriptor[DESCRIPTOR_TID_OFFSET / sizeof *descriptor];
    struct process_stat stat;
    return owner == inner_tid || (!owner && process_stat_read(tid, &stat) && !(stat.flags & FORKED_WITHOUT_EXEC));
}

/* The kernel would abort a restartable sequence at this stop, but not once the thread has been sent elsewhere. */
static bool is_in_restartable_sequence(const struct target *target, pid_t tid)
{
    struct {
        uint64_t area;
        uint32_t size, signature, flags, padding;
    } configuration = {0};
    uint64_t sequence = 0;
    return syscall(SYS_ptrace, GET_RSEQ_CONFIGURATION, tid, sizeof configuration, &configuration) > 0 &&
           configuration.area &&
           target_read(target, configuration.area + sizeof sequence, &sequence, sizeof sequence) && sequence;
}

static const char *judge_loader_locks(const struct target *target, pid_t inner_tid)
{
    pthread_mutex_t locks[2];
    if (!target_read(target, target->loader_lock, locks, sizeof locks))
        return "replaced by an exec";
    if (locks[0].__data.__owner == inner_tid || locks[1].__data.__owner == inner_tid ||
        (!target->functions.mutex_timedlock && (locks[0].__data.__count || locks[1].__data.__count)))
        return "inside the loader";
    return NULL;
}

/* ---- Its stack ---- */

static uint64_t address_of(const struct remote_frame *frame)
{
    return frame->address + (frame->module ? frame->module->load.bias : 0);
}

static bool is_in_libc(const struct target *target, const struct remote_frame *frame)
{
    uint64_t address = address_of(frame);
    return target_range_holds(target->libc, address) || target_range_holds(target->libpthread, address) ||
           target_range_holds(target->vdso, address);
}

/* glibc's own locks wait with FUTEX_WAIT_PRIVATE for a value other than 0. Condition variables and semaphores do not.
 */
static bool may_be_lock_of_libc(const struct user_regs_struct *regs)
{
    return regs->orig_rax == SYS_futex && (uint32_t)regs->rsi == FUTEX_WAIT_PRIVATE && (uint32_t)regs->rdx != 0;
}

/* An allocator that waits for a lock uses a futex, or sleeps for a few milliseconds at most. */
static bool may_be_lock_of_allocator(const struct target *target, const struct user_regs_struct *regs)
{
    if (regs->orig_rax == SYS_futex)
        return (regs->rsi & (unsigned)FUTEX_CMD_MASK) == FUTEX_WAIT;
    if (regs->orig_rax != SYS_nanosleep && regs->orig_rax != SYS_clock_nanosleep)
        return regs->orig_rax == SYS_restart_syscall && (uint32_t)regs->rsi == FUTEX_WAIT_PRIVATE;
    struct timespec time = {0};
    target_read(target, regs->orig_rax == SYS_nanosleep ? regs->rdi : regs->rdx, &time, sizeof time);
    return time.tv_sec == 0 && time.tv_nsec < LONGEST_SLEEP_FOR_A_LOCK;
}

/* `libc_depth` is the number of innermost frames that are the C library's. */
static const char *judge_innermost(const struct target *target, const struct stopped_thread *thread, size_t libc_depth)
{
    const struct user_regs_struct *regs = &thread->regs;
    const uint64_t arguments[] = {regs->rdi, regs->rsi, regs->rdx, regs->r10, regs->r8, regs->r9};
    bool only_waits = system_call_only_waits(regs->orig_rax, arguments);
    if (stopped_thread_is_waiting(thread)) {
        if (!only_waits)
            return "in a system call that cannot be interrupted safely";
        if (libc_depth > 1 && may_be_lock_of_libc(regs))
            return "waiting for a lock";
        return target->has_built_in_malloc && may_be_lock_of_allocator(target, regs)
                   ? "perhaps inside its built-in allocator"
                   : NULL;
    }
    if (target->has_built_in_malloc)
        return "perhaps inside its built-in allocator";
    bool reads_clock = target_range_holds(target->vdso, regs->rip) && libc_depth <= 4;
    bool has_called_wrapper = libc_depth == 1 && regs->orig_rax != SYS_futex &&
                              (only_waits || regs->orig_rax == SYS_write || regs->orig_rax == SYS_sendto ||
                               regs->orig_rax == SYS_sched_yield);
    if (libc_depth && !reads_clock && !has_called_wrapper)
        return "inside the C library, perhaps in its allocator";
    return is_in_restartable_sequence(target, thread->tid) ? "inside a restartable sequence" : NULL;
}

static const char *judge_stack(const struct target *target, const struct stopped_thread *thread,
                               const struct remote_stack *stack, bool is_main_stack)
{
    if (stack->crosses_signal)
        return "inside a signal handler";
    for (size_t i = 0; i < stack->depth; i++) {
        if (target_range_holds(target->loader, address_of(&stack->frames[i])))
            return "inside the loader";
        if (target_range_holds(target->allocator, address_of(&stack->frames[i])))
            return "inside the allocator";
    }
    /* The main thread's outermost frame is the program's _start. */
    size_t end = stack->depth - (is_main_stack && stack->depth), libc_depth = 0, starters = 0;
    for (; starters < FRAMES_THAT_START_A_THREAD && end && is_in_libc(target, &stack->frames[end - 1]); end--)
        starters++;
    if (stack->ending != REMOTE_WHOLE || !starters || !end)
        return "in code whose stack cannot be unwound to its start";
    while (libc_depth < end && is_in_libc(target, &stack->frames[libc_depth]))
        libc_depth++;
    for (size_t i = libc_depth; i < end; i++)
        if (is_in_libc(target, &stack->frames[i]))
            return "in a function that the C library has called";
    /* The thread that runs SIGEV_THREAD timers waits for Sonde's signal, and would lose them with its samples. */
    if (libc_depth == end && thread->regs.orig_rax == SYS_rt_sigtimedwait)
        return "one that the C library has started for itself";
    return judge_innermost(target, thread, libc_depth);
}

const char *safe_point_objection(struct safe_point_judge *judge, const struct stopped_thread *thread,
                                 const char *status)
{
    const struct target *target = judge->target;
    const struct user_regs_struct *regs = &thread->regs;
    pid_t inner_tid = task_status_inner_id(status);
    uint64_t descriptor[DESCRIPTOR_WORDS];
    if (!target_read(target, regs->fs_base, descriptor, sizeof descriptor) || descriptor[0] != regs->fs_base ||
        !owns_descriptor(descriptor, thread->tid, inner_tid))
        return "not a thread of glibc's, or the child of a vfork";
    uint64_t room = room_on_thread_stack(descriptor, regs->fs_base, regs->rsp);
    if ((room ? room : room_on_main_stack(target, regs->rsp)) < STACK_NEED)
        return "on a fiber's stack, a signal's, or one with less than 64 KiB left";
    const char *objection = judge_loader_locks(target, inner_tid);
    if (objection)
        return objection;
    const struct remote_mapping *code = remote_find_current_mapping(&judge->process, regs->rip);
    if (!code || !code->module || code->is_sonde)
        return "in generated code, or in Sonde's";

    const uint64_t by_dwarf_number[] = {regs->rax, regs->rdx, regs->rcx, regs->rbx, regs->rsi, regs->rdi,
                                        regs->rbp, regs->rsp, regs->r8,  regs->r9,  regs->r10, regs->r11,
                                        regs->r12, regs->r13, regs->r14, regs->r15};
    struct remote_sample sample = {.regs = {.pc = regs->rip, .exact_pc = true}, .is_asleep = true};
    for (unsigned i = 0; i < COUNT_OF(by_dwarf_number); i++)
        unwind_regs_set(&sample.regs, i, by_dwarf_number[i]);
    struct remote_frame frames[REMOTE_MAX_DEPTH];
    struct remote_stack stack = {.frames = frames};
    remote_walk(&judge->process, &sample, &stack);
    return judge_stack(target, thread, &stack, !room);
}
