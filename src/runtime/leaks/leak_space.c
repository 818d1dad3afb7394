#include "runtime/leaks/leak_space.h"

#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>

#include "runtime/os/descriptors.h"

enum {
    PIECE = REGION_PAGE_SIZE, /* No kernel has smaller pages, so an aligned piece of this size has one protection. */
    LARGEST_PLAIN_BLOCK = 4 * PIECE,
    NOT_OPENED = -1 - 4096,
};

struct reading {
    struct leak_space *space;
    bool is_block;
    words_visitor *visit;
    void *context;
};

enum region_scan_failure leak_space_init(struct leak_space *space)
{
    page_map_open(&space->pages);
    space->memory_fd = NOT_OPENED;
    return leak_areas_init(&space->areas);
}

void leak_space_deinit(struct leak_space *space)
{
    page_map_close(&space->pages);
    if (space->memory_fd >= 0)
        sys(close, space->memory_fd);
    leak_areas_deinit(&space->areas);
}

static enum page_test data_test(const struct leak_area *area)
{
    return area->kind == AREA_SHARED ? PAGE_HAS_DATA : PAGE_HAS_OWN_DATA;
}

/* Another process can truncate a file, and a device can withdraw its memory, while every thread of this one sleeps. */
static bool stays_mapped(const struct leak_space *space, const struct leak_area *area)
{
    return space->is_frozen && area->kind != AREA_FILE && area->kind != AREA_SHARED;
}

/* The kernel refuses to copy device memory, and ignores protection keys. Where a sandbox denies the call itself, the
 * next best is to copy at once after a test. */
static bool copy_by_kernel(void *copy, uintptr_t address, size_t size)
{
    struct iovec to = {copy, size}, from = {(void *)address, size};
    long result = sys(process_vm_readv, sys(gettid), &to, 1, &from, 1, 0);
    if (result >= 0 || result == -EFAULT || !sys_readable(address))
        return result == (long)size;
    memcpy(copy, (const void *)address, size);
    return true;
}

/* A read of /proc/self/mem ignores PROT_NONE. It would reach a device too, so only anonymous memory is read so. */
static bool copy_protected(struct leak_space *space, const struct leak_area *area, void *copy, uintptr_t address,
                           size_t size)
{
    if (space->memory_fd == NOT_OPENED)
        space->memory_fd = (int)sys_descriptor(openat, AT_FDCWD, "/proc/thread-self/mem", O_RDONLY | O_CLOEXEC);
    return area->kind == AREA_ANONYMOUS && sys(pread64, space->memory_fd, copy, size, address) == (long)size;
}

static NOINLINE void read_copy(const struct reading *reading, const struct leak_area *area, uintptr_t start,
                               size_t size)
{
    struct leak_space *space = reading->space;
    uintptr_t copy[PIECE / sizeof(uintptr_t)];
    bool is_copied = area->readable && copy_by_kernel(copy, start, size);
    /* A page that /proc calls readable, and that even the kernel cannot read, holds nothing. */
    if (!is_copied && reading->is_block && (!area->readable || area->kind == AREA_UNKNOWN)) {
        is_copied = copy_protected(space, area, copy, start, size);
        space->protected_bytes += size;
        space->unread_bytes += is_copied ? 0 : size;
    }
    if (is_copied)
        reading->visit(reading->context, copy, size / sizeof *copy, start);
}

static void read_run(const struct reading *reading, const struct leak_area *area, uintptr_t start, uintptr_t end)
{
    bool is_in_place = area->readable && stays_mapped(reading->space, area);
    for (size_t size; start < end; start += size) {
        size = end - start < PIECE - start % PIECE ? end - start : PIECE - start % PIECE;
        if (is_in_place && sys_readable(start))
            reading->visit(reading->context, (const uintptr_t *)start, size / sizeof(uintptr_t), start);
        else
            read_copy(reading, area, start, size);
    }
}

static void read_range(const struct reading *reading, uintptr_t start, uintptr_t end)
{
    const struct leak_areas *areas = &reading->space->areas;
    start = round_up(start, sizeof(uintptr_t));
    end -= end % sizeof(uintptr_t);
    for (const struct leak_area *area = leak_areas_from(areas, start);
         area < areas->items + areas->count && area->start < end; area++) {
        uintptr_t from = area->start > start ? area->start : start, to = area->end < end ? area->end : end;
        while (from < to && (area->readable || reading->is_block)) {
            uintptr_t run_end = page_map_next_run(&reading->space->pages, data_test(area), &from, to);
            read_run(reading, area, from, run_end);
            from = run_end;
        }
    }
}

void leak_space_read(struct leak_space *space, uintptr_t start, uintptr_t end, words_visitor *visit, void *context)
{
    read_range(&(struct reading){space, false, visit, context}, start, end);
}

void leak_space_read_block(struct leak_space *space, uintptr_t start, uintptr_t end, words_visitor *visit,
                           void *context)
{
    read_range(&(struct reading){space, true, visit, context}, start, end);
}

static void keep_word(void *word, const uintptr_t *words, size_t count, uintptr_t address)
{
    (void)count, (void)address;
    *(uintptr_t *)word = words[0]; /* NOLINT(clang-analyzer-core.uninitialized.Assign): the kernel wrote it */
}

uintptr_t leak_space_word(struct leak_space *space, uintptr_t address, uintptr_t otherwise)
{
    leak_space_read(space, address, address + sizeof otherwise, keep_word, &otherwise);
    return otherwise;
}

/* An allocator's block that is smaller than a page shares that page with the allocator, so no correct program takes it
 * away, whichever threads still run. */
bool leak_space_is_plain(struct leak_space *space, struct address_range block, bool is_of_allocator)
{
    bool shares_page = is_of_allocator && block.size < PIECE;
    if (!block.size || block.size > LARGEST_PLAIN_BLOCK || !(shares_page || space->is_frozen))
        return false;
    for (uintptr_t page = block.start - block.start % PIECE; page < block.start + block.size; page += PIECE) {
        if (page == space->proven_page)
            continue;
        const struct leak_area *area = leak_areas_find(&space->areas, page);
        if (!area || !area->readable || !(shares_page || stays_mapped(space, area)) ||
            !page_map_test(&space->pages, data_test(area), page, area->end) || !sys_readable(page))
            return false;
        space->proven_page = page;
    }
    return true;
}
