/* The signal frames and stubs of x86-64. */
#include <ucontext.h>

#include "unwind/stub.h"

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

/* Instructions, as little-endian words, at which the return address is on top of the stack. */
static const struct {
    uint64_t mask, code;
} frameless[] = {
    {0xffff, 0x25ff},                         /* jmp *slot(%rip): lld and mold give the PLT no CFI */
    {0xffffff, 0x25fff2},                     /* the same with a bnd prefix */
    {0xffffffff, 0xfa1e0ff3},                 /* endbr64 */
    {0xffff00000000ffff, 0x25ff00000000bb41}, /* mov $index, %r11d; jmp *slot(%rip) */
    {0xffffff00ffffffff, 0xc30174007cc08548}, /* test, jl, jz, ret: glibc's clone, just after the system call */
};

/* The return from a signal handler needs nothing here: it belongs to libc, whose CFI describes it in full. */
bool stub_step(const struct unwind_memory *memory, struct unwind_regs *regs)
{
    uintptr_t code;
    if (!regs->exact_pc || !unwind_read(memory, regs->pc, &code))
        return false;
    for (size_t i = 0; i < sizeof frameless / sizeof *frameless; i++) {
        uintptr_t pc;
        if ((code & frameless[i].mask) != frameless[i].code || !unwind_read(memory, regs->value[UNWIND_SP], &pc))
            continue;
        regs->pc = pc;
        regs->exact_pc = false;
        regs->value[UNWIND_SP] += sizeof pc;
        return true;
    }
    return false;
}

bool stub_ends_fiber(uint64_t code)
{
    const uint32_t endbr64 = 0xfa1e0ff3, exit_zero = 0xe8ff3148; /* xor %rdi, %rdi; call */
    return (uint32_t)code == exit_zero || code == ((uint64_t)exit_zero << 32 | endbr64);
}
