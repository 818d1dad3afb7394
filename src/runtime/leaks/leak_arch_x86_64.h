/* The x86-64 side of leak_arch.h. */
#pragma once

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "runtime/os/arch.h"

static inline void leak_arch_registers(const ucontext_t *context, struct address_range ranges[LEAK_REGISTER_RANGES])
{
    const mcontext_t *machine = &context->uc_mcontext;
    ranges[0] = (struct address_range){(uintptr_t)machine->gregs, REG_RIP * sizeof *machine->gregs};
    ranges[1] = (struct address_range){0};
    if (machine->fpregs)
        ranges[1] = (struct address_range){(uintptr_t)machine->fpregs->_xmm, sizeof machine->fpregs->_xmm};
}

/* The TLS lies below the descriptor, and its size includes that. */
static inline struct address_range leak_arch_tls(uintptr_t descriptor, size_t descriptor_size, size_t tls_size)
{
    return (struct address_range){descriptor + descriptor_size - tls_size, tls_size};
}

static inline bool leak_arch_interrupted(const ucontext_t *context)
{
    return arch_after_syscall(context) && context->uc_mcontext.gregs[REG_RAX] == -EINTR;
}

/* The result has overwritten the call's number. If the thread was not seen blocked here, the code may still tell:
 * libc's wrappers end in `mov $NUMBER, %eax; syscall`. */
static inline bool leak_arch_restart(ucontext_t *context, const struct blocked_call *seen)
{
    enum {
        MOV_TO_EAX = 0xb8,
        MOV_SIZE = 5,
        SYSCALL_SIZE = 2,
        MOST_CALLS = 1024
    };
    greg_t *registers = context->uc_mcontext.gregs;
    uintptr_t pc = (uintptr_t)registers[REG_RIP];
    const uint8_t *mov = (const uint8_t *)pc - SYSCALL_SIZE - MOV_SIZE;
    uint32_t number = MOST_CALLS;
    if (pc % REGION_PAGE_SIZE >= SYSCALL_SIZE + MOV_SIZE && *mov == MOV_TO_EAX)
        memcpy(&number, mov + 1, sizeof number);
    if (number >= MOST_CALLS && seen->number >= 0 && seen->pc == pc && seen->sp == (uintptr_t)registers[REG_RSP] &&
        seen->first_argument == (uintptr_t)registers[REG_RDI] && seen->number != __NR_restart_syscall)
        number = (uint32_t)seen->number;
    if (number >= MOST_CALLS)
        return false;
    registers[REG_RAX] = number;
    registers[REG_RIP] -= SYSCALL_SIZE;
    return true;
}
