/* Registers from the signal frames of x86-64. */
#include <ucontext.h>

#include "unwind/trampoline.h"

_Static_assert(offsetof(struct unwind_regs, value) == 8 && offsetof(struct unwind_regs, known) == 144 &&
                   offsetof(struct unwind_regs, exact_pc) == 152,
               "capture_x86_64.S depends on this layout");

void unwind_regs_from_context(const void *ucontext, struct unwind_regs *regs)
{
    static const uint8_t by_dwarf_number[UNWIND_REGISTER_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    };
    const greg_t *saved = ((const ucontext_t *)ucontext)->uc_mcontext.gregs;
    for (unsigned reg = 0; reg < UNWIND_REGISTER_COUNT; reg++)
        regs->value[reg] = (uintptr_t)saved[by_dwarf_number[reg]];
    regs->pc = regs->value[UNWIND_PC];
    regs->known = (UINT64_C(1) << UNWIND_REGISTER_COUNT) - 1;
    regs->exact_pc = true;
}

/* Here the trampoline belongs to libc, whose CFI describes it in full. */
bool trampoline_step(const struct unwind_memory *memory, struct unwind_regs *regs)
{
    (void)memory;
    (void)regs;
    return false;
}
