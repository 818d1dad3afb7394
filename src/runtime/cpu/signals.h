/* Sonde's signal and its handler.
 *
 * It is signal 32, which glibc keeps for cancelling threads. glibc leaves it out of every mask and set that a program
 * builds and refuses to change its action, so a program that blocks everything, resets every handler, waits for any
 * signal or uses SIGPROF itself neither disturbs it nor sees it, with no wrapper in between. The handler passes on
 * what is not Sonde's to glibc's own. */
#pragma once

#include "runtime/os/signal_mask.h"
#include "runtime/thread.h"

enum {
    SONDE_SIGNAL = 32
};

/* The kernel's struct sigaction. */
struct kernel_action {
    void (*handler)(int, siginfo_t *, void *);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

/* Installs the handler, unless it is in place. glibc puts its own there when a thread is first cancelled. */
void signals_init(void);

/* The rest are in signal_stack.c. */

/* Gives the calling thread the runtime's signal stack, unless it has one, so that a sample needs no room on its own. */
void signals_attach_stack(struct thread *self);

/* Whether some handler of the program's that may run for long keeps Sonde's signal blocked. */
bool signals_may_be_held(void);
