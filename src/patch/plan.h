/* Decides whether functions can be patched safely, and if so how. region/patch.h says what a patch is. */
#pragma once

#include "patch/code.h"
#include "region/patch.h"

struct function_plan {
    uint64_t address; /* The caller sets this, and the rest is filled in. */
    /* NULL, or why the function cannot be patched, as a clause such as "it is too short". */
    const char *refusal;
    /* The function jumps to its own first byte, as a loop or a recursive tail call may. That enters the hook again. */
    bool loops_to_start;
    bool has_direct_callers;
    struct region_patch patch;
};

/* The addresses must differ. Plan all of a module's functions in one call, since it reads all of the module's code. */
void plan_functions(struct code *code, struct function_plan *plans, size_t count);

/* Whether a hook written in C may stand in for the function. A compiler that has seen a function, and all that it
 * calls, lets its callers keep values in the registers that it happens not to use, and skip aligning the stack. A hook
 * for such a function must preserve every register. */
bool plan_allows_plain_hook(struct code *code, const struct function_plan *plan);
