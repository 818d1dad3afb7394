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

/* The offsets are those of struct relay_call. */
        .globl  arch_signal_relay
        .hidden arch_signal_relay
        .type   arch_signal_relay, %function
arch_signal_relay:
        .cfi_startproc
        hint    #34 /* BTI c */
        mov     x3, sp
        stp     x29, x30, [sp, -80]!
        .cfi_def_cfa_offset 80
        .cfi_offset x29, -80
        .cfi_offset x30, -72
        sxtw    x0, w0
        stp     x0, x1, [sp, 16]
        stp     x2, x3, [sp, 32]
        add     x0, sp, 16
        bl      relay_prepare
        /* All is read before a signal can overwrite it. */
        ldp     x9, x10, [sp, 16]
        ldr     x11, [sp, 32]
        ldp     x16, x12, [sp, 48]
        ldr     x13, [sp, 72]
        add     x1, sp, 64
        ldp     x29, x30, [sp], 80
        .cfi_def_cfa_offset 0
        .cfi_restore x29
        .cfi_restore x30
        cbz     x13, 1f
        add     x29, x29, x12 /* the kernel points it into the frame */
        add     sp, sp, x12
        mov     x0, 2 /* SIG_SETMASK */
        mov     x2, 0
        mov     x3, 8
        mov     x8, 135 /* rt_sigprocmask */
        svc     0
1:      mov     x0, x9
        mov     x1, x10
        mov     x2, x11
        br      x16
        .cfi_endproc
        .size   arch_signal_relay, . - arch_signal_relay

        .section .note.GNU-stack, "", %progbits
