/* Shares a thread's alternate signal stack between Sonde and the program.
 *
 * A sample needs several kilobytes for the kernel's signal frame, which a nearly full stack, a fiber's or a small
 * alternate stack may not have. So the alternate stack that the kernel knows is the runtime's own, and every sample
 * lands there. The one that the program installs is only remembered, in `program_stack`, and sigaltstack() reports that
 * one. relay.h tells how the program's handlers still come to run on it. */
#pragma once

#include "runtime/thread.h"

static inline stack_t alternate_stack_own(struct thread *self)
{
    return (stack_t){.ss_sp = (char *)self - SIGNAL_STACK_SIZE, .ss_size = SIGNAL_STACK_SIZE};
}

static inline bool alternate_stack_is_own(const struct thread *self, uintptr_t address)
{
    return (uintptr_t)self - address <= SIGNAL_STACK_SIZE;
}

/* Gives the calling thread the runtime's stack. One that was installed behind the runtime's back, as Go does, is left
 * in place if it has plenty of room for samples. */
void alternate_stack_attach(struct thread *self);

/* Does what the system call would do without Sonde, and returns its result. */
long alternate_stack_change(const stack_t *stack, stack_t *old);

/* For a handler with SA_ONSTACK whose signal interrupted the stack pointer `sp`: the memory below which the kernel
 * would have put its frame, and in which the frame must fit. */
struct address_range alternate_stack_for_handler(const struct thread *self, uintptr_t sp);

/* Call once the frame has been moved there. A stack with SS_AUTODISARM is then withdrawn until the handler returns. */
void alternate_stack_enter(struct thread *self, ucontext_t *context);
