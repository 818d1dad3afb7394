/* The way into and out of a patched function. return_stubs.h gives the idea.
 *
 * A compiler that has seen a function lets its callers keep values in any register that it does not use, and call it
 * with a stack that is not aligned. So the thunks keep every register but the flags, and align the stack themselves.
 * Every `ret` matches a `call`, which keeps the CPU's predictions right and satisfies a shadow stack. */
#include <cet.h>

#define STUB_COUNT 32768 /* REGION_RETURN_STUBS */

#define DW_CFA_def_cfa_expression 0x0f
#define DW_CFA_val_expression 0x16
#define DW_OP_deref 0x06
#define DW_OP_const1s 0x09
#define DW_OP_dup 0x12
#define DW_OP_and 0x1a
#define DW_OP_minus 0x1c
#define DW_OP_plus 0x22
#define DW_OP_plus_uconst 0x23
#define DW_OP_shl 0x24
#define DW_OP_shr 0x25
#define DW_OP_ge 0x2a
#define DW_OP_lit(n) (0x30 + (n))
#define DW_OP_breg(n) (0x70 + (n))
#define DW_OP_deref_size 0x94
#define DWARF_RSP 7
#define DWARF_RIP 16
#define MINUS(n) (0x80 - (n)) /* as a signed LEB128 */
#define DROP_FUNCTION_NUMBER DW_OP_lit(16), DW_OP_shl, DW_OP_lit(16), DW_OP_shr /* four bytes */

#define FUNCTION(name) .globl name; .hidden name; .type name, @function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

        .macro  save_registers
        .irp    register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, rbp
        push    %\register
        .cfi_adjust_cfa_offset 8
        .endr
        .cfi_rel_offset %rbp, 0
        mov     %rsp, %rbp
        .cfi_def_cfa_register %rbp
        and     $-16, %rsp
        .endm

        .macro  restore_registers
        mov     %rbp, %rsp
        .cfi_def_cfa_register %rsp
        pop     %rbp
        .cfi_adjust_cfa_offset -8
        .cfi_restore %rbp
        .irp    register, r10, r9, r8, rdi, rsi, rdx, rcx, rax
        pop     %\register
        .cfi_adjust_cfa_offset -8
        .endr
        .endm

#define SAVED_END 72

        .text

/* The function's number is in r11. The words below the return address are the old r11, and then the trampoline and the
 * stub that the C code chooses. No signal overwrites those once they are below the stack pointer, in the red zone. */
        .p2align 4
FUNCTION(patched_entry_thunk)
        _CET_ENDBR
        sub     $24, %rsp
        .cfi_adjust_cfa_offset 24
        save_registers
        mov     %rdi, %rdx
        mov     %r11, %rdi
        lea     SAVED_END + 24(%rbp), %rsi
        call    patched_enter
        mov     %rax, SAVED_END(%rbp)
        mov     %rdx, SAVED_END + 8(%rbp)
        test    %rax, %rax
        restore_registers
        mov     16(%rsp), %r11
        jz      1f
        .cfi_remember_state
        add     $32, %rsp
        .cfi_def_cfa_offset 0
        notrack jmp *-32(%rsp)
        .cfi_restore_state
1:      add     $24, %rsp
        .cfi_def_cfa_offset 8
        jmp     *-16(%rsp)
END(patched_entry_thunk)

/* The stub's word is where the return address belongs, and the C code puts that address in its place. */
        .p2align 4
FUNCTION(patched_exit_thunk)
        .cfi_escape DW_CFA_val_expression, DWARF_RIP, 7, DW_OP_lit(8), DW_OP_minus, DW_OP_deref, DROP_FUNCTION_NUMBER
        push    %r11
        .cfi_adjust_cfa_offset 8
        save_registers
        lea     SAVED_END + 8(%rbp), %rdi
        call    patched_leave
        restore_registers
        pop     %r11
        .cfi_adjust_cfa_offset -8
        ret
END(patched_exit_thunk)

