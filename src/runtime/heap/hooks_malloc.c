/* The hooks on the C allocator's functions. Each forwards to the allocator with its arguments unchanged.
 *
 * A hook either passes the call on (passing.h), or enters the thread and counts the block in a cell (heap.h). If the
 * thread cannot be entered at once, the hook's slow twin brings it up to date. Only that serves requests from outside,
 * callbacks and pools. */
#include "runtime/heap/hooks.h"

#include <errno.h>

#include "runtime/heap/callbacks.h"
#include "runtime/heap/heap.h"
#include "runtime/heap/pools.h"
#include "runtime/image.h"
#include "runtime/linkage.h"

/* LeakSanitizer forgives a block if the very caller of its allocator is the loader. So the loader's calls reach a
 * sanitizer by a jump, which leaves no frame of the runtime's in between, and they are not counted. */
static COLD bool is_left_to_sanitizer(uintptr_t pc)
{
    if (!region_header() && linkage_defers_to_sanitizer(pc))
        return true;
    image_ensure();
    return malloc_allocator.notes_callers && range_holds(fixed_modules.loader, pc);
}

/* `self` is what hook_enter_slowly() gave. */
static COLD void *finish_slowly(struct thread *self, void *block, size_t size, struct caller caller,
                                enum region_entry entry)
{
    if (self) {
        self->heap.entry = entry;
        pools_on_allocation(self, block, size);
        heap_on_allocation(self, block, size, caller);
        thread_leave(self);
    }
    callbacks_after_allocation(block, size);
    return block;
}

COLD void *malloc_slowly(size_t size, uintptr_t pc, uintptr_t sp, uintptr_t fp, enum region_entry entry)
{
    KEEP_FRAME_POINTER();
    if (is_left_to_sanitizer(pc))
        return malloc_allocator.entries.malloc(size);
    struct thread *self = hook_enter_slowly(sp);
    return finish_slowly(self, malloc_allocator.entries.malloc(size), size, (struct caller){pc, sp, fp}, entry);
}

/* malloc() ends in a jump to this function, which therefore sees malloc's caller as its own. That spares malloc() a
 * stack frame on its other paths. realloc() does the same. */
static NOINLINE void *malloc_for_caller(size_t size)
{
    return counted_malloc(size, REGION_ENTRY_malloc);
}

EXPORT void *malloc(size_t size)
{
    RETURN_IF_PASSED_ON(malloc_allocator.entries.malloc(size), size);
    return malloc_for_caller(size);
}

static COLD void free_slowly(void *block, uintptr_t pc, uintptr_t sp)
{
    bool was_counted = !is_left_to_sanitizer(pc);
    callbacks_before_free(block);
    struct thread *self = was_counted || region_header() ? hook_enter_slowly(sp) : NULL;
    if (self) {
        if (was_counted && !pools_on_free(self, block) && block)
            heap_on_free(self, block);
        if (!was_counted || range_holds(fixed_modules.loader, pc)) {
            thread_set_state(self, THREAD_BUSY);
            modules_notice_free(block);
        }
        thread_leave(self);
    }
    malloc_allocator.entries.free(block);
}

static NOINLINE void count_and_free(void *block, struct thread *self)
{
    if (block)
        heap_on_free(self, block);
    thread_leave(self);
    malloc_allocator.entries.free(block);
}

/* free() ends in a jump to this function, and every call here is a jump too, so neither needs a stack frame. */
static NOINLINE void free_for_caller(void *block)
{
    struct thread *self = hook_enter_quickly(CALLER_SP);
    if (unlikely(!self)) {
        free_slowly(block, CALLER_PC, CALLER_SP);
    } else if (unlikely(!heap_try_common_free(self, (uintptr_t)block))) {
        count_and_free(block, self);
    } else {
        thread_leave(self);
        malloc_allocator.entries.free(block);
    }
}

/* A free by the loader may mean that a library is being unloaded. */
EXPORT void free(void *block)
{
    uint32_t gate = hooks_gate(region_header());
    if (unlikely(range_holds(fixed_modules.loader, CALLER_PC)) && gate_mode_and_flags(gate) != REGION_GATE_DORMANT) {
        free_slowly(block, CALLER_PC, CALLER_SP);
    } else if (hooks_only_watch(gate)) {
        malloc_allocator.entries.free(block);
    } else if (passing_is_allowed(gate) && likely(!wide_blocks_may_hold((uintptr_t)block))) {
        add_free_to_totals(load_relaxed(&passing.entry), block);
        malloc_allocator.entries.free(block);
    } else {
        free_for_caller(block);
    }
}

/* From C23. The size is only a hint, and the next allocator may be too old to take it. */
EXPORT void free_sized(void *block, size_t size);
EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size);

void free_sized(void *block, size_t size)
{
    (void)size;
    free(block);
}

void free_aligned_sized(void *block, size_t alignment, size_t size)
{
    (void)alignment;
    free_sized(block, size);
}

static NOINLINE void *finish_quickly(struct thread *self, void *block, size_t size, uintptr_t pc, uintptr_t sp,
                                     uintptr_t fp)
{
    heap_on_allocation(self, block, size, (struct caller){pc, sp, fp});
    thread_leave(self);
    return block;
}

