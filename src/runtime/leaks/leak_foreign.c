#include "runtime/leaks/leak_foreign.h"

#include <string.h>

#include "runtime/heap/pools.h"
#include "runtime/lane.h"
#include "runtime/memory/mapping_ranges.h"
#include "runtime/os/loaded_object.h"
#include "runtime/os/sys.h"

enum {
    /* An allocator's calls to mmap() lie within this many bytes of each other. */
    MAPPER_SIZE = 2048
};

/* Each message has its last character apart, so that an executable with libsonde.a in it does not hold the whole. */
static bool has_message(const char *start, const char *end)
{
    static const struct {
        char head[sizeof "<jemalloc>:"], last;
    } messages[] = {{"<jemalloc>:", ' '}, {"mimalloc:", ' '}};
    for (size_t i = 0; i < sizeof messages / sizeof *messages; i++) {
        const char *head = messages[i].head;
        size_t length = strlen(head);
        for (const char *at = start; (at = memchr(at, *head, (size_t)(end - at))) && at + length < end; at++)
            if (memcmp(at, head, length) == 0 && at[length] == messages[i].last)
                return true;
    }
    return false;
}

static bool is_readable(uintptr_t start, uintptr_t end)
{
    for (uintptr_t page = start & -(uintptr_t)REGION_PAGE_SIZE; page < end; page += REGION_PAGE_SIZE)
        if (!sys_readable(page))
            return false;
    return true;
}

static bool is_in_module_with_allocator(uintptr_t address)
{
    struct loaded_object object;
    size_t count = 0;
    const ElfW(Phdr) *segments = loaded_object_find(address, &object) ? loaded_object_segments(&object, &count) : NULL;
    for (size_t i = 0; i < count; i++) {
        uintptr_t start = object.map->l_addr + segments[i].p_vaddr, end = start + segments[i].p_filesz;
        if (segments[i].p_type == PT_LOAD && !(segments[i].p_flags & PF_W) && is_readable(start, end) &&
            has_message((const char *)start, (const char *)end))
            return true;
    }
    return false;
}

/* Returns 0 if it is not known. */
static uintptr_t mapper_of(const struct region_range *range)
{
    region_ref stack = range->kind == REGION_RANGE_MAPPING && range->cell ? cell_key(region_at(range->cell))->stack : 0;
    return stack >= REGION_ROOTS ? ((const struct region_node *)region_at(stack))->address : 0;
}

static void examine_mapping(void *context, struct region_range *range)
{
    struct foreign_mappers *mappers = context;
    const struct leak_index *index = mappers->index;
    const struct leak_block *block = leak_index_from(index, range->start);
    uintptr_t address = mapper_of(range);
    if (!address || block == index->blocks + index->sorted_count || block->address >= range->end || !block->is_of_pool)
        return;
    size_t place = 0;
    while (place < mappers->count && mappers->items[place].address != address)
        place++;
    if (place == mappers->count && place < MOST_MAPPERS) {
        mappers->items[place].address = address;
        mappers->items[place].is_of_allocator = is_in_module_with_allocator(address);
        mappers->count++;
    }
}

void leak_foreign_find(struct foreign_mappers *mappers, const struct leak_index *index)
{
    *mappers = (struct foreign_mappers){.index = index};
    if (pools_exist())
        ranges_for_each(examine_mapping, mappers);
}

bool leak_foreign_owns(const struct foreign_mappers *mappers, const struct region_range *mapping)
{
    for (size_t i = 0; i < mappers->count; i++)
        if (mappers->items[i].is_of_allocator &&
            mapper_of(mapping) - mappers->items[i].address + MAPPER_SIZE < 2 * (uintptr_t)MAPPER_SIZE)
            return true;
    return false;
}
