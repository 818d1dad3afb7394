#include "symbols/range_map.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/sort.h"

/* The ranges that have begun at the sweep's position, as a heap with the latest added on top. */
struct open_ranges {
    const struct range **heap;
    size_t count;
};

static void open_push(struct open_ranges *open, const struct range *range)
{
    size_t at = open->count++;
    for (; at > 0 && open->heap[(at - 1) / 2]->order < range->order; at = (at - 1) / 2)
        open->heap[at] = open->heap[(at - 1) / 2];
    open->heap[at] = range;
}

static void open_pop(struct open_ranges *open)
{
    const struct range *moved = open->heap[--open->count];
    size_t at = 0;
    for (size_t child = 1; child < open->count; at = child, child = 2 * at + 1) {
        if (child + 1 < open->count && open->heap[child + 1]->order > open->heap[child]->order)
            child++;
        if (open->heap[child]->order < moved->order)
            break;
        open->heap[at] = open->heap[child];
    }
    open->heap[at] = moved;
}

/* Sweeps from low to high addresses, and keeps of each range the parts that no later one hides. */
static void untangle(struct range_map *map)
{
    VEC_SORT_BY_KEY(&map->ranges);
    const struct range *next = map->ranges.items;
    const struct range *last = next + map->ranges.count;
    struct open_ranges open = {.heap = xcalloc(map->ranges.count, sizeof(const struct range *))};
    struct range_map flat = {.added = map->added};
    for (uint64_t position = 0; next < last || open.count;) {
        if (!open.count)
            position = next->start;
        while (next < last && next->start <= position)
            open_push(&open, next++);
        struct range visible = *open.heap[0];
        visible.start = position;
        if (next < last && next->start < visible.end)
            visible.end = next->start;
        VEC_PUSH(&flat.ranges, visible);
        position = visible.end;
        while (open.count && open.heap[0]->end <= position)
            open_pop(&open);
    }
    free(open.heap);
    range_map_deinit(map);
    *map = flat;
}

void range_map_deinit(struct range_map *map)
{
    vec_deinit(&map->ranges);
    *map = (struct range_map){0};
}

void range_map_add(struct range_map *map, uint64_t start, uint64_t end, uint32_t value)
{
    if (start >= end)
        return;
    if (map->ranges.count && start < VEC_LAST(&map->ranges).end)
        map->is_tangled = true;
    struct range range = {start, end, value, map->added++};
    VEC_PUSH(&map->ranges, range);
}

const struct range *range_map_find(struct range_map *map, uint64_t address)
{
    if (map->is_tangled)
        untangle(map);
    size_t low = 0;
    size_t high = map->ranges.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct range *range = &map->ranges.items[middle];
        if (address < range->start)
            high = middle;
        else if (address >= range->end)
            low = middle + 1;
        else
            return range;
    }
    return NULL;
}
