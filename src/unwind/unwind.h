/* Stack walks from .eh_frame, over the caller's own stack or a copy of another process's.
 *
 * Nothing here allocates, locks, makes a system call or touches errno, and no call needs more than about 700 bytes of
 * stack, so all of it may run in a signal handler or an allocator hook. Every read of CFI and of the stack is checked
 * against the bounds that the caller gave. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "unwind/arch.h"

/* Registers by DWARF number. */
struct unwind_regs {
    uintptr_t pc;
    uintptr_t value[UNWIND_REGISTER_COUNT];
    uint64_t known; /* bit N: value[N] is valid */
    bool exact_pc;  /* pc is an interrupted instruction, not a return address */
};

/* The memory that a walk may read. The word at address A in [low, high) is found at A + shift in this process. */
struct unwind_memory {
    uintptr_t low, high;
    intptr_t shift;
    bool (*read_outside)(void *context, uintptr_t address, uintptr_t *word); /* for other addresses; may be NULL */
    void *context;
};

/* A loaded module's CFI. Addresses are those of the walked process; a byte at A is found at A + shift in this one. */
struct unwind_module {
    uintptr_t eh_frame_hdr; /* 0 if there is none: then eh_frame is searched from its start */
    uintptr_t eh_frame;     /* needed only without eh_frame_hdr */
    uintptr_t low, high;    /* readable bounds that hold both sections */
    intptr_t shift;
};

enum unwind_rule_kind {
    UNWIND_RULE_SP,        /* CFA = SP + cfa_offset */
    UNWIND_RULE_FP,        /* CFA = FP + cfa_offset */
    UNWIND_RULE_REALIGNED, /* the CFA is saved at FP + cfa_offset, and the caller's FP at FP */
    UNWIND_RULE_OUTERMOST, /* the return address is undefined: the stack is whole */
    UNWIND_RULE_COMPLEX,   /* needs unwind_step(): other registers, expressions, a signal frame */
    UNWIND_RULE_MISSING,   /* no CFI covers the address */
};

/* The CFI of one address, reduced to what a walk needs that tracks only PC, SP and FP. The caller's SP is the CFA. */
struct unwind_rule {
    int32_t cfa_offset : 28;
    uint32_t kind : 4;
    int16_t ra_offset; /* the return address is saved at CFA + ra_offset */
    int16_t fp_offset; /* the caller's FP is saved at CFA + fp_offset; 0 if FP is unchanged */
};

/* Whether the CFA is not simply a register and an offset, although there is CFI. */
static inline bool unwind_rule_is_unusual(struct unwind_rule rule)
{
    return rule.kind == UNWIND_RULE_REALIGNED || rule.kind == UNWIND_RULE_COMPLEX;
}

enum unwind_result {
    UNWIND_STEPPED,        /* the registers are now the caller's */
    UNWIND_WHOLE,          /* the frame was the outermost */
    UNWIND_NO_CFI,         /* no CFI covers the address; the registers are unchanged */
    UNWIND_NEEDS_REGISTER, /* the CFA or return address depends on a register that is not known; unchanged */
    UNWIND_FAILED,         /* bad CFI, an unreadable slot, or no progress */
};

/* Working memory of the CFI interpreter, kept off the stack. One walk uses it at a time. */
struct unwind_scratch {
    _Alignas(16) unsigned char bytes[8192];
};

/* `address` is an interrupted PC, or a return address less one. */
struct unwind_rule unwind_find_rule(const struct unwind_module *module, uintptr_t address,
                                    struct unwind_scratch *scratch);

/* Steps out of one frame with the full interpreter. Crossing a signal frame sets exact_pc, and may move SP to another
 * stack. A register whose slot cannot be read becomes unknown. */
enum unwind_result unwind_step(const struct unwind_module *module, const struct unwind_memory *memory,
                               struct unwind_scratch *scratch, struct unwind_regs *regs);

/* Steps out of one frame that has no CFI: by the frame record that FP points to, if it is a plausible one. If
 * read_outside can read code, it also knows PLT entries and aarch64's signal frames. On aarch64 a frame record does not
 * tell the caller's SP: SP becomes a lower bound and is not `known`, and the next step must be unwind_step(). */
enum unwind_result unwind_step_frame_pointer(const struct unwind_memory *memory, struct unwind_regs *regs);

/* The code that one entry of the CFI covers: a function, or its cold part. */
struct unwind_function {
    uintptr_t start, size;
};

bool unwind_find_function(const struct unwind_module *module, uintptr_t address, struct unwind_function *function);

/* Where .eh_frame_hdr says that .eh_frame is; 0 if that cannot be read. */
uintptr_t unwind_find_eh_frame(const struct unwind_module *module);

/* Writes an .eh_frame_hdr for a module that has none, as a static program may, to be found at `address`. `index` is
 * aligned to four bytes, and the size of .eh_frame is room enough. Returns the bytes used, or 0. */
size_t unwind_write_index(const struct unwind_module *module, uintptr_t address, void *index, size_t room);

/* The address that stands for the frame: inside the call instruction, or the interrupted one. */
static inline uintptr_t unwind_frame_address(const struct unwind_regs *regs)
{
    return regs->pc - !regs->exact_pc;
}

static inline bool unwind_regs_has(const struct unwind_regs *regs, uint64_t reg)
{
    return reg < UNWIND_REGISTER_COUNT && (regs->known >> reg & 1);
}

static inline void unwind_regs_set(struct unwind_regs *regs, unsigned reg, uintptr_t value)
{
    regs->value[reg] = value;
    regs->known |= UINT64_C(1) << reg;
}

/* Reads one word of the walked process, if `memory` allows it. Stacks hold other functions' poisoned red zones. */
__attribute__((no_sanitize("address"))) static inline bool unwind_read(const struct unwind_memory *memory,
                                                                       uintptr_t address, uintptr_t *word)
{
    typedef uintptr_t __attribute__((aligned(1), may_alias)) any_word;
    if (address < memory->low || address >= memory->high || memory->high - address < sizeof *word)
        return memory->read_outside && memory->read_outside(memory->context, address, word);
    *word = *(const any_word *)(address + (uintptr_t)memory->shift);
    return true;
}

/* Per CPU. */

/* From the third argument of a signal handler. */
void unwind_regs_from_context(const void *ucontext, struct unwind_regs *regs);

/* PC, SP and the callee-saved registers of the calling function, as they will be when this call returns. */
void unwind_regs_capture(struct unwind_regs *regs);
