/* The aarch64 side of leak_arch.h. */
#pragma once

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>

#include "runtime/os/arch.h"

/* The kernel puts the vector registers first among the context's records. */
static inline void leak_arch_registers(const ucontext_t *context, struct address_range ranges[LEAK_REGISTER_RANGES])
{
    const mcontext_t *machine = &context->uc_mcontext;
    ranges[0] = (struct address_range){(uintptr_t)machine->regs, sizeof machine->regs + sizeof machine->sp};
    ranges[1] = (struct address_range){(uintptr_t)machine->__reserved, sizeof(struct fpsimd_context)};
}

/* The TLS lies above the descriptor. */
static inline struct address_range leak_arch_tls(uintptr_t descriptor, size_t descriptor_size, size_t tls_size)
{
    return (struct address_range){descriptor, descriptor_size + tls_size};
}

static inline bool leak_arch_interrupted(const ucontext_t *context)
{
    return arch_after_syscall(context) && (long)context->uc_mcontext.regs[0] == -EINTR;
}

/* The result has overwritten the call's first argument. */
static inline bool leak_arch_restart(ucontext_t *context, const struct blocked_call *seen)
{
    enum {
        SVC_SIZE = 4
    };
    mcontext_t *machine = &context->uc_mcontext;
    if (seen->pc != machine->pc || seen->sp != machine->sp || seen->number != (long)machine->regs[8] ||
        seen->number == __NR_restart_syscall)
        return false;
    machine->regs[0] = seen->first_argument;
    machine->pc -= SVC_SIZE;
    return true;
}

/* Here the call's number survives in a register, and its first argument is not on the stack. */
static inline bool leak_arch_find_shared_call(const ucontext_t *context, uintptr_t return_address,
                                              uintptr_t top_of_stack, uintptr_t wrapper, struct blocked_call *call)
{
    (void)context, (void)return_address, (void)top_of_stack, (void)wrapper, (void)call;
    return false;
}

/* Where the executable's thread-local variables begin. They follow the descriptor and a header of two words. */
static inline uintptr_t leak_arch_program_tls(uintptr_t descriptor, size_t descriptor_size, size_t size,
                                              size_t alignment)
{
    (void)size;
    return descriptor + descriptor_size + round_up(2 * sizeof(uintptr_t), alignment);
}
