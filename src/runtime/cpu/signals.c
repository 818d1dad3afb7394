#include "runtime/cpu/signals.h"

#include "runtime/image.h"
#include "runtime/memory/memory.h"
#include "runtime/os/sys.h"

enum {
    KERNEL_SA_RESTORER = 0x04000000
};

struct delivery {
    struct thread *self;
    siginfo_t *info;
    ucontext_t *context;
};

static void (*_Atomic cancel_handler)(int, siginfo_t *, void *);

static void deliver(void *argument)
{
    const struct delivery *delivery = argument;
    if (sampler_owns_signal(delivery->info))
        sampler_on_signal(delivery->self, delivery->info, delivery->context);
    else
        memory_on_signal(delivery->self, delivery->info, delivery->context);
}

/* glibc's handler may unwind the thread from here, so it gets the mask that it would have had. */
static void pass_on(int signal, siginfo_t *info, ucontext_t *context)
{
    void (*handler)(int, siginfo_t *, void *) = cancel_handler;
    if (!handler)
        return;
    signals_set_mask(context->uc_sigmask.__val[0] | SIGNAL_BIT(SONDE_SIGNAL));
    handler(signal, info, context);
}

static void on_signal(int signal, siginfo_t *info, void *context)
{
    if (info->si_code == SI_TKILL) {
        pass_on(signal, info, context);
        return;
    }
    /* A Go program without cgo puts its own data where libc's thread descriptor and all TLS would be. */
    if (!image_is_live() || !pthread_self())
        return;
    struct delivery delivery = {current_thread, info, context};
    if (!delivery.self) {
        memory_on_signal(NULL, info, context);
        return;
    }
    /* The program's own signal stack may have room for little more than the kernel's frame. */
    if ((uintptr_t)delivery.self - (uintptr_t)&delivery < SIGNAL_STACK_SIZE)
        deliver(&delivery);
    else
        arch_call_on_stack(&delivery, deliver, delivery.self);
}

void signals_init(void)
{
    struct kernel_action old = {0};
    sys(rt_sigaction, SONDE_SIGNAL, 0, &old, sizeof old.mask);
    if (old.handler == on_signal)
        return;
    if (old.flags & SA_SIGINFO)
        cancel_handler = old.handler;
    struct kernel_action action = {.handler = on_signal,
                                   .flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK,
                                   .restorer = ARCH_SIGNAL_RESTORER,
                                   .mask = ~FAULT_SIGNALS};
    if (action.restorer)
        action.flags |= KERNEL_SA_RESTORER;
    sys(rt_sigaction, SONDE_SIGNAL, &action, 0, sizeof action.mask);
}
