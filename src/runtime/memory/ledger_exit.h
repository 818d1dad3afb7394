/* Takes the last reading of the memory ledger. The process must do that itself, since /proc has nothing to say about
 * it once it has ended. */
#pragma once

#include "runtime/thread.h"

/* Does nothing for a process that is too short and small to be worth it. The thread must be THREAD_BUSY. */
void ledger_read_at_exit(struct thread *self);
