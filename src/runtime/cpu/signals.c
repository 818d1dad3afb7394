#include "runtime/cpu/signals.h"

#include "runtime/cpu/earlier_threads.h"
#include "runtime/image.h"
#include "runtime/memory/memory.h"
#include "runtime/os/sys.h"
#include "runtime/signals/alternate_stack.h"

enum {
    KERNEL_SA_RESTORER = 0x04000000,
    MOST_ATTEMPTS = 8,
};

struct delivery {
    struct thread *self;
    siginfo_t *info;
    ucontext_t *context;
};

/* What the signal's action would be without Sonde: usually glibc's handler for cancellation, or none. */
static struct kernel_action hidden_action;
static bool is_used;

static void deliver(void *argument)
{
    const struct delivery *delivery = argument;
    if (sampler_owns_signal(delivery->info))
        sampler_on_signal(delivery->self, delivery->info, delivery->context);
    else
        memory_on_signal(delivery->self, delivery->info, delivery->context);
}

/* glibc's handler may unwind the thread and never return. The signal is unblocked for it, so that the thread's
 * destructors are still sampled. */
static void pass_on(int signal, siginfo_t *info, ucontext_t *context)
{
    void (*handler)(int, siginfo_t *, void *) = hidden_action.handler;
    if ((void *)handler == (void *)SIG_DFL || (void *)handler == (void *)SIG_IGN)
        return;
    signals_set_mask(context->uc_sigmask.__val[0]);
    handler(signal, info, context);
}

static void on_signal(int signal, siginfo_t *info, void *context)
{
    if (info->si_code == SI_TKILL || info->si_code == SI_USER) {
        pass_on(signal, info, context);
        return;
    }
    /* A Go program without cgo puts its own data where libc's thread descriptor and all TLS would be. */
    if (!image_is_live() || !pthread_self())
        return;
    if (earlier_threads_on_signal(info, context))
        return;
    struct delivery delivery = {current_thread, info, context};
    if (!delivery.self) {
        memory_on_signal(NULL, info, context);
        return;
    }
    /* An alternate stack that was installed by a system call may have room for little more than the kernel's frame. */
    if (alternate_stack_is_own(delivery.self, (uintptr_t)&delivery))
        deliver(&delivery);
    else
        arch_call_on_stack(&delivery, deliver, delivery.self);
}

/* Another thread may change the mask or install glibc's handler at the same time, so this looks again at the end. */
void signals_init(void)
{
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        struct kernel_action old = {0};
        struct kernel_action action = {.handler = on_signal,
                                       .flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK,
                                       .restorer = ARCH_SIGNAL_RESTORER,
                                       .mask = signals_to_block() & ~(SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))};
        sys(rt_sigaction, SONDE_SIGNAL, 0, &old, sizeof old.mask);
        if (old.handler == on_signal && old.mask == action.mask)
            return;
        if (old.handler != on_signal)
            hidden_action = old;
        is_used = true;
        if (action.restorer)
            action.flags |= KERNEL_SA_RESTORER;
        if (sys(rt_sigaction, SONDE_SIGNAL, &action, &old, sizeof action.mask) == 0 && old.handler != on_signal)
            hidden_action = old;
    }
}

bool signals_are_used(void)
{
    return is_used;
}

void signals_exchange_action(const struct kernel_action *action, struct kernel_action *old)
{
    if (old)
        *old = hidden_action;
    if (action)
        hidden_action = *action;
}

void signals_discard_pending(void)
{
    uint64_t set = SIGNAL_BIT(SONDE_SIGNAL);
    struct timespec at_once = {0};
    siginfo_t info = {0};
    bool is_cancelled = false;
    while (sys(rt_sigtimedwait, &set, &info, &at_once, sizeof set) == SONDE_SIGNAL)
        is_cancelled |= info.si_code == SI_TKILL;
    if (is_cancelled)
        sys(tgkill, sys(getpid), sys(gettid), SONDE_SIGNAL);
}
