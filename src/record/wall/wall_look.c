#include "record/wall/wall_look.h"

#include <errno.h>

#include "record/wall/wall_kind.h"
#include "record/wall/wall_labels.h"

enum {
    MAX_ATTEMPTS = 3
};

static bool look_without_permission(struct image *image, pid_t tid, struct look *look)
{
    char letter = probe_state_letter(tid);
    if (letter != 'R')
        *look = (struct look){
            .state = wait_kind_of_letter(letter), .is_forbidden = true, .labels = wall_labels_read(image, tid)};
    return letter != 0 && letter != 'Z' && letter != 'X';
}

/* A worker sleeps while it has no work, and is in an uninterruptible wait while it reads or writes a file. */
static bool look_at_kernel_worker(pid_t tid, struct look *look)
{
    char letter = probe_state_letter(tid);
    if (letter != 'R')
        *look = (struct look){.state = letter == 'S' ? THREAD_SLEEP : wait_kind_of_letter(letter),
                              .is_kernel_worker = true};
    return letter != 0 && letter != 'Z' && letter != 'X';
}

/* /proc shows no register but these. */
static struct unwind_regs regs_of(const struct blocked_call *call)
{
    struct unwind_regs regs = {.pc = call->pc, .exact_pc = true};
    unwind_regs_set(&regs, UNWIND_SP, call->sp);
    for (int i = 0; call->number != NO_SYSCALL && i < SYSCALL_ARGUMENT_COUNT; i++)
        unwind_regs_set(&regs, arch_syscall_registers[i], call->arguments[i]);
    return regs;
}

static void walk(struct remote_process *process, struct look_scratch *scratch, size_t copied, struct look *look)
{
    struct remote_sample sample = {regs_of(&look->call), scratch->copy, copied, .is_asleep = true};
    look->stack.frames = scratch->frames;
    remote_walk(process, &sample, &look->stack);
    size_t size = look->stack.depth * sizeof *scratch->frames;
    look->stack.frames = memcpy(xmalloc(size), scratch->frames, size);
}

bool wall_look(struct remote_process *process, pid_t tid, int schedule_fd, struct look_scratch *scratch,
               struct schedule *schedule, struct look *look)
{
    *look = (struct look){.state = THREAD_RUNNING};
    process->viewer = tid;
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        enum probe_result probed = probe_call(image_pid(process->image), tid, &look->call);
        if (probed == PROBE_FORBIDDEN)
            return look_without_permission(process->image, tid, look);
        if (probed == PROBE_KERNEL_WORKER)
            return look_at_kernel_worker(tid, look);
        if (probed != PROBE_BLOCKED)
            return probed != PROBE_GONE;

        size_t copied = remote_read(process, look->call.sp, scratch->copy, sizeof scratch->copy);
        if (copied == 0 && (errno == EACCES || errno == EPERM))
            return look_without_permission(process->image, tid, look);

        region_ref labels = wall_labels_read(process->image, tid);

        /* The stack and the labels match the system call only if the thread has not run between the two readings. */
        int64_t turns = schedule->turns;
        if (!schedule_read(schedule_fd, schedule))
            return false;
        if (schedule->turns == turns) {
            look->labels = labels;
            look->state = wait_kind_of_call(process, tid, &look->call);
            walk(process, scratch, copied, look);
            break;
        }
    }
    return true;
}
