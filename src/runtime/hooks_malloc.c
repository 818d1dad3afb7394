/* The C allocator's entry points. Each forwards to the next allocator with its arguments unchanged. */
#include "runtime/hooks.h"

#include <errno.h>

#include "runtime/heap.h"
#include "runtime/next.h"

NOINLINE void *counted_malloc(size_t size, uintptr_t pc, uintptr_t sp, uintptr_t fp)
{
    struct thread *self = hook_enter(sp);
    if (unlikely(!self))
        return next.malloc(size);
    void *block = next.malloc(size);
    heap_on_allocation(self, block, size, (struct caller){pc, sp, fp});
    thread_leave(self);
    return block;
}

EXPORT void *malloc(size_t size)
{
    return hooks_dormant() ? next.malloc(size) : counted_malloc(size, CALLER_PC, CALLER_SP, CALLER_FP);
}

static COLD void on_loader_free(struct thread *self, const void *block)
{
    thread_set_state(self, THREAD_BUSY);
    modules_notice_free(block);
}

NOINLINE void counted_free(void *block, uintptr_t pc, uintptr_t sp)
{
    struct thread *self = hook_enter(sp);
    if (likely(self)) {
        if (likely(block))
            heap_on_free(self, block);
        if (unlikely(range_holds(fixed_modules.loader, pc)))
            on_loader_free(self, block);
        thread_leave(self);
    }
    next.free(block);
}

EXPORT void free(void *block)
{
    if (hooks_dormant())
        next.free(block);
    else
        counted_free(block, CALLER_PC, CALLER_SP);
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

static NOINLINE void *finish(struct thread *self, void *block, size_t size, uintptr_t pc, uintptr_t sp, uintptr_t fp)
{
    if (likely(self)) {
        heap_on_allocation(self, block, size, (struct caller){pc, sp, fp});
        thread_leave(self);
    }
    return block;
}

/* Declares `self`, makes the call, and counts the block that it returns. */
#define RETURN_COUNTED(call, size)                                        \
    do {                                                                  \
        if (hooks_dormant())                                              \
            return call;                                                  \
        struct thread *self = hook_enter(CALLER_SP);                      \
        return finish(self, call, size, CALLER_PC, CALLER_SP, CALLER_FP); \
    } while (0)

EXPORT void *calloc(size_t count, size_t size)
{
    RETURN_COUNTED(next.calloc(count, size), count * size);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    RETURN_COUNTED(next.aligned_alloc(alignment, size), size);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    RETURN_COUNTED(next.memalign(alignment, size), size);
}

EXPORT void *valloc(size_t size)
{
    RETURN_COUNTED(next.valloc(size), size);
}

EXPORT void *pvalloc(size_t size)
{
    RETURN_COUNTED(next.pvalloc(size), size);
}

int counted_memalign(void **block, size_t alignment, size_t size, struct caller caller)
{
    struct thread *self = hooks_dormant() ? NULL : hook_enter(caller.sp);
    int error = next.posix_memalign(block, alignment, size);
    finish(self, error ? NULL : *block, size, caller.pc, caller.sp, caller.fp);
    return error;
}

EXPORT int posix_memalign(void **block, size_t alignment, size_t size)
{
    return counted_memalign(block, alignment, size, THIS_CALLER);
}

static NOINLINE void *counted_realloc(void *old, size_t size, uintptr_t pc, uintptr_t sp, uintptr_t fp)
{
    struct thread *self = hook_enter(sp);
    if (unlikely(!self))
        return next.realloc(old, size);
    struct caller caller = {pc, sp, fp};
    void *block = old ? heap_reallocate(self, old, size, &caller) : next.realloc(NULL, size);
    if (!old)
        heap_on_allocation(self, block, size, (struct caller){pc, sp, fp});
    thread_leave(self);
    return block;
}

EXPORT void *realloc(void *old, size_t size)
{
    return hooks_dormant() ? next.realloc(old, size) : counted_realloc(old, size, CALLER_PC, CALLER_SP, CALLER_FP);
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
