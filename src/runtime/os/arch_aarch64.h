/* The aarch64 side of arch.h. */
#pragma once

#include <signal.h>
#include <ucontext.h>

#include "runtime/runtime.h"

INLINE long arch_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
}

INLINE void arch_relax(void)
{
    __asm__ volatile("yield");
}

static inline uintptr_t arch_context_pc(const ucontext_t *context)
{
    return context->uc_mcontext.pc;
}

static inline uintptr_t arch_context_sp(const ucontext_t *context)
{
    return context->uc_mcontext.sp;
}

enum {
    ARCH_RED_ZONE = 0,
    ARCH_FRAME_ALIGNMENT = 16,
    ARCH_FRAME_CONTEXT_OFFSET = sizeof(siginfo_t),
};

static inline uintptr_t arch_frame_end(const ucontext_t *context, uintptr_t top)
{
    (void)context;
    return top;
}

/* The context ends in a list of records. One kind points to the records that did not fit. */
static inline void arch_frame_moved(ucontext_t *context, intptr_t shift)
{
    struct _aarch64_ctx *record = (struct _aarch64_ctx *)context->uc_mcontext.__reserved;
    while (record->magic && record->magic != EXTRA_MAGIC)
        record = (struct _aarch64_ctx *)((char *)record + record->size);
    if (record->magic)
        ((struct extra_context *)record)->datap += (uint64_t)shift;
}

/* Looks for `svc 0` before the PC, but never on the previous page, which may not be mapped. */
static inline bool arch_after_syscall(const ucontext_t *context)
{
    const uint32_t *pc = (const uint32_t *)context->uc_mcontext.pc;
    return (uintptr_t)pc % 4096 != 0 && pc[-1] == 0xd4000001;
}

static inline uintptr_t arch_fiber_return(const ucontext_t *context)
{
    return context->uc_mcontext.regs[30];
}

/* The frame record can be anywhere in the frame, so no reduced rule gives the caller's SP. */
#define ARCH_FRAME_POINTER_RULE ((struct unwind_rule){.kind = UNWIND_RULE_MISSING})

#define ARCH_SIGNAL_RESTORER NULL
