#include "runtime/heap/callbacks.h"

#include <errno.h>

#include "runtime/api/public.h"
#include "runtime/control.h"
#include "runtime/heap/thread_counts.h"
#include "runtime/image.h"
#include "runtime/os/lock.h"

enum {
    SLOTS = 8,
    STRIPE_BITS = 4,
    MOVE_BITS = 8,
};

struct slot {
    sonde_alloc_callback *on_alloc;
    sonde_free_callback *on_free;
    void *context;
};

static struct slot slots[SLOTS];
static _Atomic unsigned active; /* bit N: slot N is called */
static _Atomic unsigned taken;  /* bit N: slot N is active, or a thread may still be running its callback */
static struct lock slots_lock;

/* How many threads are running each slot's callback. The counts are spread over several cache lines, by thread. */
static struct {
    _Alignas(64) _Atomic uint32_t of_slot[SLOTS];
} users[1 << STRIPE_BITS];

/* Holds the old address of each realloc that is under way. */
static void *_Atomic moving[1 << MOVE_BITS];

/* The count in `users` that this thread has added to, while it is in a callback. */
static __thread _Atomic uint32_t *own_use;

bool callbacks_exist(void)
{
    return active != 0 || thread_counts_exist();
}

static bool should_report(const void *block)
{
    return callbacks_exist() && block && !own_use &&
           (!current_thread || load_relaxed(&current_thread->state) == THREAD_IDLE);
}

static void call(const struct slot *slot, bool is_free, void *block, size_t size)
{
    if (is_free && slot->on_free)
        slot->on_free(slot->context, block);
    else if (!is_free && slot->on_alloc)
        slot->on_alloc(slot->context, block, size);
}

/* A thread counts itself before it looks at `active` again, and a remover looks at the counts after it has cleared
 * the bit: so one of them sees the other. */
static void report(bool is_free, void *block, size_t size)
{
    thread_counts_note(is_free, size);
    int saved_errno = errno;
    _Atomic uint32_t *counts = users[(uintptr_t)&own_use * GOLDEN_RATIO >> (64 - STRIPE_BITS)].of_slot;
    for (unsigned left = load_relaxed(&active); left; left &= left - 1) {
        int index = __builtin_ctz(left);
        own_use = &counts[index];
        counts[index]++;
        if (active & 1U << index)
            call(&slots[index], is_free, block, size);
        counts[index]--;
    }
    own_use = NULL;
    errno = saved_errno;
}

static void *_Atomic *move_slot(const void *block)
{
    return &moving[(uintptr_t)block * GOLDEN_RATIO >> (64 - MOVE_BITS)];
}

void callbacks_after_allocation(void *block, size_t size)
{
    if (!should_report(block))
        return;
    for (unsigned rounds = 0; *move_slot(block) == block && wait_a_little(&rounds);)
        continue;
    report(false, block, size);
}

void callbacks_before_free(void *block)
{
    if (should_report(block))
        report(true, block, 0);
}

bool callbacks_before_realloc(void *old)
{
    unsigned rounds = 0;
    while (load_relaxed(&active) && should_report(old)) {
        if (atomic_compare_exchange_strong(move_slot(old), &(void *){NULL}, old))
            return true;
        if (!wait_a_little(&rounds))
            break;
    }
    return false;
}

void callbacks_after_realloc(bool is_announced, void *old, void *block, size_t size)
{
    if (block || size == 0)
        callbacks_before_free(old);
    if (is_announced)
        *move_slot(old) = NULL;
    callbacks_after_allocation(block, size);
}

void callbacks_after_fork(void)
{
    lock_release(&slots_lock);
    thread_counts_after_fork();
    if (!taken)
        return;
    taken = active;
    for (size_t i = 0; i < sizeof moving / sizeof *moving; i++)
        moving[i] = NULL;
    for (size_t i = 0; i < sizeof users / sizeof *users; i++)
        for (int index = 0; index < SLOTS; index++)
            users[i].of_slot[index] = &users[i].of_slot[index] == own_use;
}

/* ---- Adding and removing ---- */

/* Returns the index of the active slot that equals `wanted`, or SLOTS. */
static int find(const struct slot *wanted)
{
    int index = 0;
    while (index < SLOTS && !(active & 1U << index && slots[index].on_alloc == wanted->on_alloc &&
                              slots[index].on_free == wanted->on_free && slots[index].context == wanted->context))
        index++;
    return index;
}

static int add(const struct slot *slot)
{
    int index = __builtin_ctz(~taken);
    if (find(slot) < SLOTS)
        return -EEXIST;
    if (index >= SLOTS)
        return -ENOSPC;
    slots[index] = *slot;
    taken |= 1U << index;
    active |= 1U << index;
    return 0;
}

int sonde_callbacks_add(sonde_alloc_callback *on_alloc, sonde_free_callback *on_free, void *context)
{
    if (!on_alloc && !on_free)
        return -EINVAL;
    image_ensure();
    if (!lock_wait(&slots_lock))
        return -EBUSY;
    int error = add(&(struct slot){on_alloc, on_free, context});
    lock_release(&slots_lock);
    control_update_observed();
    return error;
}

static bool wait_for_users(int index)
{
    unsigned rounds = 0;
    for (size_t i = 0; i < sizeof users / sizeof *users; i++)
        while (users[i].of_slot[index] > (&users[i].of_slot[index] == own_use))
            if (!wait_a_little(&rounds))
                return false;
    return true;
}

int sonde_callbacks_remove(sonde_alloc_callback *on_alloc, sonde_free_callback *on_free, void *context)
{
    image_ensure();
    if (!lock_wait(&slots_lock))
        return -EBUSY;
    int index = find(&(struct slot){on_alloc, on_free, context});
    active &= ~(1U << index);
    lock_release(&slots_lock);
    if (index == SLOTS)
        return -ENOENT;
    control_update_observed();
    if (!wait_for_users(index))
        return -ETIMEDOUT;
    taken &= ~(1U << index);
    return 0;
}
