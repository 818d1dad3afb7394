#include "runtime/locks/holders.h"

#include <linux/futex.h>

#include "runtime/os/sys.h"
#include "runtime/records.h"

static void answer(const struct thread *self, uint64_t futex, region_ref stack, uint32_t weight)
{
    struct region_lock_holder *holder = record_reserve(REGION_PAGE_EVENTS, sizeof *holder, NULL);
    if (!holder)
        return;
    holder->futex = futex;
    holder->thread = self->entry->serial;
    holder->stack = stack;
    holder->weight = weight;
    record_publish(&holder->record, REGION_RECORD_LOCK_HOLDER);
}

/* The lock's memory may have been unmapped, so the kernel compares the word. It is asked to move none of the word's
 * waiters, which it refuses unless the word has the value. */
static bool word_equals(uint64_t address, uint32_t value)
{
    return sys(futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, address, value) == 0;
}

void lock_holders_note_sample(struct thread *self, region_ref stack)
{
    struct region_locks *locks = &region_header()->locks;
    uint64_t until = load_relaxed(&locks->asked_until);
    if (!until)
        return;
    if (sys_clock(CLOCK_MONOTONIC) > until) {
        atomic_compare_exchange_strong(&locks->asked_until, &until, 0);
        return;
    }
    for (size_t i = 0; i < REGION_LOCK_QUESTIONS; i++) {
        const struct region_lock_question *question = &locks->questions[i];
        uint64_t futex = load_relaxed(&question->futex);
        uint32_t offset = load_relaxed(&question->owner_offset), value = load_relaxed(&question->contended_value);
        if (offset && word_equals(futex + offset, (uint32_t)self->tid) && (!value || word_equals(futex, value)))
            answer(self, futex, stack, 0);
    }
}

void lock_holders_note_wake(uintptr_t futex, struct caller caller)
{
    for (size_t i = 0; i < REGION_LOCK_QUESTIONS; i++) {
        struct region_lock_question *question = &region_header()->locks.questions[i];
        if (load_relaxed(&question->futex) != futex || !load_relaxed(&question->weight))
            continue;
        uint32_t weight = atomic_exchange(&question->weight, 0);
        struct thread *self = weight ? thread_enter() : NULL;
        if (!self)
            return;
        thread_trim_lane(self);
        answer(self, futex, walk_from_caller(&self->walker, &self->lane, &caller), weight);
        thread_leave(self);
        return;
    }
}
