/* The parts of arch.h that C cannot express, for x86-64. */
#include <cet.h>

        .text

        .globl  arch_call_on_stack
        .hidden arch_call_on_stack
        .type   arch_call_on_stack, @function
arch_call_on_stack:
        .cfi_startproc
        _CET_ENDBR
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

        .globl  arch_start_thread
        .hidden arch_start_thread
        .type   arch_start_thread, @function
arch_start_thread:
        .cfi_startproc
        _CET_ENDBR
        sub     $16, %rsi /* the new thread finds the function and its argument on its stack */
        mov     %rcx, (%rsi)
        mov     %r8, 8(%rsi)
        mov     %rdx, %r10
        mov     %fs:0, %r8
        mov     $56, %eax /* clone */
        syscall
        test    %rax, %rax
        jz      1f
        ret
1:      .cfi_undefined %rip
        xor     %ebp, %ebp
        pop     %rax
        pop     %rdi
        call    *%rax
        xor     %edi, %edi
        mov     $60, %eax /* exit */
        syscall
        .cfi_endproc
        .size   arch_start_thread, . - arch_start_thread

/* The offsets are those of struct relay_call. */
        .globl  arch_signal_relay
        .hidden arch_signal_relay
        .type   arch_signal_relay, @function
arch_signal_relay:
        .cfi_startproc
        _CET_ENDBR
        mov     %rsp, %rax
        sub     $72, %rsp
        .cfi_def_cfa_offset 80
        movslq  %edi, %rdi
        mov     %rdi, (%rsp)
        mov     %rsi, 8(%rsp)
        mov     %rdx, 16(%rsp)
        mov     %rax, 24(%rsp)
        mov     %rsp, %rdi
        call    relay_prepare
        /* All is read before a signal can overwrite it. The system call keeps these three registers. */
        mov     (%rsp), %r8
        mov     32(%rsp), %r9
        movdqu  8(%rsp), %xmm0 /* info and context */
        mov     56(%rsp), %rcx
        lea     48(%rsp), %rsi
        mov     40(%rsp), %rax
        lea     72(%rsp, %rax), %rsp
        .cfi_def_cfa_offset 8
        jrcxz   1f
        mov     $2, %edi /* SIG_SETMASK */
        xor     %edx, %edx
        mov     $8, %r10d
        mov     $14, %eax /* rt_sigprocmask */
        syscall
1:      mov     %r8d, %edi
        movq    %xmm0, %rsi
        psrldq  $8, %xmm0
        movq    %xmm0, %rdx
        xor     %eax, %eax
        jmp     *%r9
        .cfi_endproc
        .size   arch_signal_relay, . - arch_signal_relay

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
