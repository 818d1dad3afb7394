/* What walks from outside need to know about the CPU: how the kernel hands over registers, and a little machine code.
 * Each CPU has its own implementation. */
#pragma once

#include "unwind/unwind.h"

enum {
    SYSCALL_ARGUMENT_COUNT = 6,
    CALL_WINDOW = 8, /* bytes before a return address that hold its call instruction */
};

/* The DWARF numbers of the registers that carry a system call's arguments. */
extern const uint8_t arch_syscall_registers[SYSCALL_ARGUMENT_COUNT];

/* For sample_regs_user. A sample then holds one word for each bit. */
extern const uint64_t arch_perf_register_mask;
void arch_regs_from_perf(const uint64_t *words, struct unwind_regs *regs);

enum call_kind {
    CALL_NONE,
    CALL_INDIRECT,
    CALL_DIRECT,
};

/* The call that ends at `return_address`. `target` is set for a direct one. */
enum call_kind arch_decode_call(const uint8_t before[CALL_WINDOW], uint64_t return_address, uint64_t *target);

/* Whether the code at `address`, which is a function or a PLT entry, may go on in `function` without a call. */
bool arch_may_jump_to(const uint8_t *code, size_t size, uint64_t address, struct unwind_function function);

/* How far SP lies below FP in the body of the function in `code`. False if its prologue does not tell, as with alloca.
 */
bool arch_frame_size(const uint8_t *code, size_t size, uint64_t *frame_size);
