/* unwind_regs_capture(). context_aarch64.c asserts the offsets used here. */
#define PC 0
#define VALUE(reg) (8 + 8 * (reg))
#define KNOWN 264
#define EXACT_PC 272

    .text
    .balign 4
    .globl unwind_regs_capture
    .hidden unwind_regs_capture
    .type unwind_regs_capture, %function
unwind_regs_capture:
    .cfi_startproc
    hint #34 /* BTI c */
    str x30, [x0, #PC]
    stp x19, x20, [x0, #VALUE(19)]
    stp x21, x22, [x0, #VALUE(21)]
    stp x23, x24, [x0, #VALUE(23)]
    stp x25, x26, [x0, #VALUE(25)]
    stp x27, x28, [x0, #VALUE(27)]
    mov x1, sp
    str x29, [x0, #VALUE(29)]
    str x1, [x0, #VALUE(31)]
    mov w1, #0xbff80000 /* 19 to 29, and 31 */
    str x1, [x0, #KNOWN]
    strb wzr, [x0, #EXACT_PC]
    ret
    .cfi_endproc
    .size unwind_regs_capture, . - unwind_regs_capture

    .section .note.GNU-stack, "", %progbits
