/* The parts of arch.h that C cannot express, for x86-64. */
        .text

        .globl  arch_call_on_stack
        .hidden arch_call_on_stack
        .type   arch_call_on_stack, @function
arch_call_on_stack:
        .cfi_startproc
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov     %rsp, %rbp
        .cfi_def_cfa_register %rbp
        mov     %rdx, %rsp
        call    *%rsi
        leave
        .cfi_def_cfa %rsp, 8
        ret
        .cfi_endproc
        .size   arch_call_on_stack, . - arch_call_on_stack

/* Unwinders know a signal frame by exactly these instructions, if no CFI covers them or the byte before. */
        nop
        .globl  arch_signal_restorer
        .hidden arch_signal_restorer
        .type   arch_signal_restorer, @function
arch_signal_restorer:
        movq    $15, %rax /* rt_sigreturn */
        syscall
        .size   arch_signal_restorer, . - arch_signal_restorer

        .section .note.GNU-stack, "", @progbits
