#include "runtime/memory/memory_pages.h"

#include <fcntl.h>
#include <sys/auxv.h>

#include "runtime/os/sys.h"

#define PRESENT (UINT64_C(1) << 63)
#define SWAPPED (UINT64_C(1) << 62)
#define FILE_OR_SHARED (UINT64_C(1) << 61)
#define GUARD (UINT64_C(1) << 58) /* faults when read, and counts as swapped */

void page_map_open(struct page_map *map)
{
    map->fd = (int)sys(openat, AT_FDCWD, "/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
    map->page_size = getauxval(AT_PAGESZ);
    map->count = 0;
}

void page_map_close(struct page_map *map)
{
    if (map->fd >= 0)
        sys(close, map->fd);
}

static bool passes(struct page_map *map, enum page_test test, uintptr_t address)
{
    uintptr_t page = address >> __builtin_ctzl(map->page_size);
    if (page - map->first_page >= map->count) {
        long length = sys(pread64, map->fd, map->entries, sizeof map->entries, page * sizeof *map->entries);
        map->first_page = page;
        map->count = length > 0 ? (size_t)length / sizeof *map->entries : 0;
        if (!map->count)
            return true;
    }
    uint64_t entry = map->entries[page - map->first_page];
    if (test == PAGE_IS_RESIDENT)
        return entry & PRESENT;
    return entry & (PRESENT | SWAPPED) && !(entry & GUARD) && !(test == PAGE_HAS_OWN_DATA && entry & FILE_OR_SHARED);
}

static uintptr_t skip_while(struct page_map *map, enum page_test test, bool result, uintptr_t address, uintptr_t end)
{
    while (address < end && passes(map, test, address) == result)
        address = round_up(address + 1, map->page_size);
    return address < end ? address : end;
}

uintptr_t page_map_next_run(struct page_map *map, enum page_test test, uintptr_t *start, uintptr_t end)
{
    if (map->fd < 0)
        return end;
    *start = skip_while(map, test, false, *start, end);
    return skip_while(map, test, true, *start, end);
}
