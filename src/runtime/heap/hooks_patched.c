/* An allocator's functions call each other, and the hooks on malloc() call them too. Only the outermost call counts.
 * The thread is THREAD_FORWARDING while that runs, which tells the inner hooks to step aside.
 *
 * The commonest functions have hooks of their own, for a thread that is up to date. All else takes the general path. */
#include "runtime/heap/hooks_patched.h"

#include <string.h>

#include "runtime/heap/callbacks.h"
#include "runtime/heap/hooks.h"
#include "runtime/heap/patched_allocators.h"
#include "runtime/heap/pools.h"

typedef uintptr_t word;

/* The stub has put the context in the place of the sixth argument, which a function with fewer ignores. */
#define PARAMETERS word a, word b, word c, word d, word e, struct entry_hook *hook
#define ARGUMENTS a, b, c, d, e, hook
#define CALL_ORIGINAL() hook->original(a, b, c, d, e, (word)hook)

struct call {
    struct entry_hook *hook;
    word arguments[REGION_MOST_ARGUMENTS + 1]; /* The one at REGION_NO_ARGUMENT is 1. */
    struct caller caller;
};

/* An operator new may throw, and may run the program's new-handler, so the thread cannot be THREAD_FORWARDING in it.
 * This is its caller's stack pointer while it runs, or 0. After an exception it stays set until a later hook finds that
 * the stack has been unwound. */
static __thread uintptr_t new_sp;

INLINE word forward(const struct call *call)
{
    const word *all = call->arguments;
    return call->hook->original(all[0], all[1], all[2], all[3], all[4], all[5]);
}

/* A product that overflows makes the allocator fail, as the largest size does. */
INLINE size_t size_asked(const struct call *call)
{
    const struct region_signature *signature = &call->hook->signature;
    size_t size;
    return __builtin_mul_overflow(call->arguments[signature->size], call->arguments[signature->count], &size) ? SIZE_MAX
                                                                                                              : size;
}

INLINE word block_given(const struct call *call)
{
    return call->hook->signature.block == REGION_NO_ARGUMENT ? 0 : call->arguments[call->hook->signature.block];
}

/* ---- Counting ---- */

/* A leak scan reads all of the block that the program may use, so all of that must be free of stale pointers. */
static COLD void scrub_slack(const struct allocator *allocator, word block)
{
    if (block && allocator->usable_size == USABLE_SIZE_FROM_ENTRY)
        leak_scrub((void *)block, allocator->entries.malloc_usable_size((void *)block));
}

INLINE void count_allocation(struct thread *self, const struct entry_hook *hook, word block, size_t size,
                             struct caller caller)
{
    if (unlikely(self->heap.scrubs))
        scrub_slack(hook->allocator, block);
    self->heap.entry = hook->signature.entry;
    heap_on_allocation(self, (void *)block, size, caller_of_allocator(caller, hook->allocator_index));
}

/* `self` is what hook_enter() gave, which may be NULL. A block that `is_filled` holds the program's data already. */
static void finish_allocation(struct thread *self, const struct call *call, word block, size_t size, bool is_filled)
{
    const struct entry_hook *hook = call->hook;
    if (self) {
        pools_on_allocation(self, (void *)block, size);
        self->heap.entry = hook->signature.entry;
        struct caller caller = caller_of_allocator(call->caller, hook->allocator_index);
        if (!is_filled)
            count_allocation(self, hook, block, size, call->caller);
        else if (block)
            heap_on_filled_block(self, block, size, &caller);
        thread_leave(self);
    }
    callbacks_after_allocation((void *)block, size);
}

/* Returns the thread, THREAD_FORWARDING, or NULL. */
static struct thread *begin_free(word block, struct caller caller)
{
    callbacks_before_free((void *)block);
    struct thread *self = hook_enter(caller.sp);
    if (!self)
        return NULL;
    if (block && !pools_on_free(self, (void *)block))
        heap_on_free(self, (void *)block);
    if (range_holds(fixed_modules.loader, caller.pc)) {
        thread_set_state(self, THREAD_BUSY);
        modules_notice_free((void *)block);
    }
    thread_set_state(self, THREAD_FORWARDING);
    return self;
}

static word forward_and_leave(struct thread *self, const struct call *call)
{
    word result = forward(call);
    if (self)
        thread_leave(self);
    return result;
}

/* ---- The actions ---- */

