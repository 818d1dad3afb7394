/* The hooks on mmap, munmap and mremap: they count the program's own anonymous mappings, by stack.
 *
 * As with blocks, a range is forgotten before the kernel gets it back, and remembered after the kernel gave it out. */
#include <stdarg.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "runtime/heap/hooks.h"
#include "runtime/image.h"
#include "runtime/memory/mapping_ranges.h"
#include "runtime/next.h"
#include "runtime/os/sys.h"
#include "runtime/thread.h"

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4 /* The headers of glibc before 2.32 lack it. */
#endif

/* Turns a raw system call's result into libc's. It serves the calls that come while the image is starting, before
 * `next` is filled. */
static long with_errno(long result)
{
    if (!sys_failed(result))
        return result;
    errno = (int)-result;
    return -1;
}

static size_t whole_pages(size_t size)
{
    return round_up(size, getauxval(AT_PAGESZ));
}

/* Returns the thread, THREAD_BUSY, or NULL if there is nothing to count. What an allocator maps is the heap, so it is
 * not counted again here.*/
static struct thread *enter(const struct caller *caller)
{
    if (!image_ensure() || hooks_dormant() || allocator_with_code(caller->pc))
        return NULL;
    return thread_enter();
}

/* A mapping's cell counts units of REGION_PAGE_SIZE where a heap cell counts blocks, since mappings split. */
static void count_unmapped(void *thread, region_ref origin, uint64_t bytes)
{
    struct thread *self = thread;
    if (!origin)
        return;
    region_ref ref = lane_cell_for_frees(&self->lane, origin);
    if (!ref) {
        count_loss(REGION_LOST_RECORDS);
        return;
    }
    struct region_cell *cell = region_at(ref);
    cell_mark_dirty(region_header(), cell);
    cell_add(&cell->frees, bytes / REGION_PAGE_SIZE, bytes);
}

static enum region_range_kind forget(struct thread *self, const void *address, size_t size)
{
    uintptr_t start = (uintptr_t)address;
    if (ranges_are_empty(RANGES_OF_MAPPINGS) || whole_pages(start) != start)
        return REGION_RANGE_UNUSED;
    return ranges_cut(RANGES_OF_MAPPINGS, start, start + whole_pages(size), count_unmapped, self);
}

/* Whatever was at these addresses is gone. A `kind` of REGION_RANGE_UNUSED is a mapping that is not counted. */
static void remember(struct thread *self, const void *address, size_t size, enum region_range_kind kind,
                     const struct caller *caller)
{
    forget(self, address, size);
    if (kind == REGION_RANGE_UNUSED || !size)
        return;
    uintptr_t start = (uintptr_t)address, bytes = whole_pages(size);
    /* With the heap off, the ledger still needs the addresses. */
    if (self->heap.mode < REGION_GATE_SAMPLED) {
        ranges_add(RANGES_OF_MAPPINGS, start, start + bytes, kind, 0);
        return;
    }
    thread_trim_lane(self);
    region_ref stack = walk_from_caller(&self->walker, &self->lane, caller);
    region_ref ref = lane_cell(&self->lane, REGION_CELL_MAPPING, stack, self->context, 0);
    if (!ref || !ranges_add(RANGES_OF_MAPPINGS, start, start + bytes, kind, ref)) {
        count_loss(REGION_LOST_RECORDS);
        return;
    }
    struct region_cell *cell = region_at(ref);
    cell_mark_dirty(region_header(), cell);
    cell_add(&cell->allocs, bytes / REGION_PAGE_SIZE, bytes);
}

static enum region_range_kind kind_of(int flags)
{
    if (!(flags & MAP_ANONYMOUS))
        return REGION_RANGE_UNUSED;
    return flags & MAP_SHARED ? REGION_RANGE_SHARED_MAPPING : REGION_RANGE_MAPPING;
}

EXPORT void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    struct caller caller = THIS_CALLER;
    image_ensure();
    void *result = next.mmap ? next.mmap(address, size, protection, flags, fd, offset)
                             : (void *)with_errno(sys(mmap, address, size, protection, flags, fd, offset));
    struct thread *self = result != MAP_FAILED && flags & (MAP_ANONYMOUS | MAP_FIXED) ? enter(&caller) : NULL;
    if (self) {
        remember(self, result, size, kind_of(flags), &caller);
        thread_leave(self);
    }
    return result;
}

EXPORT __typeof__(mmap) mmap64 __attribute__((alias("mmap")));

EXPORT int munmap(void *address, size_t size)
{
    struct thread *self = enter(&THIS_CALLER);
    if (self) {
        forget(self, address, size);
        thread_leave(self);
    }
    return next.munmap ? next.munmap(address, size) : (int)with_errno(sys(munmap, address, size));
}

/* Like a realloc, it moves the mapping to the caller's stack. The thread stays in the hook throughout, so that no leak
 * scan runs while the pointers in the mapping are in no known range. */
EXPORT void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(arguments, void *) : NULL;
    va_end(arguments);

    struct caller caller = THIS_CALLER;
    struct thread *self = enter(&caller);
    enum region_range_kind kind = self ? forget(self, old, old_size) : REGION_RANGE_UNUSED;
    if (self)
        thread_set_state(self, THREAD_FORWARDING);
    void *result = next.mremap ? next.mremap(old, old_size, size, flags, wanted)
                               : (void *)with_errno(sys(mremap, old, old_size, size, flags, wanted));
    if (!self)
        return result;
    thread_set_state(self, THREAD_BUSY);
    if (kind != REGION_RANGE_UNUSED && (result == MAP_FAILED || flags & MREMAP_DONTUNMAP))
        remember(self, old, old_size, kind, &caller);
    if (result != MAP_FAILED)
        remember(self, result, size, kind, &caller);
    thread_leave(self);
    return result;
}
