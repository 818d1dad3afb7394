/* The hooks that deep_binding.h describes. Each keeps three arguments. */
#if defined(__x86_64__)
#include <cet.h>

        .macro  body name
        _CET_ENDBR
        sub     $24, %rsp
        .cfi_adjust_cfa_offset 24
        mov     %rdi, (%rsp)
        mov     %rsi, 8(%rsp)
        mov     %rdx, 16(%rsp)
        call    deep_binding_before_\name
        mov     (%rsp), %rdi
        mov     8(%rsp), %rsi
        mov     16(%rsp), %rdx
        add     $24, %rsp
        .cfi_adjust_cfa_offset -24
        jmp     *%rax
        .endm
#else
        .macro  body name
        hint    34 /* bti c */
        stp     x2, x30, [sp, -32]!
        .cfi_adjust_cfa_offset 32
        .cfi_offset x30, -24
        stp     x0, x1, [sp, 16]
        bl      deep_binding_before_\name
        mov     x16, x0
        ldp     x0, x1, [sp, 16]
        ldp     x2, x30, [sp], 32
        .cfi_adjust_cfa_offset -32
        .cfi_restore x30
        br      x16
        .endm
#endif

        .macro  hook name
        .globl  \name
        .type   \name, %function
        .p2align 2
\name:
        .cfi_startproc
        body    \name
        .cfi_endproc
        .size   \name, . - \name
        .endm

        .text
        hook    dlopen
        hook    dlmopen

        .section .note.GNU-stack, "", %progbits
