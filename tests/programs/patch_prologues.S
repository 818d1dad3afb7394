/* A malloc() and a free() in the executable, which forward to glibc's. A macro chooses how malloc() begins. It must
 * refuse a size of 0, and must add `extra` to any other. */
        .macro  begin name
        .globl  \name
        .type   \name, %function
        .p2align 4
\name:
        .cfi_startproc
        .endm
        .macro  end name
        .cfi_endproc
        .size   \name, . - \name
        .endm

        .data
        .p2align 3
extra:  .quad   8
        .text

#if defined(__x86_64__)
        begin   rest
        .hidden rest
        test    %rdi, %rdi
        jz      1f
        add     extra(%rip), %rdi
        jmp     __libc_malloc@PLT
1:      xor     %eax, %eax
        ret
        end     rest

        begin   malloc
#if defined(LANDING_PAD)
        endbr64
        push    %rbx
        .cfi_adjust_cfa_offset 8
        mov     %rdi, %rbx
        mov     %rbx, %rdi
        pop     %rbx
        .cfi_adjust_cfa_offset -8
#elif defined(VARIABLE)
        cmpq    $8, extra(%rip)
        jne     2f
#elif defined(BRANCH)
        test    %rdi, %rdi
        jz      2f
#elif defined(CALL)
        push    %rbx
        .cfi_adjust_cfa_offset 8
        call    rest
        pop     %rbx
        .cfi_adjust_cfa_offset -8
        ret
#elif defined(JUMP_INSIDE)
        push    $2
        pop     %rax
3:      dec     %eax
        jnz     3b
#elif defined(JUMP_FROM_AFAR)
        xor     %eax, %eax
inside: xor     %eax, %eax
        xor     %eax, %eax
#elif defined(UNMOVABLE)
        mov     %rdi, %rcx
        jrcxz   2f
#endif
        jmp     rest
#if defined(VARIABLE) || defined(BRANCH) || defined(UNMOVABLE)
2:      xor     %eax, %eax
        ret
#endif
        end     malloc
#if defined(TOO_SHORT)
        .type   neighbour, @function
neighbour:
        ret
        .size   neighbour, 1
#endif

        begin   free
        jmp     __libc_free@PLT
        end     free

#if defined(JUMP_FROM_AFAR)
        .skip   300, 0x90
        begin   afar
        jmp     inside
        end     afar
#endif

#else
        begin   rest
        cbz     x0, 1f
        adrp    x1, extra
        ldr     x1, [x1, :lo12:extra]
        add     x0, x0, x1
        b       __libc_malloc
1:      ret
        end     rest

        begin   malloc
#if defined(LANDING_PAD)
        hint    34 /* bti c */
#elif defined(SIGNED_RETURN)
        hint    25 /* paciasp */
        stp     x29, x30, [sp, -16]!
        .cfi_adjust_cfa_offset 16
        .cfi_offset x30, -8
        bl      rest
        ldp     x29, x30, [sp], 16
        .cfi_adjust_cfa_offset -16
        .cfi_restore x30
        hint    29 /* autiasp */
        ret
#elif defined(VARIABLE)
        adrp    x1, extra
        ldr     x1, [x1, :lo12:extra]
        cmp     x1, 8
        b.ne    2f
#elif defined(BRANCH)
        cbz     x0, 2f
#elif defined(UNMOVABLE)
        ldr     x1, 2f
#endif
        b       rest
2:      mov     x0, 0
        ret
        end     malloc

        begin   free
        hint    34 /* bti c */
        b       __libc_free
        end     free

#if defined(SIGNED_RETURN)
        .section .note.gnu.property, "a"
        .p2align 3
        .long   4, 16, 5
        .asciz  "GNU"
        .long   0xc0000000, 4, 3, 0
#endif
#endif

        .section .note.GNU-stack, "", %progbits
