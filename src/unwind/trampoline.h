/* Signal frames that CFI does not describe. Each CPU has its own implementation. */
#pragma once

#include "unwind/unwind.h"

/* If the PC is at the kernel's return from a signal handler, loads the interrupted registers and returns true. */
bool trampoline_step(const struct unwind_memory *memory, struct unwind_regs *regs);
