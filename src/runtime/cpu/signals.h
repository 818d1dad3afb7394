/* Sonde's signal and its handler.
 *
 * It is signal 32, which glibc keeps for cancelling threads. glibc leaves it out of every mask and set that a program
 * builds, and refuses to change its action. So a program may block every signal, reset every handler, wait for any
 * signal or use SIGPROF itself, and it neither disturbs this one nor sees it.
 *
 * Since a cancellation arrives by the same signal, the runtime never leaves it blocked while code of the program's
 * runs. The handler passes on to glibc's own handler whatever is not Sonde's. */
#pragma once

#include "region/own_signal.h"
#include "runtime/os/signal_mask.h"
#include "runtime/thread.h"

/* The kernel's struct sigaction. */
struct kernel_action {
    void (*handler)(int, siginfo_t *, void *);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

/* Installs the handler, unless it is in place with the right mask. glibc puts its own there when a thread is first
 * cancelled. */
void signals_init(void);

/* Whether signals_init() has run. It does not in a program that is left out of the recording. */
bool signals_are_used(void);

/* For a program that changes the signal's action by a system call. Sonde's handler stays, and passes on to that one.
 * Either argument may be NULL. */
void signals_exchange_action(const struct kernel_action *action, struct kernel_action *old);

/* Discards Sonde's signals that wait because the program has blocked them by a system call. After an exec they would
 * have no handler. */
void signals_discard_pending(void);
