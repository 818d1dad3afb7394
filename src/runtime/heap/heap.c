#include "runtime/heap/heap.h"

#include "runtime/control.h"
#include "runtime/heap/sampling.h"
#include "runtime/os/sys.h"

enum {
    /* Reading the clock costs as much as all the rest, so after its first blocks a thread times only a few. */
    ALL_TIMED_BLOCKS = 1024,
    TIMED_ONE_IN = 512,
    /* Likewise it checks the slots of all of its first blocks, and then only a few. See must_check_slot(). */
    ALL_CHECKED_BLOCKS = 250000,
    CHECKED_ONE_IN = 64,
    /* A stack enters the cache only at every fourth allocation that had to unwind it, which keeps rare ones out. */
    CACHE_ADMISSION = 4,
};

#define SIZE_CLASS(class) [(1 << (class)) / 2 + 1 ... 1 << (class)] = (class)
const uint8_t small_size_classes[] = {SIZE_CLASS(1), SIZE_CLASS(2),  SIZE_CLASS(3), SIZE_CLASS(4),
                                      SIZE_CLASS(5), SIZE_CLASS(6),  SIZE_CLASS(7), SIZE_CLASS(8),
                                      SIZE_CLASS(9), SIZE_CLASS(10), SIZE_CLASS(11)};

static void draw_gap(struct thread *self)
{
    store_relaxed(&passing.bytes_until_sample, sampling_gap(self->heap.interval, &self->random) + 1);
}

void heap_configure(struct thread *self, unsigned mode, uint64_t interval)
{
    struct thread_heap *heap = &self->heap;
    /* The settings may be newer than the gate, which is then about to move again. */
    if (mode == REGION_GATE_SAMPLED && interval <= REGION_HEAP_EXACT)
        mode = REGION_GATE_WATCHING;
    heap->mode = (uint8_t)mode;
    heap->has_packed = spans.in_use;
    heap->scrubs = mode == REGION_GATE_EXACT && (control_settings()->leaks || control_settings()->retainers);
    heap->last_block = 0;
    heap->unchecked_slots = 0;
    heap->interval = interval;
    heap->may_pass = mode != REGION_GATE_DORMANT && !heap->has_packed && !allocators_may_call_back();
    if (mode == REGION_GATE_SAMPLED)
        draw_gap(self);
}

/* ---- Frees ---- */

static unsigned lifetime_class(uint64_t nanoseconds)
{
    unsigned class = 0;
    for (uint64_t limit = 100; nanoseconds >= limit && class < REGION_LIFETIME_CLASSES - 1; limit *= 10)
        class ++;
    return class;
}

static uint64_t block_bytes(const struct block *block)
{
    return block->probability > 0 ? sampling_bytes(block->size, block->probability) : block->size;
}

static void add_variance(const struct block *block, double *of_count, double *of_bytes)
{
    double variance = sampling_variance(block->probability);
    *of_count += variance;
    *of_bytes += variance * (double)block->size * (double)block->size;
}

void heap_count_free(struct thread *self, const struct block *block)
{
    bool temporary =
        block->address == self->heap.last_block && self->heap.last_allocs == load_relaxed(&self->entry->allocs);
    struct region_cell *cell = heap_add_free(self, block->cell, block->count, block_bytes(block), temporary);
    struct region_detail *detail = cell && block->lifetime_weight ? lane_detail(&self->lane, cell) : NULL;
    if (!detail)
        return;
    detail->lifetimes[lifetime_class(clock_now() - block->birth)] += block->lifetime_weight * block->count;
    if (block->probability > 0)
        add_variance(block, &detail->frees_var, &detail->freed_var);
}

/* After a fork, or if the heap was switched on late, unknown blocks are to be expected. */
static void note_unmatched(const struct thread *self)
{
    const struct region_header *header = region_header();
    if (self->heap.mode == REGION_GATE_EXACT && header->origin == REGION_ORIGIN_EXEC && !header->heap_late &&
        header->most_heap_interval == REGION_HEAP_EXACT)
        count_loss(REGION_UNMATCHED_FREES);
}

void heap_free_unpacked(struct thread *self, uintptr_t address)
{
    struct block block;
    if (wide_blocks_may_hold(address) && wide_blocks_take(address, BLOCK_OF_ALLOCATOR, &block))
        heap_count_free(self, &block);
    else
        note_unmatched(self);
}

void heap_on_inexact_free(struct thread *self, uintptr_t address)
{
    thread_set_state(self, THREAD_BUSY);
    if (self->heap.mode == REGION_GATE_SAMPLED)
        own_counter(&self->entry->frees)++;
    packed_block packed = self->heap.has_packed ? spans_take(address) : 0;
    if (packed)
        heap_count_packed_free(self, address, packed);
    else if (wide_blocks_may_hold(address))
        heap_free_unpacked(self, address);
    passing_begin(self);
}

/* ---- Allocations ---- */