/* The whole body of a hook. It calls the allocator's function of this name, and counts a block of `size` bytes. */
#define RETURN_COUNTED(name, arguments, size)                                                                        \
    do {                                                                                                             \
        RETURN_IF_PASSED_ON(malloc_allocator.entries.name arguments, size);                                          \
        struct thread *self = hook_enter_quickly(CALLER_SP);                                                         \
        if (likely(self)) {                                                                                          \
            self->heap.entry = REGION_ENTRY_##name;                                                                  \
            return finish_quickly(self, malloc_allocator.entries.name arguments, size, CALLER_PC, CALLER_SP,         \
                                  CALLER_FP);                                                                        \
        }                                                                                                            \
        if (is_left_to_sanitizer(CALLER_PC))                                                                         \
            return malloc_allocator.entries.name arguments;                                                          \
        self = hook_enter_slowly(CALLER_SP);                                                                         \
        return finish_slowly(self, malloc_allocator.entries.name arguments, size, THIS_CALLER, REGION_ENTRY_##name); \
    } while (0)

EXPORT void *calloc(size_t count, size_t size)
{
    RETURN_COUNTED(calloc, (count, size), count * size);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    RETURN_COUNTED(aligned_alloc, (alignment, size), size);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    RETURN_COUNTED(memalign, (alignment, size), size);
}

EXPORT void *valloc(size_t size)
{
    RETURN_COUNTED(valloc, (size), size);
}

EXPORT void *pvalloc(size_t size)
{
    RETURN_COUNTED(pvalloc, (size), size);
}

int counted_memalign(void **block, size_t alignment, size_t size, struct caller caller, enum region_entry entry)
{
    KEEP_FRAME_POINTER();
    if (hooks_dormant())
        return malloc_allocator.entries.posix_memalign(block, alignment, size);
    struct thread *quick = hook_enter_quickly(caller.sp), *self = quick ? quick : hook_enter_slowly(caller.sp);
    int error = malloc_allocator.entries.posix_memalign(block, alignment, size);
    if (likely(quick)) {
        self->heap.entry = entry;
        finish_quickly(self, error ? NULL : *block, size, caller.pc, caller.sp, caller.fp);
    } else {
        finish_slowly(self, error ? NULL : *block, size, caller, entry);
    }
    return error;
}

EXPORT int posix_memalign(void **block, size_t alignment, size_t size)
{
    return counted_memalign(block, alignment, size, THIS_CALLER, REGION_ENTRY_posix_memalign);
}

/* If a pool lives in the old block, its blocks count as freed even when the realloc fails. */
static void *count_realloc_slowly(struct thread *self, void *old, size_t size, struct caller caller)
{
    KEEP_FRAME_POINTER();
    self->heap.entry = REGION_ENTRY_realloc;
    bool is_counted_afresh = !old || pools_on_free(self, old);
    thread_set_state(self, THREAD_FORWARDING);
    void *block =
        is_counted_afresh ? malloc_allocator.entries.realloc(old, size) : heap_reallocate(self, old, size, &caller);
    pools_on_allocation(self, block, size);
    if (!old)
        heap_on_allocation(self, block, size, caller);
    else if (is_counted_afresh && block)
        heap_on_filled_block(self, (uintptr_t)block, size, &caller);
    thread_leave(self);
    return block;
}

static COLD void *realloc_slowly(void *old, size_t size, uintptr_t pc, uintptr_t sp, uintptr_t fp)
{
    KEEP_FRAME_POINTER();
    if (is_left_to_sanitizer(pc))
        return malloc_allocator.entries.realloc(old, size);
    bool is_announced = callbacks_before_realloc(old);
    struct thread *self = hook_enter_slowly(sp);
    void *block = self ? count_realloc_slowly(self, old, size, (struct caller){pc, sp, fp})
                       : malloc_allocator.entries.realloc(old, size);
    callbacks_after_realloc(is_announced, old, block, size);
    return block;
}

static NOINLINE void *realloc_for_caller(void *old, size_t size)
{
    struct thread *self = hook_enter_quickly(CALLER_SP);
    if (unlikely(!self))
        return realloc_slowly(old, size, CALLER_PC, CALLER_SP, CALLER_FP);
    self->heap.entry = REGION_ENTRY_realloc;
    void *block = old ? heap_reallocate(self, old, size, &THIS_CALLER) : malloc_allocator.entries.realloc(NULL, size);
    if (!old)
        heap_on_allocation(self, block, size, THIS_CALLER);
    thread_leave(self);
    return block;
}

EXPORT void *realloc(void *old, size_t size)
{
    uint32_t gate = hooks_gate(region_header());
    if (hooks_only_watch(gate))
        return malloc_allocator.entries.realloc(old, size);
    if (passing_is_allowed(gate) && likely(size) && likely(!wide_blocks_may_hold((uintptr_t)old)) &&
        passing_skips(size)) {
        const void *volatile replaced = old;
        passed_call passed;
        passing_note_call(&passed, size);
        void *block = malloc_allocator.entries.realloc(old, size);
        if (likely(block))
            add_free_to_totals(passed.entry, replaced);
        return passing_count_allocation(&passed, block);
    }
    return realloc_for_caller(old, size);
}

/* If the program has a realloc of its own, libc's reallocarray would have called that. */
EXPORT void *reallocarray(void *old, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total)) {
        errno = ENOMEM;
        return NULL;
    }
    void *(*volatile first_realloc)(void *, size_t) = realloc;
    return first_realloc(old, total);
}