static size_t wide_string_size(const uint16_t *string)
{
    size_t length = 0;
    while (string[length])
        length++;
    return (length + 1) * sizeof *string;
}

static word allocate(const struct call *call)
{
    enum region_action action = call->hook->signature.action;
    struct thread *self = hook_enter(call->caller.sp);
    word result = forward(call), block = result;
    size_t size = size_asked(call);
    bool is_string = action == REGION_COPY_STRING || action == REGION_COPY_WIDE_STRING;
    if (action == REGION_ALLOCATE_INTO)
        block = (int)result == 0 && block_given(call) ? *(const word *)block_given(call) : 0;
    else if (is_string && result == block_given(call))
        block = 0;
    else if (is_string && result)
        size = action == REGION_COPY_STRING ? strlen((const char *)result) + 1 : wide_string_size((uint16_t *)result);
    finish_allocation(self, call, block, size, is_string);
    return result;
}

static word allocate_for_new(const struct call *call)
{
    uintptr_t outer_sp = new_sp;
    new_sp = call->caller.sp;
    word block = forward(call);
    new_sp = outer_sp;
    finish_allocation(hook_enter(call->caller.sp), call, block, size_asked(call), false);
    return block;
}

/* An allocator may free, as a thread ends for instance, what it took for itself while it was serving a call. That was
 * never counted, so it is no sign of a block that was missed. */
static word release(const struct call *call)
{
    word block = call->arguments[0];
    struct thread *self = allocator_with_code(call->caller.pc) ? hook_enter(call->caller.sp) : NULL;
    if (self) {
        thread_set_state(self, THREAD_BUSY);
        bool is_own = self->heap.mode == REGION_GATE_EXACT && !blocks_peek(block, &(struct block){0});
        thread_set_state(self, is_own ? THREAD_FORWARDING : THREAD_IDLE);
        if (is_own)
            return forward_and_leave(self, call);
    }
    return forward_and_leave(begin_free(block, call->caller), call);
}

/* What became of a block, in the terms of realloc(): without a block, a size of 0 means that the old one was freed, and
 * any other that it is as it was. */
struct outcome {
    word block;
    size_t size;
};

static struct outcome read_outcome(const struct call *call, word old, word result)
{
    size_t size = size_asked(call), extra = call->arguments[2];
    switch (call->hook->signature.action) {
    case REGION_REALLOCATE_OR_FREE:
        return (struct outcome){result, result ? size : 0};
    case REGION_REALLOCATE_INTO:
        return (int)result == 0 ? (struct outcome){*(const word *)block_given(call), size} : (struct outcome){0, 1};
    case REGION_RESIZE:
        return result < size ? (struct outcome){0, 1}
                             : (struct outcome){old, result - size < extra ? result : size + extra};
    default:
        return (struct outcome){result, size};
    }
}

static word reallocate(const struct call *call)
{
    word old = block_given(call);
    if (old && call->hook->signature.action == REGION_REALLOCATE_INTO)
        old = *(const word *)old;
    bool is_announced = callbacks_before_realloc((void *)old);
    struct thread *self = hook_enter(call->caller.sp);
    bool replaces = self && old && !pools_on_free(self, (void *)old);
    struct reallocation reallocation;
    if (replaces)
        heap_begin_reallocation(self, (void *)old, &reallocation);
    if (self)
        thread_set_state(self, THREAD_FORWARDING);
    word result = forward(call);
    struct outcome outcome = read_outcome(call, old, result);

    if (self) {
        struct caller caller = caller_of_allocator(call->caller, call->hook->allocator_index);
        self->heap.entry = call->hook->signature.entry;
        if (replaces)
            heap_end_reallocation(self, &reallocation, (void *)outcome.block, outcome.size, &caller);
        pools_on_allocation(self, (void *)outcome.block, outcome.size);
        if (!old)
            count_allocation(self, call->hook, outcome.block, outcome.size, call->caller);
        else if (!replaces && outcome.block)
            heap_on_filled_block(self, outcome.block, outcome.size, &caller);
        thread_leave(self);
    }
    callbacks_after_realloc(is_announced, (void *)old, (void *)outcome.block, outcome.size);
    return result;
}

/* To align a block, mimalloc hands out an address inside a larger one. It lies at a power of two, unless the program
 * gave an offset. Returns 0 if no block is known there. */
