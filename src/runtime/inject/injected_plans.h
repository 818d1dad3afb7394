/* Takes the plans for patches from the sonde that injects, which writes them into the process's memory. */
#pragma once

#include "runtime/runtime.h"

/* Returns memory for that many bytes of plans, or NULL. */
void *injected_plans_reserve(size_t size);
void injected_plans_release(void);

/* These prepare the patches that the first `size` of those bytes describe. The caller holds the loader's lock.
 *
 * The first does nothing if an earlier injection has patched allocators, and returns whether it carried out any plan.
 * The second is for traced functions, whose choice replaces that of any earlier injection. */
bool injected_plans_patch_allocators(size_t size);
void injected_plans_patch_functions(size_t size);
