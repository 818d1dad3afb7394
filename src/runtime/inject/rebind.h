/* Sends the calls of a running program to the hooks, and back again.
 *
 * Two things change for each function. Its entry in the symbol table of the module that defines it gets the hook's
 * address, which serves lazy bindings, dlsym() and every library that is loaded later. Then each slot that the loader
 * has already filled with the function's address gets the hook's. Going back is the same with the two addresses
 * swapped, so no list of slots is kept, and libraries may come and go in between.
 *
 * The caller holds the loader's lock, so that no module is being relocated or unloaded. */
#pragma once

#include "runtime/runtime.h"

/* Returns false if some calls to the allocator could not be redirected. */
bool rebind_to_hooks(void);

void rebind_to_originals(void);