static word find_block_within(word start, size_t size, bool tries_offsets)
{
    enum {
        OFFSET_STEP = 4,
        LARGEST_OFFSET = 4096
    };
    struct block block;
    for (word address = start; address < start + size; address += address & -address)
        if (blocks_peek(address, &block))
            return address;
    for (size_t offset = 0; tries_offsets && offset < size && offset <= LARGEST_OFFSET; offset += OFFSET_STEP)
        if (blocks_peek(start + offset, &block))
            return start + offset;
    return 0;
}

/* In the exact mode, a block that is not known has been freed by another thread and waits to be taken back. */
static bool free_visited_block(const void *heap, const void *area, void *start, size_t size, void *argument)
{
    (void)heap;
    (void)area;
    const struct call *call = argument;
    struct thread *self = start ? hook_enter(call->caller.sp) : NULL;
    if (!self)
        return true;
    thread_set_state(self, THREAD_BUSY);
    bool is_exact = self->heap.mode == REGION_GATE_EXACT;
    word block = find_block_within((word)start, size, call->hook->allocator->has_offsets);
    thread_leave(self);
    if ((block || !is_exact || pools_exist()) && (self = begin_free(block ? block : (word)start, call->caller)))
        thread_leave(self);
    return true;
}

static word destroy_heap(const struct call *call)
{
    const struct allocator_controls *controls = &call->hook->allocator->controls;
    if (controls->mi_heap_visit_blocks && call->arguments[0])
        controls->mi_heap_visit_blocks((void *)call->arguments[0], true, free_visited_block, (void *)call);
    struct thread *self = hook_enter(call->caller.sp);
    if (self && !controls->mi_heap_visit_blocks && image_page.has_blocks)
        count_loss(REGION_MISSED_FREES);
    return forward_and_leave(self, call);
}

/* ---- The general path ---- */

INLINE bool is_nested(uintptr_t sp)
{
    const struct thread *self = current_thread;
    return self && load_relaxed(&self->state) == THREAD_FORWARDING && sp < self->hook_sp;
}

/* Whether the allocator is calling itself while it serves an operator new, or a request of the runtime's. After a tail
 * call, the return address is in the runtime. */
static bool is_inner_call(struct caller caller)
{
    if (caller.sp >= new_sp)
        new_sp = 0;
    bool is_serving = new_sp || (current_thread && load_relaxed(&current_thread->state) == THREAD_BUSY);
    return is_serving && (range_holds(fixed_modules.sonde, caller.pc) || allocator_with_code(caller.pc));
}

static NOINLINE word serve(const struct call *call)
{
    if (unlikely(!load_relaxed(&call->hook->is_used))) {
        if (call->hook->signature.has_offset)
            call->hook->allocator->has_offsets = true;
        patched_allocators_note_use(call->hook->allocator);
        store_relaxed(&call->hook->is_used, true);
    }
    if (hooks_dormant() || is_nested(call->caller.sp) || is_inner_call(call->caller))
        return forward(call);
    switch (call->hook->signature.action) {
    case REGION_NEW:
        return allocate_for_new(call);
    case REGION_FREE:
        return release(call);
    case REGION_REALLOCATE:
    case REGION_REALLOCATE_OR_FREE:
    case REGION_REALLOCATE_INTO:
    case REGION_RESIZE:
        return reallocate(call);
    case REGION_DESTROY_HEAP:
        return destroy_heap(call);
    case REGION_KEEP_BOOKS:
        return forward_and_leave(hook_enter(call->caller.sp), call);
    default:
        return allocate(call);
    }
}

/* The other hooks end in a jump to this one, which therefore sees their caller as its own. */
static NOINLINE word general_hook(PARAMETERS)
{
    return serve(&(struct call){hook, {a, b, c, d, e, 0, 1}, THIS_CALLER});
}

/* A function with six arguments leaves no register for a context. An allocator has at most one such function, so there
 * is a hook for each place in the list of allocators. */
static struct entry_hook *wide_contexts[MOST_ALLOCATORS];

#define EACH_PLACE(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define DEFINE_WIDE_HOOK(place)                                                                 \
    static word wide_hook_##place(word a, word b, word c, word d, word e, word f)               \
    {                                                                                           \
        return serve(&(struct call){wide_contexts[place], {a, b, c, d, e, f, 1}, THIS_CALLER}); \
    }
