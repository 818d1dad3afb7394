/* Lets the runtime use file descriptors that the program cannot touch.
 *
 * A descriptor's number is never safe in the program's table. Another thread or a signal handler may close it, or
 * replace it with dup2(), and the runtime would then resize or close a file of the program's. So the runtime opens
 * descriptors only inside descriptors_run(), which makes sure that nothing else can use the table meanwhile. */
#pragma once

#include "runtime/os/sys.h"

/* Calls `work`, with signals blocked. It must close what it opens before it returns.
 *
 * If the caller is the only thread, it does the work itself. Otherwise it waits while a helper thread does it, which
 * has an empty table of its own, the caller's thread-local variables and a stack of 64 KiB. gettid() and the thread's
 * CPU clock are then the helper's. If no helper can be made, the caller does the work without descriptors. Runs may
 * nest. */
void descriptors_run(void (*work)(void *argument), void *argument);

bool descriptors_are_private(void);

/* Like sys(), for a call that makes a descriptor. It fails with -EMFILE wherever a descriptor would not be safe. */
#define sys_descriptor(...) (descriptors_are_private() ? sys(__VA_ARGS__) : -EMFILE)
