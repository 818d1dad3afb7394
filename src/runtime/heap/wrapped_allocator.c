#include "runtime/heap/wrapped_allocator.h"

#include "runtime/api/public.h"
#include "runtime/control.h"
#include "runtime/heap/callbacks.h"
#include "runtime/heap/heap.h"
#include "runtime/heap/passing.h"
#include "runtime/image.h"
#include "runtime/next.h"

static _Atomic bool exists;
static _Atomic unsigned char is_wanted;

bool wrapped_allocator_exists(void)
{
    return load_relaxed(&exists);
}

void wrapped_allocator_update_flag(void)
{
    struct region_header *header = region_header();
    is_wanted = (header && header->most_heap_interval) || callbacks_exist();
    if (header && wrapped_allocator_exists())
        header->has_wrapped_allocator = true;
}

static COLD void note_existence(void)
{
    image_ensure();
    exists = true;
    control_update_observed();
}

const volatile unsigned char *sonde_allocator_flag(void)
{
    note_existence();
    return (const volatile unsigned char *)&is_wanted;
}

int sonde_sees_malloc(void)
{
    image_ensure();
    return region_header() && (!binding.is_bypassed || binding.patched_malloc);
}

static bool take_block(struct thread *self, void *old, struct block *block)
{
    if (!wide_blocks_may_hold((uintptr_t)old))
        return false;
    thread_set_state(self, THREAD_BUSY);
    bool is_known = wide_blocks_take((uintptr_t)old, BLOCK_OF_POOL, block);
    thread_set_state(self, THREAD_FORWARDING);
    return is_known;
}

/* The old block leaves the table first, since once the allocator has it another thread may be given its address. */
static void *call_and_count(struct thread *self, sonde_allocator_function *function, void *context, void *old,
                            size_t size, const struct caller *caller)
{
    struct block previous, replaced;
    bool is_known = old && take_block(self, old, &previous);
    passing_end(); /* A call that passes malloc's hook would be added to the totals. */
    void *block = function(context);
    thread_set_state(self, THREAD_BUSY);
    if (unlikely(size && !block)) {
        if (is_known && blocks_add(&previous, &replaced) == BLOCK_DROPPED)
            count_loss(REGION_LOST_HEAP_EVENTS);
        return NULL;
    }
    if (old && self->heap.mode == REGION_GATE_SAMPLED)
        add_relaxed(&self->entry->frees, 1);
    if (is_known)
        heap_count_free(self, &previous);
    if (size)
        heap_on_pool_block(self, (uintptr_t)block, size, caller, is_known ? &previous : NULL);
    return block;
}

void *sonde_allocator_call(sonde_allocator_function *function, void *context, void *old, size_t size)
{
    if (unlikely(!wrapped_allocator_exists()))
        note_existence();
    struct caller caller = {CALLER_PC, CALLER_SP, CALLER_FP};
    struct thread *self = hook_enter_quickly(caller.sp);
    bool is_slow = !self, is_announced = false;
    if (unlikely(is_slow)) {
        if (size)
            is_announced = callbacks_before_realloc(old);
        else
            callbacks_before_free(old);
        self = hook_enter_slowly(caller.sp);
    }
    void *block = self ? call_and_count(self, function, context, old, size, &caller) : function(context);
    if (self)
        thread_leave(self);
    if (unlikely(is_slow) && size)
        callbacks_after_realloc(is_announced, old, block, size);
    return block;
}
