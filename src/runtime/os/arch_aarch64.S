/* The parts of arch.h that C cannot express, for aarch64. */
        .text

        .globl  arch_call_on_stack
        .hidden arch_call_on_stack
        .type   arch_call_on_stack, %function
arch_call_on_stack:
        .cfi_startproc
        stp     x29, x30, [sp, -16]!
        .cfi_def_cfa_offset 16
        .cfi_offset x29, -16
        .cfi_offset x30, -8
        mov     x29, sp
        .cfi_def_cfa_register x29
        mov     sp, x2
        blr     x1
        mov     sp, x29
        ldp     x29, x30, [sp], 16
        .cfi_def_cfa sp, 0
        .cfi_restore x29
        .cfi_restore x30
        ret
        .cfi_endproc
        .size   arch_call_on_stack, . - arch_call_on_stack

        .globl  arch_start_thread
        .hidden arch_start_thread
        .type   arch_start_thread, %function
arch_start_thread:
        .cfi_startproc
        mov     x10, x3
        mov     x11, x4
        mrs     x3, tpidr_el0
        mov     x4, x2
        mov     x8, 220 /* clone */
        svc     0
        cbz     x0, 1f
        ret
1:      .cfi_undefined x30
        mov     x29, 0
        mov     x0, x11
        blr     x10
        mov     x0, 0
        mov     x8, 93 /* exit */
        svc     0
        .cfi_endproc
        .size   arch_start_thread, . - arch_start_thread

        .section .note.GNU-stack, "", %progbits
