#include "unwind/policy.h"

#include "unwind/stub.h"

/* An entry point that has CFI says by itself that the stack ends there. The loader's has none, and on
 * AArch64 nor has that of a program which was linked with glibc 2.31. */
static bool is_entry_code(const struct unwind_code *code, uintptr_t pc)
{
    struct unwind_function function;
    return code->entry && pc - code->entry < UNWIND_ENTRY_CODE_SIZE &&
           !unwind_find_function(code->cfi, code->entry, &function);
}

/* makecontext() plants the start of a function as the return address, where no call instruction comes before it. */
static bool is_makecontext_return(const struct unwind_code *code, uintptr_t pc)
{
    struct unwind_function function;
    if (code->fiber_return)
        return pc == code->fiber_return;
    return unwind_find_function(code->cfi, pc, &function) && function.start == pc;
}

/* Reads eight bytes of code as two aligned words, since a walk of its own process can read no others. */
static bool read_code(const struct unwind_memory *memory, uintptr_t pc, uint64_t *bytes)
{
    uintptr_t first, second, skipped = pc % sizeof first;
    if (!unwind_read(memory, pc - skipped, &first) || !unwind_read(memory, pc - skipped + sizeof first, &second))
        return false;
    *bytes = skipped ? first >> 8 * skipped | second << (64 - 8 * skipped) : first;
    return true;
}

enum unwind_move unwind_find_end(const struct unwind_code *code, const struct unwind_memory *memory, uintptr_t pc,
                                 bool exact_pc)
{
    uint64_t bytes;
    if (!code->cfi)
        return UNWIND_LOST;
    if (is_entry_code(code, pc))
        return UNWIND_AT_ROOT;
    if (!exact_pc && (is_makecontext_return(code, pc) || (read_code(memory, pc, &bytes) && stub_ends_fiber(bytes))))
        return UNWIND_PAST_ROOT;
    return UNWIND_LOST;
}

enum unwind_move unwind_leave_frame(const struct unwind_code *code, const struct unwind_memory *memory,
                                    struct unwind_scratch *scratch, struct unwind_regs *regs)
{
    bool was_return_address = !regs->exact_pc;
    enum unwind_result result = code->cfi ? unwind_step(code->cfi, memory, scratch, regs) : UNWIND_NO_CFI;
    if (result == UNWIND_NO_CFI) {
        enum unwind_move end = unwind_find_end(code, memory, regs->pc, regs->exact_pc);
        if (end != UNWIND_LOST)
            return end;
        /* Following the frame pointer is a guess, and counts only if it leads somewhere. */
        if (unwind_step_frame_pointer(memory, regs) != UNWIND_STEPPED || !regs->pc)
            return UNWIND_LOST;
        result = UNWIND_STEPPED;
    }
    switch (result) {
    case UNWIND_STEPPED:
        return regs->exact_pc && was_return_address ? UNWIND_TO_INTERRUPTED : UNWIND_TO_CALLER;
    case UNWIND_WHOLE:
        return UNWIND_AT_ROOT;
    case UNWIND_NEEDS_REGISTER:
        return UNWIND_MISSING_REGISTER;
    default:
        return UNWIND_LOST;
    }
}
