/* The hooks that a patched function passes through. Only x86-64 has them. */
#pragma once

#include "region/trace_plans.h"
#include "runtime/patch/patcher.h"

#pragma GCC visibility push(hidden)

struct patched_function {
    uintptr_t address;          /* 0 while the entry is free */
    void *original;             /* the trampoline */
    uint8_t role;               /* enum region_trace_role */
    struct patch_choice choice; /* These two serve an injected runtime, whose patches are prepared only once. */
    uint32_t code_hash;
};

/* By number. Function 0 is the one that calibration calls. */
extern struct patched_function *patched_functions;

/* Call it once `patched_functions` is there. Returns the hook, whose context is a function's number; or NULL if this
 * CPU has none. */
void (*patched_hooks_begin(void))(void);

#pragma GCC visibility pop
