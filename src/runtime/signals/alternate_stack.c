#include "runtime/signals/alternate_stack.h"

#include "runtime/image.h"
#include "runtime/os/signal_mask.h"

enum {
    ROOMY_STACK = 32 * 1024
};

/* The kernel's SS_AUTODISARM, which libc's headers lack. */
#define DISARMS_ITSELF (1U << 31)

static const stack_t no_stack = {.ss_flags = SS_DISABLE};

static void swap_in_own_stack(void *thread)
{
    struct thread *self = thread;
    stack_t own = alternate_stack_own(self), previous = no_stack;
    if (sys(sigaltstack, &own, &previous) == 0 && previous.ss_sp != own.ss_sp)
        self->program_stack = previous;
}

/* The kernel refuses to replace a stack that is in use, so this steps off it first. Signals must be blocked. */
static void take_over(struct thread *self)
{
    if (alternate_stack_is_own(self, (uintptr_t)__builtin_frame_address(0)))
        swap_in_own_stack(self);
    else
        arch_call_on_stack(self, swap_in_own_stack, self);
}

void alternate_stack_attach(struct thread *self)
{
    uint64_t mask = signals_block_all();
    stack_t current = no_stack;
    sys(sigaltstack, 0, &current);
    if (current.ss_sp != alternate_stack_own(self).ss_sp) {
        self->program_stack = no_stack;
        if (current.ss_flags & SS_DISABLE || current.ss_size < ROOMY_STACK)
            take_over(self);
    }
    signals_set_mask(mask);
}

/* The program's stack is given to the kernel for the length of the call, so that the kernel judges the arguments and
 * writes the answer. A vfork child keeps it there, since `self` is its parent's. */
long alternate_stack_change(const stack_t *stack, stack_t *old)
{
    struct thread *self = current_thread;
    if (!self)
        return sys(sigaltstack, stack, old);
    uint64_t mask = signals_block_all();
    stack_t current = no_stack;
    sys(sigaltstack, 0, &current);
    bool was_own = current.ss_sp == alternate_stack_own(self).ss_sp;
    if (was_own)
        sys(sigaltstack, &self->program_stack, 0);
    long result = sys(sigaltstack, stack, old);
    if ((was_own || stack) && !image_is_borrowed())
        take_over(self);
    signals_set_mask(mask);
    return result;
}

struct address_range alternate_stack_for_handler(const struct thread *self, uintptr_t sp)
{
    const stack_t *program = &self->program_stack;
    struct address_range stack = {(uintptr_t)program->ss_sp, program->ss_size};
    if (program->ss_flags & SS_DISABLE)
        return (struct address_range){0, sp - ARCH_RED_ZONE};
    if (range_holds(stack, sp - ARCH_RED_ZONE - 1) && !((unsigned)program->ss_flags & DISARMS_ITSELF))
        stack.size = sp - ARCH_RED_ZONE - stack.start;
    return stack;
}

/* When a handler returns, the kernel installs the stack that its context names. */
void alternate_stack_enter(struct thread *self, ucontext_t *context)
{
    if (!((unsigned)self->program_stack.ss_flags & DISARMS_ITSELF))
        return;
    context->uc_stack = self->program_stack;
    self->program_stack = no_stack;
}
