#include "runtime/heap/pools.h"

#include <errno.h>

#include "runtime/api/public.h"
#include "runtime/control.h"
#include "runtime/heap/heap.h"
#include "runtime/heap/hooks.h"
#include "runtime/heap/pool_marks.h"
#include "runtime/image.h"
#include "runtime/memory/mapping_ranges.h"

static _Atomic bool in_use;
static struct lock backing_lock; /* two threads may find the same block beneath their notes */

/* The thread's latest block from malloc, counted or not. The address is inverted, so that it is no root of a scan. */
static __thread struct {
    uintptr_t inverted;
    size_t size;
} latest;

void pools_begin(void)
{
    in_use = false;
    lock_release(&backing_lock);
    pool_marks_begin();
}

bool pools_exist(void)
{
    return load_relaxed(&in_use);
}

static void end_note(void *self, uintptr_t address)
{
    struct block block;
    if (wide_blocks_may_hold(address) && wide_blocks_take(address, BLOCK_OF_POOL, &block))
        heap_count_free(self, &block);
}

/* ---- Blocks from malloc in which pools live ---- */

void pools_on_allocation(struct thread *self, void *block, size_t size)
{
    if (!pools_exist() || !block)
        return;
    thread_set_state(self, THREAD_BUSY);
    pool_marks_visit((struct address_range){(uintptr_t)block, size}, true, end_note, self);
    latest.inverted = ~(uintptr_t)block;
    latest.size = size;
}

bool pools_on_free(struct thread *self, void *block)
{
    if (!pools_exist() || !block)
        return false;
    thread_set_state(self, THREAD_BUSY);
    if (latest.inverted == ~(uintptr_t)block)
        latest.size = 0;
    size_t size = pool_backing_take((uintptr_t)block);
    pool_marks_visit((struct address_range){(uintptr_t)block, size}, true, end_note, self);
    if (size && self->heap.mode == REGION_GATE_SAMPLED)
        add_relaxed(&self->entry->frees, 1);
    return size != 0;
}

struct large_search {
    uintptr_t address, found;
};

static void match_large_block(void *context, struct region_range *range)
{
    struct large_search *search = context;
    if (range->kind == REGION_RANGE_LARGE_BLOCK && range->start <= search->address && search->address < range->end)
        search->found = range->start;
}

/* The counted block from malloc that starts nearest below `address`, if it may reach that far. `mark` is the nearest
 * mark below, or 0 if there is none within the size of a large block. */
static bool find_nearest(uintptr_t address, uintptr_t mark, struct block *block)
{
    if (range_holds((struct address_range){~latest.inverted, latest.size}, address))
        return blocks_peek(~latest.inverted, block);
    uintptr_t floor = mark ? mark : address - REGION_LARGE_BLOCK;
    for (uintptr_t start = address - address % POOL_GRANULE; start > floor; start -= POOL_GRANULE)
        if (blocks_peek(start, block))
            return true;
    struct large_search search = {address, 0};
    if (!mark)
        ranges_for_each(match_large_block, &search);
    return search.found && blocks_peek(search.found, block);
}

static void make_backing(struct thread *self, uintptr_t start)
{
    struct block block;
    if (!lock_acquire(&backing_lock))
        return;
    if (blocks_take(start, &block)) {
        self->heap.last_block = 0;
        block.lifetime_weight = 0;
        heap_count_free(self, &block);
        if (!pool_backing_add((struct address_range){start, block.size}))
            count_loss(REGION_LOST_HEAP_EVENTS);
    }
    lock_release(&backing_lock);
}

/* Marks the address, and turns a block from malloc that holds it into a backing. Returns false if the note is not to be
 * counted, because it covers a whole block from malloc, which is counted already, or because there is no memory. */
static bool prepare_for_note(struct thread *self, uintptr_t address, size_t size)
{
    if (latest.inverted == ~address && latest.size == size && size)
        return false;
    uintptr_t mark = pool_marks_find_below(address, address > REGION_LARGE_BLOCK ? address - REGION_LARGE_BLOCK : 0);
    if (mark == address - address % POOL_GRANULE)
        return true;
    struct block block;
    if (find_nearest(address, mark, &block) &&
        range_holds((struct address_range){block.address, block.size}, address)) {
        if (block.address == address && block.size == size)
            return false;
        make_backing(self, block.address);
    }
    if (pool_marks_add(address))
        return true;
    count_loss(REGION_LOST_HEAP_EVENTS);
    return false;
}

/* ---- Notes ---- */

static void count_note(struct thread *self, uintptr_t address, size_t size, const struct caller *caller)
{
    end_note(self, address);
    if (self->heap.mode < REGION_GATE_SAMPLED)
        return;
    if (!pools_exist()) {
        in_use = true;
        control_update_observed();
    }
    if (prepare_for_note(self, address, size))
        heap_on_pool_block(self, address, size, caller, NULL);
}

static int failure_to_enter(void)
{
    if (!image_is_live())
        return 0;
    if (control_settings()->heap_interval != REGION_HEAP_OFF && !control_is_paused() &&
        !(current_thread && load_relaxed(&current_thread->state) == THREAD_FORWARDING))
        count_loss(REGION_LOST_HEAP_EVENTS);
    return control_is_paused() ? 0 : -EBUSY;
}

static NOINLINE int note_alloc(uintptr_t address, size_t size, uintptr_t pc, uintptr_t sp, uintptr_t fp)
{
    if (address > INTPTR_MAX || size > INTPTR_MAX - address)
        return -EINVAL;
    struct thread *self = thread_enter();
    if (!self)
        return failure_to_enter();
    count_note(self, address, size, &(struct caller){pc, sp, fp});
    thread_leave(self);
    return 0;
}

int sonde_note_alloc(const void *block, size_t size)
{
    return hooks_dormant() || !block ? 0 : note_alloc((uintptr_t)block, size, CALLER_PC, CALLER_SP, CALLER_FP);
}

int sonde_note_free(const void *block)
{
    if (!pools_exist() || !block)
        return 0;
    struct thread *self = thread_enter();
    if (!self)
        return failure_to_enter();
    if (self->heap.mode == REGION_GATE_SAMPLED && pool_marks_find_below((uintptr_t)block, (uintptr_t)block))
        add_relaxed(&self->entry->frees, 1);
    end_note(self, (uintptr_t)block);
    thread_leave(self);
    return 0;
}

int sonde_note_free_range(const void *start, size_t size)
{
    if (size > UINTPTR_MAX - (uintptr_t)start)
        return -EINVAL;
    if (!pools_exist() || !start)
        return 0;
    struct thread *self = thread_enter();
    if (!self)
        return failure_to_enter();
    pool_marks_visit((struct address_range){(uintptr_t)start, size}, false, end_note, self);
    thread_leave(self);
    return 0;
}
