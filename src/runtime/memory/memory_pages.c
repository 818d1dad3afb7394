#include "runtime/memory/memory_pages.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/sysinfo.h>

#include "runtime/linkage.h"
#include "runtime/os/descriptors.h"

/* The bits of an entry of pagemap. */
#define PRESENT (UINT64_C(1) << 63)
#define SWAPPED (UINT64_C(1) << 62)
#define FILE_OR_SHARED (UINT64_C(1) << 61)
#define GUARD (UINT64_C(1) << 58)           /* A guard page counts as swapped, and faults when it is read. */
#define WRITE_PROTECTED (UINT64_C(1) << 57) /* by userfaultfd */

int64_t memory_status_size(const char *label)
{
    char text[REGION_PAGE_SIZE];
    long fd = sys_descriptor(openat, AT_FDCWD, "/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    long length = sys(read, fd, text, sizeof text - 1);
    sys(close, fd);
    text[length > 0 ? length : 0] = '\0';
    const char *c = strstr(text, label);
    if (!c)
        return -1;
    int64_t kibibytes = 0;
    for (; *c && *c != 'k'; c++)
        if (*c >= '0' && *c <= '9')
            kibibytes = kibibytes * 10 + (*c - '0');
    return kibibytes * 1024;
}

static bool may_be_swapped_out(void)
{
    int64_t swapped = memory_status_size("\nVmSwap:");
    struct sysinfo machine = {0};
    return swapped >= 0 ? swapped > 0 : sys(sysinfo, &machine) < 0 || machine.freeswap < machine.totalswap;
}

void page_map_open(struct page_map *map)
{
    map->fd = (int)sys_descriptor(openat, AT_FDCWD, "/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
    map->uses_mincore = map->fd < 0 && !may_be_swapped_out();
    map->page_size = getauxval(AT_PAGESZ);
    map->knows_swap = false;
    map->count = 0;
}

void page_map_close(struct page_map *map)
{
    if (map->fd >= 0)
        sys(close, map->fd);
}

/* Fills the entries from the first page on, and returns how many are valid. */
static size_t read_entries(struct page_map *map, uintptr_t end)
{
    if (!map->uses_mincore) {
        long length = sys(pread64, map->fd, map->entries, sizeof map->entries, map->first_page * sizeof *map->entries);
        return length > 0 ? (size_t)length / sizeof *map->entries : 0;
    }
    unsigned char resident[sizeof map->entries / sizeof *map->entries] = {0};
    size_t count = (end - 1) / map->page_size - map->first_page + 1;
    if (count > sizeof resident)
        count = sizeof resident;
    if (linkage_is_limited(REGION_LIMIT_NO_MINCORE) ||
        sys(mincore, map->first_page * map->page_size, count * map->page_size, resident) < 0)
        return 0;
    for (size_t i = 0; i < count; i++)
        map->entries[i] = resident[i] & 1 ? PRESENT : 0;
    return count;
}

/* userfaultfd can write-protect a page that has never been filled. It then counts as swapped, and a read would wait for
 * the handler. Such a mark has no place in swap, but only root can see that, so the process is asked instead. */
static bool is_swapped_out(struct page_map *map, uint64_t entry)
{
    if (!(entry & SWAPPED) || entry & GUARD)
        return false;
    if (entry & WRITE_PROTECTED && !map->knows_swap) {
        map->knows_swap = true;
        map->has_swap = may_be_swapped_out();
    }
    return !(entry & WRITE_PROTECTED) || map->has_swap;
}

bool page_map_test(struct page_map *map, enum page_test test, uintptr_t address, uintptr_t end)
{
    uintptr_t page = address >> __builtin_ctzl(map->page_size);
    if (page - map->first_page >= map->count) {
        map->first_page = page;
        map->count = read_entries(map, end);
        if (!map->count)
            return true;
    }
    uint64_t entry = map->entries[page - map->first_page];
    if (test == PAGE_IS_RESIDENT)
        return entry & PRESENT;
    return (entry & PRESENT || is_swapped_out(map, entry)) && !(test == PAGE_HAS_OWN_DATA && entry & FILE_OR_SHARED);
}

static uintptr_t skip_while(struct page_map *map, enum page_test test, bool result, uintptr_t address, uintptr_t end)
{
    while (address < end && page_map_test(map, test, address, end) == result)
        address = round_up(address + 1, map->page_size);
    return address < end ? address : end;
}

uintptr_t page_map_next_run(struct page_map *map, enum page_test test, uintptr_t *start, uintptr_t end)
{
    if (map->fd < 0 && !map->uses_mincore)
        return end;
    *start = skip_while(map, test, false, *start, end);
    return skip_while(map, test, true, *start, end);
}
