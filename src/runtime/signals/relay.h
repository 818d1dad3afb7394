/* Runs the program's SA_ONSTACK handlers on the stack that they would have had without Sonde.
 *
 * The kernel delivers such a signal on the runtime's alternate stack (see alternate_stack.h). So the kernel is given
 * the relay as the handler. The relay moves the kernel's signal frame to the program's alternate stack, or to the
 * interrupted stack if the program has none, sets the mask that the program asked for, and jumps to its handler.
 * Nothing of the runtime's is then left on any stack: the handler may return, jump out or switch to another fiber. */
#pragma once

#include <signal.h>

#include "runtime/runtime.h"

/* What libc's struct sigaction and the kernel's have in common. */
struct handler_setting {
    void *handler;
    unsigned long flags;
    uint64_t mask;
};

/* What the program last asked the relay to do for this signal. Take it before relay_substitute() replaces it. */
struct handler_setting relay_recall(int signal);

/* Returns what to give the kernel when the program asks for `wanted`. */
struct handler_setting relay_substitute(int signal, struct handler_setting wanted);

/* Returns what to tell the program when the kernel reports `installed`. */
struct handler_setting relay_conceal(struct handler_setting installed, struct handler_setting recalled);

/* What arch_signal_relay() exchanges with relay_prepare(). The assembly relies on this layout. */
struct relay_call {
    long signal;
    siginfo_t *info;
    ucontext_t *context;
    uintptr_t sp;   /* as the relay was entered */
    void *handler;  /* this and the rest are the answer */
    intptr_t shift; /* how far the frame was moved */
    uint64_t mask;
    long is_delivery; /* 0 if other code called the relay as a function: then it only jumps to the handler */
};

void relay_prepare(struct relay_call *call);
