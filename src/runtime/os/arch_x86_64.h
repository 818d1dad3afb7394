/* The x86-64 side of arch.h. */
#pragma once

#include <ucontext.h>

#include "runtime/runtime.h"

INLINE long arch_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

INLINE void arch_relax(void)
{
    __builtin_ia32_pause();
}

static inline uintptr_t arch_context_pc(const ucontext_t *context)
{
    return (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
}

static inline uintptr_t arch_context_sp(const ucontext_t *context)
{
    return (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
}

enum {
    ARCH_RED_ZONE = 128,
    ARCH_FRAME_ALIGNMENT = 64,
    ARCH_FRAME_CONTEXT_OFFSET = 8,
};

/* The vector registers come last. Their first 512 bytes end with a note of the whole size, if there are more. */
static inline uintptr_t arch_frame_end(const ucontext_t *context, uintptr_t top)
{
    enum {
        LEGACY_SIZE = 512,
        NOTE_OFFSET = 464,
        NOTE_MARK = 0x46505853
    };
    uintptr_t vectors = (uintptr_t)context->uc_mcontext.fpregs;
    const uint32_t *note = (const uint32_t *)(vectors + NOTE_OFFSET);
    return vectors ? vectors + (note[0] == NOTE_MARK ? note[1] : LEGACY_SIZE) : top;
}

static inline void arch_frame_moved(ucontext_t *context, intptr_t shift)
{
    if (context->uc_mcontext.fpregs)
        context->uc_mcontext.fpregs = (fpregset_t)((char *)context->uc_mcontext.fpregs + shift);
}

/* The syscall instruction leaves its return address in rcx. */
static inline bool arch_after_syscall(const ucontext_t *context)
{
    return context->uc_mcontext.gregs[REG_RCX] == context->uc_mcontext.gregs[REG_RIP];
}

static inline uintptr_t arch_fiber_return(const ucontext_t *context)
{
    return *(const uintptr_t *)context->uc_mcontext.gregs[REG_RSP];
}

#define ARCH_FRAME_POINTER_RULE \
    ((struct unwind_rule){.kind = UNWIND_RULE_FP, .cfa_offset = 16, .ra_offset = -8, .fp_offset = -16})

void arch_signal_restorer(void);
#define ARCH_SIGNAL_RESTORER arch_signal_restorer
