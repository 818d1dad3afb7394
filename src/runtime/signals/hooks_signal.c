#include "runtime/signals/hooks_signal.h"

#include "runtime/image.h"
#include "runtime/next.h"
#include "runtime/signals/alternate_stack.h"
#include "runtime/signals/ignored_signals.h"
#include "runtime/signals/relay.h"

EXPORT int sigaltstack(const stack_t *stack, stack_t *old)
{
    return (int)sys_result(alternate_stack_change(stack, old));
}

static struct handler_setting setting_of(const struct sigaction *action)
{
    return (struct handler_setting){(void *)action->sa_handler, (unsigned)action->sa_flags, action->sa_mask.__val[0]};
}

static void put_setting(struct sigaction *action, struct handler_setting setting)
{
    action->sa_handler = (sighandler_t)setting.handler;
    action->sa_flags = (int)setting.flags;
    action->sa_mask.__val[0] = setting.mask;
}

EXPORT int sigaction(int signal, const struct sigaction *action, struct sigaction *old)
{
    if (!next.sigaction)
        image_ensure();
    struct handler_setting recalled = relay_recall(signal);
    struct sigaction given;
    if (action && signals_are_used()) {
        given = *action;
        put_setting(&given, relay_substitute(signal, setting_of(action)));
        action = &given;
    }
    ignored_signals_before_change(action ? signal : 0);
    int result = next.sigaction(signal, action, old);
    ignored_signals_after_change(action ? signal : 0);
    if (result != 0)
        return -1;
    if (old)
        put_setting(old, relay_conceal(setting_of(old), recalled));
    return 0;
}

/* These never ask for the alternate stack, but they return the previous handler. Strict ISO C calls the second. */
#define DEFINE_SIGNAL(name)                                                                \
    EXPORT sighandler_t name(int number, sighandler_t handler)                             \
    {                                                                                      \
        if (!next.name)                                                                    \
            image_ensure();                                                                \
        ignored_signals_before_change(number);                                             \
        struct handler_setting previous = {.handler = (void *)next.name(number, handler)}; \
        ignored_signals_after_change(number);                                              \
        return (sighandler_t)relay_conceal(previous, relay_recall(number)).handler;        \
    }

DEFINE_SIGNAL(signal)
DEFINE_SIGNAL(__sysv_signal)

static struct handler_setting setting_of_kernel(const struct kernel_action *action)
{
    return (struct handler_setting){(void *)action->handler, action->flags, action->mask};
}

static struct kernel_action with_setting(struct kernel_action action, struct handler_setting setting)
{
    return (struct kernel_action){(__typeof__(action.handler))setting.handler, setting.flags, action.restorer,
                                  setting.mask};
}

long hook_kernel_sigaction(int signal, const struct kernel_action *action, struct kernel_action *old, size_t mask_size)
{
    if (!signals_are_used() || mask_size != sizeof action->mask || (action && !sys_readable((uintptr_t)action)))
        return sys(rt_sigaction, signal, action, old, mask_size);
    struct kernel_action given = action ? *action : (struct kernel_action){0};
    /* A vfork child gets no samples, so it may do as it likes with Sonde's signal. */
    if (signal == SONDE_SIGNAL && !image_is_borrowed()) {
        long result = sys(rt_sigaction, signal, 0, old, mask_size);
        if (result == 0)
            signals_exchange_action(action ? &given : NULL, old);
        return result;
    }
    struct handler_setting recalled = relay_recall(signal);
    given = with_setting(given, relay_substitute(signal, setting_of_kernel(&given)));
    ignored_signals_before_change(action ? signal : 0);
    long result = sys(rt_sigaction, signal, action ? &given : NULL, old, mask_size);
    ignored_signals_after_change(action ? signal : 0);
    if (result == 0 && old)
        *old = with_setting(*old, relay_conceal(setting_of_kernel(old), recalled));
    return result;
}

/* If the program installs a handler meanwhile, the exchange returns that one, which is then put back. */
void hook_earlier_handlers(void)
{
    ignored_signals_read_all();
    for (int signal = 1; signal < _NSIG; signal++) {
        struct kernel_action found = {0}, replaced = {0};
        if (signal == SONDE_SIGNAL || sys(rt_sigaction, signal, 0, &found, sizeof found.mask) != 0)
            continue;
        struct kernel_action relayed = with_setting(found, relay_substitute(signal, setting_of_kernel(&found)));
        if (relayed.handler != found.handler &&
            sys(rt_sigaction, signal, &relayed, &replaced, sizeof found.mask) == 0 && replaced.handler != found.handler)
            sys(rt_sigaction, signal, &replaced, 0, sizeof found.mask);
    }
}
