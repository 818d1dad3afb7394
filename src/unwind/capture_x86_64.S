/* unwind_regs_capture(). context_x86_64.c asserts the offsets used here. */
#include <cet.h>

#define PC 0
#define VALUE(reg) (8 + 8 * (reg))
#define KNOWN 144
#define EXACT_PC 152

    .text
    .globl unwind_regs_capture
    .hidden unwind_regs_capture
    .type unwind_regs_capture, @function
unwind_regs_capture:
    .cfi_startproc
    _CET_ENDBR
    movq (%rsp), %rax
    movq %rax, PC(%rdi)
    leaq 8(%rsp), %rax
    movq %rax, VALUE(7)(%rdi)
    movq %rbx, VALUE(3)(%rdi)
    movq %rbp, VALUE(6)(%rdi)
    movq %r12, VALUE(12)(%rdi)
    movq %r13, VALUE(13)(%rdi)
    movq %r14, VALUE(14)(%rdi)
    movq %r15, VALUE(15)(%rdi)
    movq $0xf0c8, KNOWN(%rdi) /* 3, 6, 7 and 12 to 15 */
    movb $0, EXACT_PC(%rdi)
    ret
    .cfi_endproc
    .size unwind_regs_capture, . - unwind_regs_capture

    .section .note.GNU-stack, "", @progbits
