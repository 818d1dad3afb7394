#include "runtime/trace.h"

void trace_begin_image(void)
{
}

void trace_catch_up(struct thread *self, const struct region_settings *settings)
{
    (void)self, (void)settings;
}

void trace_thread_ends(struct thread *self)
{
    (void)self;
}

void trace_retire(struct thread *thread)
{
    (void)thread;
}

void trace_forget(struct thread *thread)
{
    thread->tracer = NULL;
}