static bool find_cell(struct thread *self, enum region_cell_kind kind, uint64_t size, const struct caller *caller,
                      struct cell_handle *handle)
{
    if (unlikely(!self->heap.has_joined)) {
        peak_thread_joins(self);
        thread_note_name(self); /* no hook sees prctl(), by which it may have named itself */
    }
    thread_trim_lane(self);
    unsigned allocator = caller->sp % MOST_ALLOCATORS; /* See caller_of_allocator(). */
    region_ref stack =
        walk_from_caller(&self->walker, &self->lane, &(struct caller){caller->pc, caller->sp - allocator, caller->fp});
    region_ref ref = lane_heap_cell(&self->lane, kind, stack, self->context, region_size_class(size), allocator);
    if (unlikely(!ref)) {
        count_loss(REGION_LOST_HEAP_EVENTS);
        return false;
    }
    *handle = (struct cell_handle){.cell = region_at(ref), .ref = ref, .phase = self->context};
    cell_key(handle->cell)->entry = self->heap.entry;
    handle->size_class = cell_key(handle->cell)->size_class;
    handle->only_size = size < MIXED_SIZES && region_size_class(size) == handle->size_class ? size : MIXED_SIZES;
    return true;
}

static enum block_kind kind_of_block(const struct thread *self)
{
    return self->heap.entry == REGION_ENTRY_sonde_note_alloc ? BLOCK_OF_POOL : BLOCK_OF_ALLOCATOR;
}

static bool needs_detail(const struct cell_handle *handle, const struct block *block)
{
    return block->chain || block->probability > 0 || region_size_class(block->size) != handle->size_class;
}

static void describe_block(struct region_detail *detail, const struct block *block, const struct block *previous)
{
    detail->sizes[region_size_class(block->size)] += block->count;
    if (block->probability > 0)
        add_variance(block, &detail->allocs_var, &detail->allocated_var);
    note_regrowth(detail, previous, block->size, block->count);
}

static void add_block(struct thread *self, const struct cell_handle *handle, struct block *block,
                      const struct block *previous)
{
    block->cell = handle->ref;
    block->chain = chain_after(previous, block->size);
    if (block->lifetime_weight)
        block->birth = clock_now();

    struct block replaced;
    enum block_added result = blocks_add(block, &replaced);
    if (unlikely(result != BLOCK_ADDED)) {
        count_loss(result == BLOCK_DROPPED ? REGION_LOST_HEAP_EVENTS : REGION_MISSED_FREES);
        if (result == BLOCK_DROPPED)
            return;
        self->heap.last_block = 0;
        heap_count_free(self, &replaced);
    }
    self->heap.last_block = block->address;
    self->heap.last_allocs = load_relaxed(&self->entry->allocs);

    struct region_detail *detail = handle->detail;
    if (!detail && needs_detail(handle, block))
        detail = lane_detail(&self->lane, handle->cell);
    heap_add_allocation(self, handle->cell, block->count, block_bytes(block));
    if (detail)
        describe_block(detail, block, previous);
}

/* A leak scan must know of every unseen free that can be noticed, since it would call that block lost. */
static void review_slot_checks(struct thread *self)
{
    bool is_proven = self->heap.timed_count >= ALL_TIMED_BLOCKS + ALL_CHECKED_BLOCKS / TIMED_ONE_IN;
    bool may_skip = is_proven && !self->heap.scrubs && allocators_spacing_bits() >= spans.granule_bits &&
                    !load_relaxed(&region_header()->losses[REGION_MISSED_FREES]);
    self->heap.unchecked_slots = may_skip ? CHECKED_ONE_IN - 1 : 0;
}

/* How many blocks this one's lifetime stands for, or 0. Large blocks are few, and all timed. */
static uint16_t draw_lifetime_weight(struct thread *self, const struct block *block)
{
    struct thread_heap *heap = &self->heap;
    if (block->kind != BLOCK_OF_ALLOCATOR || !spans_accept(block->address, block->size))
        return 1;
    if (heap->until_timed > 0) {
        heap->until_timed--;
        return 0;
    }
    peak_review_allowance(self);
    review_slot_checks(self);
    bool was_certain = heap->timed_count < ALL_TIMED_BLOCKS;
    heap->timed_count += heap->timed_count < UINT32_MAX;
    if (heap->timed_count >= ALL_TIMED_BLOCKS)
        heap->until_timed = (int16_t)(random_next(&self->random) % (2 * TIMED_ONE_IN - 1));
    return was_certain ? 1 : TIMED_ONE_IN;
}

void heap_count_block(struct thread *self, uintptr_t address, uint64_t size, const struct caller *caller,
                      const struct cell_handle *known, const struct block *previous)
{
    struct cell_handle handle;
    if (!known) {
        if (!find_cell(self, REGION_CELL_HEAP, size, caller, &handle))
            return;
        bool admitted = load_relaxed(&handle.cell->allocs) % CACHE_ADMISSION == CACHE_ADMISSION - 1;
        if (admitted && self->walker.last_is_current && (handle.detail = lane_detail(&self->lane, handle.cell)))
            stack_cache_add(&self->stack_cache, &self->walker, caller, &handle);
        known = &handle;
    }
    struct block block = {.address = address, .size = size, .count = 1, .kind = kind_of_block(self)};
    block.lifetime_weight = draw_lifetime_weight(self, &block);
    add_block(self, known, &block, previous);
}

