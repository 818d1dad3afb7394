/* Registers from the signal frames of aarch64. */
#include <signal.h>
#include <ucontext.h>

#include "unwind/trampoline.h"

_Static_assert(offsetof(struct unwind_regs, value) == 8 && offsetof(struct unwind_regs, known) == 264 &&
                   offsetof(struct unwind_regs, exact_pc) == 272,
               "capture_aarch64.S depends on this layout");

/* "mov x8, #__NR_rt_sigreturn; svc #0", read as one word. */
#define SIGRETURN_CODE UINT64_C(0xd4000001d2801168)

/* What SP points to when a handler returns. */
struct signal_frame {
    siginfo_t info;
    ucontext_t context;
};

void unwind_regs_from_context(const void *ucontext, struct unwind_regs *regs)
{
    const mcontext_t *saved = &((const ucontext_t *)ucontext)->uc_mcontext;
    for (unsigned reg = 0; reg < UNWIND_SP; reg++)
        regs->value[reg] = saved->regs[reg];
    regs->value[UNWIND_SP] = saved->sp;
    regs->pc = saved->pc;
    regs->known = (UINT64_C(1) << UNWIND_REGISTER_COUNT) - 1;
    regs->exact_pc = true;
}

/* The vdso's trampoline has no CFI, or in old kernels CFI that skips the interrupted function. */
bool trampoline_step(const struct unwind_memory *memory, struct unwind_regs *regs)
{
    uintptr_t code, pc, sp;
    uintptr_t saved = regs->value[UNWIND_SP] + offsetof(struct signal_frame, context.uc_mcontext);
    if (!unwind_regs_has(regs, UNWIND_SP) || !unwind_read(memory, regs->pc, &code) || code != SIGRETURN_CODE ||
        !unwind_read(memory, saved + offsetof(mcontext_t, pc), &pc) ||
        !unwind_read(memory, saved + offsetof(mcontext_t, sp), &sp))
        return false;

    regs->known = 0;
    for (unsigned reg = 0; reg < UNWIND_SP; reg++) {
        uintptr_t value;
        if (unwind_read(memory, saved + offsetof(mcontext_t, regs) + reg * sizeof value, &value))
            unwind_regs_set(regs, reg, value);
    }
    unwind_regs_set(regs, UNWIND_SP, sp);
    regs->pc = pc;
    regs->exact_pc = true;
    return true;
}
