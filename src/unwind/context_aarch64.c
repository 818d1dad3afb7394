/* The signal frames and stubs of aarch64. */
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "unwind/stub.h"

_Static_assert(offsetof(struct unwind_regs, value) == 8 && offsetof(struct unwind_regs, known) == 264 &&
                   offsetof(struct unwind_regs, exact_pc) == 272,
               "capture_aarch64.S depends on this layout");

/* "mov x8, #__NR_rt_sigreturn; svc #0", read as one word. */
#define SIGRETURN_CODE UINT64_C(0xd4000001d2801168)
#define SYSCALL_NUMBER 8 /* x8 */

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
static bool step_signal_frame(const struct unwind_memory *memory, struct unwind_regs *regs)
{
    uintptr_t pc, sp;
    uintptr_t saved = regs->value[UNWIND_SP] + offsetof(struct signal_frame, context.uc_mcontext);
    if (!unwind_regs_has(regs, UNWIND_SP) || !unwind_read(memory, saved + offsetof(mcontext_t, pc), &pc) ||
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

/* A PLT entry is "adrp x16; ldr x17, [x16, N]; add x16, x16, N; br x17", and no linker gives it CFI. */
static bool is_plt_instruction(uint32_t instruction)
{
    return (instruction & 0x9f00001f) == 0x90000010 || (instruction & 0xffc003ff) == 0xf9400211 ||
           (instruction & 0xffc003ff) == 0x91000210 || instruction == 0xd61f0220;
}

bool stub_step(const struct unwind_memory *memory, struct unwind_regs *regs)
{
    uintptr_t code;
    if (!unwind_read(memory, regs->pc, &code))
        return false;
    bool is_half_way = (uint32_t)code == SIGRETURN_CODE >> 32 && unwind_regs_has(regs, SYSCALL_NUMBER) &&
                       regs->value[SYSCALL_NUMBER] == SYS_rt_sigreturn;
    if (code == SIGRETURN_CODE || is_half_way)
        return step_signal_frame(memory, regs);
    if (!regs->exact_pc || !is_plt_instruction((uint32_t)code) || !unwind_regs_has(regs, UNWIND_LR))
        return false;
    regs->pc = unwind_strip_pointer(regs->value[UNWIND_LR]);
    regs->exact_pc = false;
    return true;
}

bool stub_ends_fiber(uint64_t code)
{
    return (code & UINT64_C(0xfc000000ffffffff)) == UINT64_C(0x94000000d2800000); /* mov x0, #0; bl */
}