static NOINLINE void sample_block(struct thread *self, uintptr_t address, uint64_t size, const struct caller *caller,
                                  const struct block *previous)
{
    draw_gap(self);
    struct cell_handle handle;
    if (!find_cell(self, REGION_CELL_SAMPLED, size, caller, &handle))
        return;
    struct block block = {.address = address, .size = size, .lifetime_weight = 1, .kind = kind_of_block(self)};
    block.probability = sampling_probability(size, self->heap.interval);
    block.count = sampling_count(block.probability, &self->random);
    add_block(self, &handle, &block, previous);
}

INLINE void count_or_sample(struct thread *self, uintptr_t address, uint64_t size, const struct caller *caller,
                            const struct block *previous)
{
    add_allocation_to_totals(self->entry, size);
    if (!passing_skips(size))
        sample_block(self, address, size, caller, previous);
}

void heap_on_inexact_allocation(struct thread *self, uintptr_t address, uint64_t size, uintptr_t pc, uintptr_t sp,
                                uintptr_t fp)
{
    thread_set_state(self, THREAD_BUSY);
    if (self->heap.mode == REGION_GATE_SAMPLED)
        count_or_sample(self, address, size, &(struct caller){pc, sp, fp}, NULL);
    passing_begin(self);
}

void heap_on_pool_block(struct thread *self, uintptr_t address, size_t size, const struct caller *caller,
                        const struct block *previous)
{
    self->heap.entry = REGION_ENTRY_sonde_note_alloc;
    if (self->heap.mode == REGION_GATE_EXACT)
        heap_count_block(self, address, size, caller,
                         stack_cache_find(&self->stack_cache, self->walker.stack.start, *caller, self->context),
                         previous);
    else if (self->heap.mode == REGION_GATE_SAMPLED)
        count_or_sample(self, address, size, caller, previous);
}

/* ---- Realloc ---- */

INLINE void count_filled_block(struct thread *self, uintptr_t address, size_t size, const struct caller *caller,
                               const struct block *previous)
{
    if (self->heap.mode == REGION_GATE_EXACT)
        heap_on_exact_allocation(self, address, size, *caller, previous);
    else if (self->heap.mode == REGION_GATE_SAMPLED)
        count_or_sample(self, address, size, caller, previous);
}

void heap_on_filled_block(struct thread *self, uintptr_t address, size_t size, const struct caller *caller)
{
    thread_set_state(self, THREAD_BUSY);
    count_filled_block(self, address, size, caller, NULL);
}

/* The old block leaves the table first, since once it has moved another thread may be given its address. This does the
 * work of blocks_take() itself to keep the packed form, whose free is quicker to count. */
INLINE void begin_reallocation(struct thread *self, void *old, struct reallocation *reallocation)
{
    uintptr_t address = (uintptr_t)old;
    thread_set_state(self, THREAD_BUSY);
    packed_block packed = self->heap.has_packed ? spans_take(address) : 0;
    reallocation->packed = packed;
    unpack_block(address, packed, &reallocation->previous);
    reallocation->is_known = likely(packed) || (wide_blocks_may_hold(address) &&
                                                wide_blocks_take(address, BLOCK_OF_ALLOCATOR, &reallocation->previous));
    thread_set_state(self, THREAD_FORWARDING);
}

INLINE void end_reallocation(struct thread *self, const struct reallocation *reallocation, void *block, size_t size,
                             const struct caller *caller)
{
    const struct block *previous = reallocation->is_known ? &reallocation->previous : NULL;
    thread_set_state(self, THREAD_BUSY);
    if (unlikely(!block && size != 0)) {
        struct block replaced;
        if (previous && blocks_add(previous, &replaced) == BLOCK_DROPPED)
            count_loss(REGION_LOST_HEAP_EVENTS);
        return;
    }
    if (self->heap.mode == REGION_GATE_SAMPLED)
        own_counter(&self->entry->frees)++;
    if (likely(reallocation->packed))
        heap_count_packed_free(self, reallocation->previous.address, reallocation->packed);
    else if (previous)
        heap_count_free(self, previous);
    else
        note_unmatched(self);
    if (block)
        count_filled_block(self, (uintptr_t)block, size, caller, previous);
    passing_begin(self);
}

void heap_begin_reallocation(struct thread *self, void *old, struct reallocation *reallocation)
{
    begin_reallocation(self, old, reallocation);
}

void heap_end_reallocation(struct thread *self, const struct reallocation *reallocation, void *block, size_t size,
                           const struct caller *caller)
{
    end_reallocation(self, reallocation, block, size, caller);
}

void *heap_reallocate(struct thread *self, void *old, size_t size, const struct caller *caller)
{
    KEEP_FRAME_POINTER();
    struct reallocation reallocation;
    begin_reallocation(self, old, &reallocation);
    void *block = malloc_allocator.entries.realloc(old, size);
    end_reallocation(self, &reallocation, block, size, caller);
    return block;
}
