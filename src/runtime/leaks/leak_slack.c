#include "runtime/leaks/leak_slack.h"

#include <string.h>

#include "runtime/heap/patched_allocators.h"
#include "runtime/image.h"
#include "runtime/lane.h"
#include "runtime/os/dynsym.h"
#include "runtime/os/sys.h"

enum {
    HEADER_FLAGS = 7,
    HEADER_IS_MAPPED = 2,
    MOST_SLACK = LARGEST_PAGE_SIZE + 64,
};

static _Atomic enum {
    SLACK_UNUSED,
    SLACK_USED,
    SLACK_UNKNOWN,
} slack;

/* The word before one of glibc's blocks holds the size of its chunk. A chunk has two words of header, but may use the
 * first word of the next chunk unless it has a mapping to itself. */
static size_t usable_size_by_header(uintptr_t header)
{
    return (header & ~(uintptr_t)HEADER_FLAGS) - (header & HEADER_IS_MAPPED ? 2 : 1) * sizeof header;
}

/* The first answer that the allocator gives also shows whether usable_size_by_header() is right about it. */
static COLD size_t ask_for_first_time(void *block)
{
    image_ensure();
    if (!malloc_allocator.entries.malloc_usable_size || !block)
        return 0;
    size_t size = malloc_allocator.entries.malloc_usable_size(block);
    const uintptr_t *header = (const uintptr_t *)block - 1;
    bool is_known = malloc_allocator.usable_size != USABLE_SIZE_FROM_HEADER ||
                    (sys_readable((uintptr_t)header) && usable_size_by_header(*header) >= size &&
                     usable_size_by_header(*header) - size < MOST_SLACK);
    store_release(&slack, is_known ? SLACK_USED : SLACK_UNKNOWN);
    return size;
}

EXPORT size_t malloc_usable_size(void *block)
{
    if (unlikely(load_acquire(&slack) == SLACK_UNUSED))
        return ask_for_first_time(block);
    return malloc_allocator.entries.malloc_usable_size(block);
}

static bool tells_size(const char *name)
{
    static const char names[][sizeof "mi_malloc_usable_size"] = {
        "sallocx",        "nallocx",      "tc_malloc_size", "tc_nallocx",
        "mi_usable_size", "mi_good_size", "mi_malloc_size", "mi_malloc_usable_size"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

void leak_slack_examine(const struct link_map *module)
{
    if (slack == SLACK_UNUSED && malloc_allocator.usable_size == USABLE_SIZE_FROM_ENTRY &&
        dynsym_imports(module, tells_size))
        slack = SLACK_USED;
}

bool leak_slack_is_unknown(void)
{
    return slack == SLACK_UNKNOWN;
}

/* glibc is not asked, because it would follow a header that the program has overwritten, and fault. */
uintptr_t leak_slack_end(struct leak_space *space, const struct leak_block *block)
{
    uintptr_t end = block->address + block->size, header = block->address - sizeof header;
    bool is_asked_for = load_relaxed(&slack) == SLACK_USED;
    if (likely(!is_asked_for && allocators.count == 1) || block->is_of_pool)
        return end;
    const struct allocator *allocator = &allocators.items[cell_key(region_at(block->cell))->allocator];
    if ((!is_asked_for && allocator == &malloc_allocator) || !allocator_can_be_asked(allocator))
        return end;
    size_t usable = 0;
    if (allocator->usable_size == USABLE_SIZE_FROM_HEADER) {
        bool is_on_plain_page = block->is_plain && block->address % REGION_PAGE_SIZE;
        usable =
            usable_size_by_header(is_on_plain_page ? *(const uintptr_t *)header : leak_space_word(space, header, 0));
        usable = usable - block->size < MOST_SLACK ? usable : 0;
    } else if (allocator->usable_size == USABLE_SIZE_FROM_ENTRY && !space->has_stale_blocks &&
               (block->is_plain || leak_areas_find(&space->areas, block->address))) {
        usable = allocator->entries.malloc_usable_size((void *)block->address);
    }
    return usable > block->size ? block->address + usable : end;
}
