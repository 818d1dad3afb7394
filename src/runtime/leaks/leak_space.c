#include "runtime/leaks/leak_space.h"

#include <fcntl.h>
#include <string.h>

#include "runtime/os/private.h"
#include "runtime/os/proc.h"
#include "runtime/os/sys.h"

enum {
    SPARE_AREAS = 64,
    SMALL_BLOCK = 4 * REGION_PAGE_SIZE, /* is read without asking which of its pages have been touched */
    NOT_OPENED = -1 - 4096,
};

static size_t read_areas(struct leak_area *areas, size_t capacity)
{
    struct proc_maps maps;
    if (!proc_maps_open(&maps))
        return 0;
    struct proc_mapping mapping;
    char path[sizeof "[stack]" + 1];
    size_t count = 0;
    for (; proc_maps_next(&maps, &mapping, path, sizeof path); count++)
        if (count < capacity)
            areas[count] = (struct leak_area){mapping.start,
                                              mapping.end,
                                              mapping.readable,
                                              mapping.writable,
                                              mapping.shared,
                                              path[0] == '/',
                                              strcmp(path, "[stack]") == 0};
    proc_maps_close(&maps);
    return count;
}

enum region_scan_failure leak_space_init(struct leak_space *space)
{
    page_map_open(&space->pages);
    space->memory_fd = NOT_OPENED;
    size_t capacity = read_areas(NULL, 0) + SPARE_AREAS;
    space->recent = space->areas = private_alloc(capacity * sizeof *space->areas);
    if (!space->areas)
        return REGION_SCAN_NO_MEMORY;
    space->count = read_areas(space->areas, capacity);
    return space->count > 0 && space->count <= capacity ? REGION_SCAN_SUCCEEDED : REGION_SCAN_NO_PROC;
}

void leak_space_deinit(struct leak_space *space)
{
    page_map_close(&space->pages);
    if (space->memory_fd >= 0)
        sys(close, space->memory_fd);
    private_free(space->areas);
}

/* The first area that ends beyond the address, or the end of the array. */
static const struct leak_area *area_from(const struct leak_space *space, uintptr_t address)
{
    size_t low = 0, high = space->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (space->areas[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return &space->areas[low];
}

const struct leak_area *leak_space_area(const struct leak_space *space, uintptr_t address)
{
    const struct leak_area *area = area_from(space, address);
    return area < space->areas + space->count && area->start <= address ? area : NULL;
}

static void visit_words(uintptr_t start, uintptr_t end, words_visitor *visit, void *context)
{
    start = round_up(start, sizeof(uintptr_t));
    if (start < end)
        visit(context, (const uintptr_t *)start, (end - start) / sizeof(uintptr_t));
}

static void read_protected(struct leak_space *space, uintptr_t start, uintptr_t end, words_visitor *visit,
                           void *context)
{
    if (space->memory_fd == NOT_OPENED)
        space->memory_fd = (int)sys(openat, AT_FDCWD, "/proc/thread-self/mem", O_RDONLY | O_CLOEXEC);
    uintptr_t words[REGION_PAGE_SIZE / sizeof(uintptr_t)];
    for (start = round_up(start, sizeof *words); start < end; start += sizeof words) {
        size_t size = end - start < sizeof words ? end - start : sizeof words;
        if (sys(pread64, space->memory_fd, words, size, start) == (long)size)
            visit(context, words, size / sizeof *words);
        else
            space->unread_bytes += size;
    }
}

static void read_range(struct leak_space *space, uintptr_t start, uintptr_t end, bool is_block, words_visitor *visit,
                       void *context)
{
    for (const struct leak_area *area = area_from(space, start);
         area < space->areas + space->count && area->start < end; area++) {
        uintptr_t from = area->start > start ? area->start : start, to = area->end < end ? area->end : end;
        if (area->readable)
            space->recent = area;
        else if (is_block)
            space->protected_bytes += to - from;
        else
            continue;
        while (from < to) {
            uintptr_t run_end =
                page_map_next_run(&space->pages, area->shared ? PAGE_HAS_DATA : PAGE_HAS_OWN_DATA, &from, to);
            if (area->readable)
                visit_words(from, run_end, visit, context);
            else
                read_protected(space, from, run_end, visit, context);
            from = run_end;
        }
    }
}

void leak_space_read(struct leak_space *space, uintptr_t start, uintptr_t end, words_visitor *visit, void *context)
{
    read_range(space, start, end, false, visit, context);
}

void leak_space_read_block(struct leak_space *space, uintptr_t start, uintptr_t end, words_visitor *visit,
                           void *context)
{
    if (end - start <= SMALL_BLOCK) {
        const struct leak_area *area = space->recent;
        if (start < area->start || start >= area->end)
            area = leak_space_area(space, start);
        if (area && area->readable && end <= area->end) {
            space->recent = area;
            visit_words(start, end, visit, context);
            return;
        }
    }
    read_range(space, start, end, true, visit, context);
}