EACH_PLACE(DEFINE_WIDE_HOOK)

#define WIDE_HOOK(place) wide_hook_##place,
static entry_function *const wide_hooks[] = {EACH_PLACE(WIDE_HOOK)};
_Static_assert(sizeof wide_hooks / sizeof *wide_hooks == MOST_ALLOCATORS, "each allocator has a wide hook");

/* ---- The quick paths ---- */

INLINE bool can_be_quick(const struct entry_hook *hook)
{
    return likely(load_relaxed(&hook->is_used) && !new_sp);
}

static NOINLINE word counted_allocation(PARAMETERS)
{
    struct thread *self = hook_enter_quickly(CALLER_SP);
    if (unlikely(!self))
        return general_hook(ARGUMENTS);
    word block = CALL_ORIGINAL();
    if (likely(block) && !heap_try_unsampled_allocation(self, a))
        count_allocation(self, hook, block, a, THIS_CALLER);
    thread_leave(self);
    return block;
}

/* For the functions whose first argument is the size. */
static word allocation_hook(PARAMETERS)
{
    if (!can_be_quick(hook))
        return general_hook(ARGUMENTS);
    if (hooks_mode(region_header()) <= REGION_GATE_WATCHING || is_nested(CALLER_SP))
        return CALL_ORIGINAL();
    return counted_allocation(ARGUMENTS);
}

static NOINLINE word counted_new(PARAMETERS)
{
    new_sp = CALLER_SP;
    word block = CALL_ORIGINAL();
    new_sp = 0;
    struct thread *self = hook_enter_quickly(CALLER_SP);
    if (likely(self)) {
        count_allocation(self, hook, block, a, THIS_CALLER);
        thread_leave(self);
    } else {
        finish_allocation(hook_enter_slowly(CALLER_SP), &(struct call){.hook = hook, .caller = THIS_CALLER}, block, a,
                          false);
    }
    return block;
}

static word new_hook(PARAMETERS)
{
    uint32_t mode = hooks_mode(region_header());
    if (!can_be_quick(hook) || mode > REGION_GATE_EXACT)
        return general_hook(ARGUMENTS);
    if (mode <= REGION_GATE_WATCHING || is_nested(CALLER_SP))
        return CALL_ORIGINAL();
    return counted_new(ARGUMENTS);
}

static NOINLINE word counted_free(struct thread *self, word a, word b, word c, entry_function *original)
{
    if (likely(a) && !heap_try_unsampled_free(self, a))
        heap_on_free(self, (void *)a);
    thread_set_state(self, THREAD_FORWARDING);
    word result = original(a, b, c, 0, 0, 0);
    thread_leave(self);
    return result;
}

/* No function that frees has more than three arguments. */
static word free_hook(PARAMETERS)
{
    const struct region_header *header = region_header();
    if (!can_be_quick(hook) ||
        unlikely(range_holds(fixed_modules.loader, CALLER_PC) || range_holds(hook->nearby_code, CALLER_PC)))
        return general_hook(ARGUMENTS);
    struct thread *self = hooks_mode(header) == REGION_GATE_DORMANT ? NULL : hook_enter_quickly(CALLER_SP);
    if (likely(self))
        return counted_free(self, a, b, c, hook->original);
    return hooks_dormant() || is_nested(CALLER_SP) ? CALL_ORIGINAL() : general_hook(ARGUMENTS);
}

struct patch_hook hooks_patched_choose(struct entry_hook *context, const struct region_patch *patch)
{
    const struct region_signature *signature = &context->signature;
    bool has_size_first = signature->size == 0 && signature->count == REGION_NO_ARGUMENT;
    word (*function)(PARAMETERS) = signature->action == REGION_FREE                         ? free_hook
                                   : has_size_first && signature->action == REGION_ALLOCATE ? allocation_hook
                                   : has_size_first && signature->action == REGION_NEW      ? new_hook
                                                                                            : general_hook;
    struct patch_hook hook = {patch, (void (*)(void))function, context, PATCH_IN_SIXTH_ARGUMENT,
                              (void **)&context->original};
    if (signature->argument_count == REGION_MOST_ARGUMENTS) {
        wide_contexts[context->allocator_index] = context;
        hook.function = (void (*)(void))wide_hooks[context->allocator_index];
        hook.passing = PATCH_IN_SCRATCH_REGISTER;
    }
    return hook;
}
