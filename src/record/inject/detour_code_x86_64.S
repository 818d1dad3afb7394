/* The code that a thread runs on a detour. Sonde never runs it: it copies these bytes into the other process.
 *
 * It holds no data, so every detour can share one copy. It starts with RBX at the frame, and with RSP below all that
 * Sonde has written. It does not end with rt_sigreturn, since that would erase the time that a sleep has left. */
#include <asm/unistd.h>
#include <cet.h>

#include "record/inject/detour_frame_x86_64.h"
#include "region/own_signal.h"

#define SIG_SETMASK 2
#define SIG_IGN 1
#define EINTR 4
/* The word in glibc's description of a thread that says whether it has been cancelled, and the bits that say so. */
#define CANCELLATION_OFFSET 0x308
#define CANCELLED 0xc

        .macro  set_signal_mask offset
        mov     $SIG_SETMASK, %edi
        lea     \offset(%rbx), %rsi
        xor     %edx, %edx
        mov     $8, %r10d
        mov     $__NR_rt_sigprocmask, %eax
        syscall
        .endm

        .macro  on_vector_state instruction
        mov     FRAME_VECTOR_STATE(%rbx), %rcx
        mov     FRAME_VECTOR_PARTS(%rbx), %eax
        mov     FRAME_VECTOR_PARTS + 4(%rbx), %edx
        \instruction (%rcx)
        .endm

        .section .rodata
        .globl  detour_code, detour_code_end
        .hidden detour_code, detour_code_end
detour_code:
        set_signal_mask FRAME_DETOUR_MASK
        on_vector_state xsave64
        /* C code expects an empty x87 stack, masked floating-point exceptions and a clear direction flag. */
        fninit
        movl    $0x1f80, FRAME_SCRATCH(%rbx)
        ldmxcsr FRAME_SCRATCH(%rbx)
        cld

        /* R12 and R14 point to errno and to dlerror()'s state, and R13 and R15 keep their values. */
        call    *FRAME_ERRNO_LOCATION(%rbx)
        mov     %rax, %r12
        mov     (%r12), %r13d
        lea     FRAME_SCRATCH(%rbx), %r14
        mov     FRAME_DLERROR_FROM_ERRNO(%rbx), %rcx
        jrcxz   1f
        lea     (%rax, %rcx), %r14
1:      mov     (%r14), %r15
        movq    $0, (%r14)

        mov     FRAME_FIRST_CALL(%rbx), %rbp
make_call:
        mov     CALL_FUNCTION(%rbp), %r11
        mov     CALL_BIAS_AT(%rbp), %rcx
        jrcxz   1f
        add     (%rcx), %r11
1:      mov     CALL_ARGUMENTS(%rbp), %rdi
        mov     CALL_ARGUMENTS + 8(%rbp), %rsi
        mov     CALL_ARGUMENTS + 16(%rbp), %rdx
        mov     CALL_ARGUMENTS + 24(%rbp), %rcx
        xor     %eax, %eax
        call    *%r11
        mov     CALL_RESULT_TO(%rbp), %rcx
        mov     CALL_RESULT_TO + 8(%rbp), %rdx
        and     CALL_RESULT_MASK(%rbp), %rax
        mov     %rax, (%rcx)
        mov     %rax, (%rdx)
        mov     CALL_NEXT(%rbp), %rcx
        cmovz   CALL_NEXT_IF_ZERO(%rbp), %rcx
        mov     %rcx, %rbp
        test    %rbp, %rbp
        jnz     make_call

        mov     %r15, (%r14)
        mov     %r13d, (%r12)
        on_vector_state xrstor64

        /* A signal that came meanwhile would have ended the system call with EINTR if it has a handler, unless both the
         * call and the handler ask for a restart. The program may depend on that to wake up. */
        lea     FRAME_SCRATCH(%rbx), %rdi
        mov     $8, %esi
        xor     %eax, %eax
        mov     %rax, (%rdi)
        mov     $__NR_rt_sigpending, %al
        syscall
        mov     (%rdi), %rbp
        and     FRAME_INTERRUPTING_SIGNALS(%rbx), %rbp
        /* glibc cancels threads with the signal that Sonde samples with. A sample is no reason to end the call. */
        testb   $CANCELLED, %fs:CANCELLATION_OFFSET
        jnz     next_signal
        btr     $SONDE_SIGNAL - 1, %rbp
next_signal:
        bsf     %rbp, %rdi
        jz      go_back
        btr     %rdi, %rbp
        inc     %edi
        xor     %esi, %esi
        lea     FRAME_SCRATCH(%rbx), %rdx
        mov     $__NR_rt_sigaction, %eax
        mov     $8, %r10d
        syscall
        cmpq    $SIG_IGN, (%rdx)
        jbe     next_signal
        mov     FRAME_RESTARTING_FLAGS(%rbx), %eax
        test    %eax, 8(%rdx)
        jnz     next_signal
        movq    $-EINTR, FRAME_RAX(%rbx)
        addq    $2, FRAME_RIP(%rbx)

go_back:
        set_signal_mask FRAME_OWN_MASK
        lea     FRAME_REGISTERS(%rbx), %rsp
        .irp    register, r15, r14, r13, r12, r11, r10, r9, r8, rbp, rdi, rsi, rdx, rcx, rbx, rax
        pop     %\register
        .endr
        popfq
        ret     $RED_ZONE
detour_code_end:

        /* The assembler fails here if the code has outgrown TARGET_SPARE_CODE. */
        .org    detour_code + 512

        .section .note.GNU-stack, "", @progbits
