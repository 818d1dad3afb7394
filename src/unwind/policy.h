/* Decides how a walk leaves a frame, and where a stack ends. The runtime's walk of its own stack and the tool's walk of
 * another process's both follow it, so that they give the same stacks.
 *
 * CFI is trusted wherever there is any. Code without CFI may be one of two known ends of a stack: the entry point of a
 * program, or the stub that a fiber's first function returns to. Any other such code is left by its frame pointer. */
#pragma once

#include "unwind/unwind.h"

/* What a walk knows about the code that a frame is in. */
struct unwind_code {
    const struct unwind_module *cfi; /* NULL for generated code, or to go by the frame pointer alone */
    uintptr_t entry;                 /* the entry point of the module; 0 if it has none */
    uintptr_t fiber_return;          /* the return address that makecontext() gives a fiber; 0 if it is not known */
};

enum unwind_move {
    UNWIND_TO_CALLER,
    /* The frame was a signal's trampoline, and the registers are those of the interrupted code. A handler returns to
     * the trampoline's first byte, so the frame's address is its PC, and not one less. */
    UNWIND_TO_INTERRUPTED,
    UNWIND_AT_ROOT,          /* the frame is the outermost of a whole stack */
    UNWIND_PAST_ROOT,        /* the previous frame was: this one is a fiber's return stub, which called nothing */
    UNWIND_MISSING_REGISTER, /* the caller can be found only with a register that is not known */
    UNWIND_LOST,
};

/* For a PC that no CFI covers: UNWIND_AT_ROOT or UNWIND_PAST_ROOT if it is a known end of a stack, else UNWIND_LOST. It
 * depends on the code alone, which it reads through `memory`, so the answer may be cached. */
enum unwind_move unwind_find_end(const struct unwind_code *code, const struct unwind_memory *memory, uintptr_t pc,
                                 bool exact_pc);

/* Leaves the frame that `regs` describe. They change only if the result is one of the first two moves. */
enum unwind_move unwind_leave_frame(const struct unwind_code *code, const struct unwind_memory *memory,
                                    struct unwind_scratch *scratch, struct unwind_regs *regs);

/* Whether a return address ends a stack by its value alone. Coroutine libraries often end theirs with zero. */
static inline bool unwind_is_last_return(uintptr_t pc, uintptr_t fiber_return)
{
    return pc == 0 || pc == fiber_return;
}
