#include "runtime/memory.h"

void memory_begin_image(void)
{
}

bool memory_serve(struct thread *self, enum control_context context)
{
    (void)self, (void)context;
    return true;
}

void memory_at_exit(struct thread *self)
{
    (void)self;
}

void memory_on_signal(struct thread *self, const siginfo_t *info, ucontext_t *context)
{
    (void)self, (void)info, (void)context;
}

void memory_large_block_added(uintptr_t address, uint64_t size)
{
    (void)address, (void)size;
}

void memory_large_block_removed(uintptr_t address)
{
    (void)address;
}
