/* Sharing a thread's one alternate signal stack with the program.
 *
 * The runtime's is installed while the program has none, and sigaltstack() does not tell of it. Once the program
 * installs its own, samples arrive on that. If it is small, a sample on top of one of the program's handlers could
 * overflow it, so from then on those handlers block Sonde's signal, and sigaction() does not tell of that either. */
#include "runtime/cpu/signals.h"

#include <sys/auxv.h>

#include "runtime/image.h"
#include "runtime/next.h"
#include "runtime/os/sys.h"

enum {
    HANDLER_ROOM = 512,
    ROOMY_STACK = 32 * 1024,
    LAST_SIGNAL = 64
};

#define CRASH_SIGNALS \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGABRT))

static _Atomic bool has_small_stack;
static _Atomic uint64_t holding; /* the signals whose mask has Sonde's added */

bool signals_may_be_held(void)
{
    return load_relaxed(&holding) & ~CRASH_SIGNALS;
}

static stack_t own_stack(struct thread *self)
{
    return (stack_t){.ss_sp = (char *)self - SIGNAL_STACK_SIZE, .ss_size = SIGNAL_STACK_SIZE};
}

/* The room that a sample needs. */
static size_t sample_size(void)
{
    return (getauxval(51) ? getauxval(51) : 3600) + HANDLER_ROOM;
}

static void hold_in_existing_handlers(void)
{
    for (int signal = 1; signal <= LAST_SIGNAL; signal++) {
        struct kernel_action action = {0};
        sys(rt_sigaction, signal, 0, &action, sizeof action.mask);
        bool is_glibcs = signal >= SONDE_SIGNAL && signal < SIGRTMIN;
        if (is_glibcs || !(action.flags & SA_ONSTACK) || action.mask & SIGNAL_BIT(SONDE_SIGNAL))
            continue;
        action.mask |= SIGNAL_BIT(SONDE_SIGNAL);
        holding |= SIGNAL_BIT(signal);
        sys(rt_sigaction, signal, &action, 0, sizeof action.mask);
    }
}

/* Looks at what is installed now. A stack with no room for even one sample is only pretended to be. */
void signals_attach_stack(struct thread *self)
{
    stack_t current = {.ss_flags = SS_DISABLE}, own = own_stack(self);
    sys(sigaltstack, 0, &current);
    if (current.ss_sp == own.ss_sp)
        return;
    if (current.ss_flags & SS_DISABLE || current.ss_size < sample_size()) {
        self->pretended_stack = current;
        sys(sigaltstack, &own, 0);
    } else if (current.ss_size < sample_size() + ROOMY_STACK && !atomic_exchange(&has_small_stack, true)) {
        hold_in_existing_handlers();
    }
}

EXPORT int sigaltstack(const stack_t *stack, stack_t *old)
{
    struct thread *self = current_thread;
    uint64_t mask = signals_block_all();
    long result = sys(sigaltstack, stack, old);
    if (self && result == 0 && old && old->ss_sp == own_stack(self).ss_sp) {
        int in_use = self->pretended_stack.ss_flags & SS_DISABLE ? 0 : old->ss_flags & SS_ONSTACK;
        *old = self->pretended_stack;
        old->ss_flags |= in_use;
    }
    if (self && result == 0 && stack && image_is_own())
        signals_attach_stack(self);
    signals_set_mask(mask);
    if (result < 0)
        errno = (int)-result;
    return result < 0 ? -1 : 0;
}

EXPORT int sigaction(int signal, const struct sigaction *action, struct sigaction *old)
{
    if (!next.sigaction)
        image_ensure();
    if (!has_small_stack || signal < 1 || signal > LAST_SIGNAL)
        return next.sigaction(signal, action, old);

    struct sigaction held;
    bool was_holding = holding & SIGNAL_BIT(signal);
    bool holds = action && action->sa_flags & SA_ONSTACK && !(action->sa_mask.__val[0] & SIGNAL_BIT(SONDE_SIGNAL));
    if (holds) {
        held = *action;
        held.sa_mask.__val[0] |= SIGNAL_BIT(SONDE_SIGNAL);
    }
    if (next.sigaction(signal, holds ? &held : action, old) != 0)
        return -1;
    if (old && was_holding)
        old->sa_mask.__val[0] &= ~SIGNAL_BIT(SONDE_SIGNAL);
    if (action && holds != was_holding && image_is_own())
        holding ^= SIGNAL_BIT(signal);
    return 0;
}
