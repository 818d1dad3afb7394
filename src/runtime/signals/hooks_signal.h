/* Hooks on the calls that install signal handlers and alternate stacks. They pass the program's SA_ONSTACK handlers
 * through the relay, and show the program its own settings. */
#pragma once

#include "runtime/cpu/signals.h"

/* Does what the system call rt_sigaction would do without Sonde, and returns its result. */
long hook_kernel_sigaction(int signal, const struct kernel_action *action, struct kernel_action *old, size_t mask_size);

/* Gives the relay the handlers that were installed before an injected runtime was bound. */
void hook_earlier_handlers(void);
