/* The calling thread's signal mask, as the kernel keeps it. Unlike libc's functions, these reach every signal. */
#pragma once

#include <signal.h>

#include "runtime/os/sys.h"

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))

/* The thread raises these itself, and they would kill it if they were blocked. */
#define FAULT_SIGNALS (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGTRAP))

/* The signals that the program ignores. signals/ignored_signals.h tells why it would notice if they were blocked. */
extern _Atomic uint64_t signals_ignored;

/* What the runtime blocks to keep the program's handlers from running in the middle of its work. */
static inline uint64_t signals_to_block(void)
{
    return ~(FAULT_SIGNALS | signals_ignored);
}

/* Blocks those, and returns the previous mask. */
static inline uint64_t signals_block_all(void)
{
    uint64_t all = signals_to_block(), old = 0;
    sys(rt_sigprocmask, SIG_BLOCK, &all, &old, sizeof all);
    return old;
}

static inline void signals_set_mask(uint64_t mask)
{
    sys(rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof mask);
}
