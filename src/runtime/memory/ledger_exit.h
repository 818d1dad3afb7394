/* The last reading of the memory ledger. Only the process can take it: once it has ended, /proc has nothing to say. */
#pragma once

#include "runtime/thread.h"

/* Does nothing for a process that is too short and small to be worth it. The thread must be THREAD_BUSY. */
void ledger_read_at_exit(struct thread *self);
