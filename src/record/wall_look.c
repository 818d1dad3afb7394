#include "record/wall_look.h"

#include <errno.h>

#include "record/wall_kind.h"

enum {
    MAX_ATTEMPTS = 3
};

static enum look_result look_without_permission(const struct remote_process *process, pid_t tid,
                                                struct activity *activity)
{
    char letter = probe_state_letter(image_pid(process->image), tid);
    if (letter == 0 || letter == 'Z' || letter == 'X')
        return LOOK_GONE;
    if (letter == 'R')
        return LOOK_SEEN;
    *activity = (struct activity){wall_unsampled_stack(image_recorder(process->image)), wait_kind_of_letter(letter)};
    return LOOK_FORBIDDEN;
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

enum look_result wall_look(struct remote_process *process, pid_t tid, int schedule_fd, struct look_scratch *scratch,
                           struct schedule *schedule, struct activity *activity)
{
    *activity = (struct activity){.state = THREAD_RUNNING};
    process->viewer = tid;
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        struct blocked_call call;
        enum probe_result probed = probe_call(image_pid(process->image), tid, &call);
        if (probed == PROBE_FORBIDDEN)
            return look_without_permission(process, tid, activity);
        if (probed != PROBE_BLOCKED)
            return probed == PROBE_GONE ? LOOK_GONE : LOOK_SEEN;

        size_t size = remote_read(process, call.sp, scratch->copy, sizeof scratch->copy);
        if (size == 0 && (errno == EACCES || errno == EPERM))
            return look_without_permission(process, tid, activity);

        /* The copy belongs to the call only if the thread has not had a CPU in between. */
        int64_t turns = schedule->turns;
        if (!schedule_read(schedule_fd, schedule))
            return LOOK_GONE;
        if (schedule->turns != turns)
            continue;

        struct remote_sample sample = {regs_of(&call), scratch->copy, size, .is_asleep = true};
        remote_walk(process, &sample, &scratch->stack);
        *activity =
            (struct activity){remote_stack_save(process, &scratch->stack), wait_kind_of(tid, &call, &scratch->stack)};
        break;
    }
    return LOOK_SEEN;
}
