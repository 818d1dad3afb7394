#include "runtime/signals/ignored_signals.h"

#include "runtime/cpu/signals.h"
#include "runtime/image.h"

/* SIGURG is left out. Only a program that handles it is ever sent it, and Go may set its handler where no hook sees. */
#define IGNORED_BY_DEFAULT (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGWINCH))

_Atomic uint64_t signals_ignored;

static uint64_t bit_of(int signal)
{
    return signal >= 1 && signal < _NSIG && signal != SONDE_SIGNAL ? SIGNAL_BIT(signal) : 0;
}

static uint64_t ignored_among(uint64_t signals)
{
    uint64_t ignored = 0;
    for (int signal = 1; signal < _NSIG; signal++) {
        struct kernel_action action = {0};
        if (!(signals & bit_of(signal)) || sys(rt_sigaction, signal, 0, &action, sizeof action.mask) != 0)
            continue;
        if ((void *)action.handler == (void *)SIG_IGN)
            ignored |= bit_of(signal);
        else if ((void *)action.handler == (void *)SIG_DFL)
            ignored |= bit_of(signal) & IGNORED_BY_DEFAULT;
    }
    return ignored;
}

/* A vfork child has actions of its own, but its parent's variables. The mask of Sonde's handler follows the set. */
static void change(uint64_t added, uint64_t removed)
{
    if (!(added & ~signals_ignored) && !(removed & signals_ignored))
        return;
    if (image_is_borrowed())
        return;
    signals_ignored |= added;
    signals_ignored &= ~removed;
    if (signals_are_used())
        signals_init();
}

void ignored_signals_read_all(void)
{
    uint64_t ignored = ignored_among(UINT64_MAX);
    change(ignored, ~ignored);
}

void ignored_signals_before_change(int signal)
{
    change(0, bit_of(signal));
}

void ignored_signals_after_change(int signal)
{
    change(ignored_among(bit_of(signal)), 0);
}

/* It adds none, since system() ignores signals for a while, and puts their handlers back unseen. */
void ignored_signals_verify(void)
{
    uint64_t believed = signals_ignored;
    change(0, believed & ~ignored_among(believed));
}
