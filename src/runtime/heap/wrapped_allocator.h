/* Counts the blocks of an allocator whose calls the program passes through sonde_allocator_call().
 *
 * The allocator runs as it would inside a hook, so whatever it asks of malloc, or of a patched function, passes through
 * uncounted. That is why no block counts twice. Its blocks lie in the block table as those of a pool do, since nothing
 * is known of their layout. */
#pragma once

#include "runtime/runtime.h"

/* Whether the program has asked for sonde_allocator_flag(), or made such a call. */
bool wrapped_allocator_exists(void);

/* For control_update_observed(), which runs when the heap's mode changes, or an observer comes or goes. */
void wrapped_allocator_update_flag(void);