/* void patched_call_saving_vectors(void *argument, void (*work)(void *), size_t size, uint32_t components)
 * With no components, the CPU lacks XSAVE. */
FUNCTION(patched_call_saving_vectors)
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov     %rsp, %rbp
        .cfi_def_cfa_register %rbp
        push    %rcx
        sub     %rdx, %rsp
        and     $-64, %rsp
        xor     %edx, %edx
        mov     %ecx, %eax
        test    %eax, %eax
        jz      1f
        .irp    offset, 512, 520, 528, 536, 544, 552, 560, 568 /* XSAVE leaves most of its header as it finds it. */
        mov     %rdx, \offset(%rsp)
        .endr
        xsave   (%rsp)
        call    *%rsi
        mov     -8(%rbp), %eax
        xor     %edx, %edx
        xrstor  (%rsp)
        jmp     2f
1:      fxsave  (%rsp)
        call    *%rsi
        fxrstor (%rsp)
2:      leave
        .cfi_def_cfa %rsp, 8
        ret
END(patched_call_saving_vectors)

/* For calibration: a call of an empty function, which is laid out like a patched one. */
FUNCTION(patched_probe_caller)
        _CET_ENDBR
        call    patched_probe
        .globl  patched_probe_return
        .hidden patched_probe_return
patched_probe_return:
        ret
END(patched_probe_caller)

FUNCTION(patched_probe)
        jmp     1f
        .p2align 4
1:      mov     %r11, -8(%rsp)
        mov     $0, %r11d
        jmp     *.Lentry_thunk(%rip)
END(patched_probe)

FUNCTION(patched_probe_original)
        _CET_ENDBR
        jmp     1f
        .p2align 4
1:      ret
END(patched_probe_original)

        .section .data.rel.ro, "aw"
        .p2align 3
.Lentry_thunk:
        .quad   patched_entry_thunk

/* A stub starts two bytes after a multiple of 16. That aligns the distance in its `push`, by which an unwinder finds
 * the stub's word:
 *
 *      2: call *trampoline      6: push word (the distance is at 8)      12: jmp patched_exit_thunk
 *
 * A stub has no frame. But libgcc tells frames apart by their addresses, and would take the stub for its caller when
 * that has a handler. So the frame address is given as one word higher, and the caller's rsp has a rule of its own.
 * The section is apart from the other code, so that its pages are not touched unless functions are traced. */
        .section sonde_return_stubs, "ax", @progbits
        .p2align 12
        .skip   2, 0xcc
FUNCTION(sonde_traced_call)
        .cfi_personality 0x1b, patched_unwind
        /* rsp + 8, and 8 more after the push */
        .cfi_escape DW_CFA_def_cfa_expression, 11, DW_OP_breg(DWARF_RSP), 8, DW_OP_breg(DWARF_RIP), MINUS(2), \
                DW_OP_lit(15), DW_OP_and, DW_OP_lit(10), DW_OP_ge, DW_OP_lit(3), DW_OP_shl, DW_OP_plus
        .cfi_val_offset %rsp, -8
        .cfi_escape DW_CFA_val_expression, DWARF_RIP, 18, DW_OP_breg(DWARF_RIP), MINUS(2), DW_OP_const1s, 0xf0, \
                DW_OP_and, DW_OP_plus_uconst, 8, DW_OP_dup, DW_OP_deref_size, 4, DW_OP_plus, DW_OP_plus_uconst, 4, \
                DW_OP_deref, DROP_FUNCTION_NUMBER
        .set    offset, 0
        .rept   STUB_COUNT
        call    *-24(%rsp)
        push    patched_return_words + offset(%rip)
        .byte   0xe9 /* This is a jmp that is never shortened. */
        .long   patched_exit_thunk - . - 4
        int3
        .set    offset, offset + 8
        .endr
END(sonde_traced_call)

        .bss
        .p2align 12
        .globl  patched_return_words
        .hidden patched_return_words
patched_return_words:
        .skip   8 * STUB_COUNT

        .section .note.GNU-stack, "", @progbits
