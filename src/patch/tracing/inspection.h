/* Decides whether a function can be traced, beyond whether its first instructions can be moved. It is for x86-64.
 *
 * A traced function is called from a stub of Sonde's (see runtime/trace/return_stubs.h). So it must be entered like any
 * function, with its return address on top of the stack, and it must not care what that address is. */
#pragma once

#include "patch/plan.h"

/* Sets the refusal of each plan that has none yet, if the function cannot be traced. */
void inspect_functions(struct code *code, struct function_plan *plans, size_t count);
