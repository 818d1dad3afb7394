/* Takes the plans for patching allocators from the sonde that injects, which writes them into the process's memory. */
#pragma once

#include "runtime/runtime.h"

/* Returns memory for that many bytes of plans, or NULL. */
void *injected_plans_reserve(size_t size);

/* Prepares the patches that the first `size` of those bytes describe, unless an earlier injection has done so, and
 * frees the memory. Returns whether it carried out any plan. The caller holds the loader's lock. */
bool injected_plans_carry_out(size_t size);
