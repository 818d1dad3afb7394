#include "runtime/heap/passing.h"

#include "runtime/threads.h"

__thread struct passing passing = {.gate = STALE_GATE};

bool passing_may_write(const void *memory, size_t size)
{
    struct address_range range = {(uintptr_t)memory, size};
    for (const struct thread *thread = threads_first(); thread; thread = thread->next)
        if (thread_is_alive(thread) && range_holds(range, (uintptr_t)thread->passing_entry))
            return true;
    return false;
}
