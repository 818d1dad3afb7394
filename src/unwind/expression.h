/* The DWARF expressions that CFI uses: in PLT entries, signal frames, realigned stacks and hand-written assembly. */
#pragma once

#include "unwind/cursor.h"

enum evaluation {
    EVALUATED,
    EVALUATION_NEEDS_REGISTER,
    EVALUATION_FAILED,
};

/* `initial`, unless NULL, is on the stack at the start. Depth and steps are capped, so a loop fails. */
enum evaluation expression_evaluate(struct cursor code, const struct unwind_regs *regs,
                                    const struct unwind_memory *memory, const uintptr_t *initial, uintptr_t *result);

/* Whether the expression is just FP + `*offset`, or with `is_loaded` the word at that address. */
bool expression_is_near_fp(struct cursor code, bool is_loaded, int64_t *offset);
