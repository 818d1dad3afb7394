/* Code that has no CFI but is known by its instructions: PLT entries, and the stubs around some system calls. Each CPU
 * has its own implementation. */
#pragma once

#include "unwind/unwind.h"

/* If the PC is in such code, steps out of it and returns true. */
bool stub_step(const struct unwind_memory *memory, struct unwind_regs *regs);

/* Whether code that starts with these eight bytes is the stub that Boost.Context gives a fiber as its return address.
 * That stub calls _exit(0). Other projects, such as PHP, have copied it. */
bool stub_ends_fiber(uint64_t code);
