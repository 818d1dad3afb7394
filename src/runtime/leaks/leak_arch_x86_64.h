/* The x86-64 side of leak_arch.h. */
#pragma once

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

#include "runtime/modules.h"
#include "runtime/os/sys.h"

enum {
    X86_MOV_TO_EAX = 0xb8,
    X86_PUSH_BYTE = 0x6a,
    X86_PUSH_WORD = 0x68,
    X86_CALL = 0xe8,
    X86_WITH_WORD_SIZE = 5, /* the size of one of these with its operand of 32 bits */
    X86_SYSCALL_SIZE = 2,
    X86_MOST_CALLS = 1024,
};

static inline int32_t x86_operand(const uint8_t *instruction)
{
    int32_t operand;
    memcpy(&operand, instruction + 1, sizeof operand);
    return operand;
}

/* The function that the bytes at this address would call, or 0 if they are no call. */
static inline uintptr_t x86_call_target(const uint8_t *code)
{
    return *code == X86_CALL ? (uintptr_t)code + X86_WITH_WORD_SIZE + (uintptr_t)(intptr_t)x86_operand(code) : 0;
}

/* For a range of 8 bytes to a page. Code under a protection key can be run and yet not be read. */
static inline bool x86_code_is_readable(uintptr_t start, size_t size)
{
    return sys_readable(start) && sys_readable(start + size - sizeof(uint64_t));
}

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

/* The size of the instruction if it loads an argument from the stack, as `mov 8(%rsp), %rsi` does. Otherwise 0. */
static inline size_t x86_argument_load_size(const uint8_t *code)
{
    enum {
        REX_W = 0x48,
        REX_R = 0x44,
        LOAD = 0x8b,
        FROM_STACK = 0x44, /* The other bits of this byte, under REGISTER_MASK, name the register. */
        REGISTER_MASK = 0x38,
        STACK_INDEX = 0x24
    };
    bool has_prefix = *code == REX_W || *code == REX_R || *code == (REX_W | REX_R);
    const uint8_t *rest = code + has_prefix;
    bool spares_rax = (rest[1] & REGISTER_MASK) || (has_prefix && *code != REX_W);
    bool is_load = rest[0] == LOAD && (rest[1] & ~REGISTER_MASK) == FROM_STACK && rest[2] == STACK_INDEX;
    return is_load && spares_rax ? 4 + has_prefix : 0;
}

/* The number of the call that ends at `pc`, if its code is `mov $NUMBER, %eax`, loads of arguments and `syscall`. */
static inline uint32_t x86_number_in_code(uintptr_t pc)
{
    enum {
        MOST_LOAD_BYTES = 25
    };
    const uint8_t *call = (const uint8_t *)pc - X86_SYSCALL_SIZE;
    for (const uint8_t *loads = call; loads >= call - MOST_LOAD_BYTES; loads--) {
        const uint8_t *mov = loads - X86_WITH_WORD_SIZE, *at = loads;
        if (!sys_readable((uintptr_t)mov - 1))
            break;
        while (at + 2 < call && x86_argument_load_size(at))
            at += x86_argument_load_size(at);
        if (at == call && *mov == X86_MOV_TO_EAX && (uint32_t)x86_operand(mov) < X86_MOST_CALLS)
            return (uint32_t)x86_operand(mov);
    }
    return X86_MOST_CALLS;
}

/* The waits of libpthread take the number from a register that is gone by now, but their arguments give them away. */
static inline bool x86_is_wait_of_libpthread(const greg_t *registers)
{
    return range_holds(fixed_modules.pthread, (uintptr_t)registers[REG_RIP]) &&
           !range_holds(fixed_modules.libc, (uintptr_t)registers[REG_RIP]) &&
           ((int)registers[REG_RSI] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET &&
           (uint32_t)registers[REG_R9] == FUTEX_BITSET_MATCH_ANY;
}

/* The result has overwritten the call's number. Before glibc 2.41, and for calls that cannot be cancelled, the code
 * tells it. Otherwise `seen` must be of this very call. */
static inline bool leak_arch_restart(ucontext_t *context, const struct blocked_call *seen)
{
    greg_t *registers = context->uc_mcontext.gregs;
    uintptr_t pc = (uintptr_t)registers[REG_RIP];
    uint32_t number = x86_number_in_code(pc);
    if (number >= X86_MOST_CALLS && x86_is_wait_of_libpthread(registers))
        number = __NR_futex;
    if (number >= X86_MOST_CALLS && seen->number >= 0 && seen->pc == pc && seen->sp == (uintptr_t)registers[REG_RSP] &&
        seen->first_argument == (uintptr_t)registers[REG_RDI] && seen->number != __NR_restart_syscall)
        number = (uint32_t)seen->number;
    if (number >= X86_MOST_CALLS)
        return false;
    registers[REG_RAX] = number;
    registers[REG_RIP] -= X86_SYSCALL_SIZE;
    return true;
}

/* A wrapper passes the number as the seventh argument, with `push $NUMBER; ...; call SHARED`. Making the wrong call
 * would do harm, so three things must agree: the frame called a function that the known `wrapper` calls too, the word
 * on top of its stack is a call's number, and the code before the call pushes just that number. */
static inline bool leak_arch_find_shared_call(const ucontext_t *context, uintptr_t return_address,
                                              uintptr_t top_of_stack, uintptr_t wrapper, struct blocked_call *call)
{
    enum {
        WRAPPER_SIZE = 128,
        PUSH_DISTANCE = 64
    };
    if (top_of_stack >= X86_MOST_CALLS || !x86_code_is_readable(return_address - PUSH_DISTANCE, PUSH_DISTANCE) ||
        !x86_code_is_readable(wrapper, WRAPPER_SIZE + X86_WITH_WORD_SIZE))
        return false;
    const uint8_t *call_site = (const uint8_t *)return_address - X86_WITH_WORD_SIZE;
    bool is_shared = false, is_pushed = false;
    for (size_t i = 0; x86_call_target(call_site) && i < WRAPPER_SIZE; i++)
        is_shared |= x86_call_target((const uint8_t *)wrapper + i) == x86_call_target(call_site);
    for (const uint8_t *code = (const uint8_t *)return_address - PUSH_DISTANCE; code < call_site; code++)
        is_pushed |= (*code == X86_PUSH_BYTE && code[1] == top_of_stack) ||
                     (*code == X86_PUSH_WORD && x86_operand(code) == (int32_t)top_of_stack);
    if (!is_shared || !is_pushed)
        return false;
    const greg_t *registers = context->uc_mcontext.gregs;
    *call = (struct blocked_call){(long)top_of_stack, (uintptr_t)registers[REG_RDI], (uintptr_t)registers[REG_RSP],
                                  (uintptr_t)registers[REG_RIP]};
    return true;
}

/* Where the executable's thread-local variables begin. They end at the descriptor. */
static inline uintptr_t leak_arch_program_tls(uintptr_t descriptor, size_t descriptor_size, size_t size,
                                              size_t alignment)
{
    (void)descriptor_size;
    return descriptor - round_up(size, alignment);
}
