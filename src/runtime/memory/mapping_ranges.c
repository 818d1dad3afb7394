#include "runtime/memory/mapping_ranges.h"

#include "runtime/os/lock.h"
#include "runtime/pages.h"
#include "runtime/records.h"

static struct lock ranges_lock;
static region_ref roots[RANGE_SETS];
static region_ref unused; /* linked through `above` */
static _Atomic region_ref newest_record;

void ranges_begin(void)
{
    roots[RANGES_OF_MAPPINGS] = roots[RANGES_OF_BLOCKS] = unused = 0;
    newest_record = 0;
    lock_release(&ranges_lock);
}

bool ranges_are_empty(enum range_set set)
{
    return !__atomic_load_n(&roots[set], __ATOMIC_RELAXED);
}

static struct region_range *node(region_ref ref)
{
    return region_at(ref);
}

static uint64_t priority(region_ref ref)
{
    uint64_t state = ref;
    return random_next(&state);
}

static void add_unused_nodes(void)
{
    region_ref ref;
    struct region_ranges *record = record_reserve(REGION_PAGE_KEPT, sizeof *record, &ref);
    if (!record)
        return;
    for (struct region_range *range = record->ranges; range < record->ranges + REGION_RANGES_PER_RECORD; range++) {
        range->above = unused;
        unused = ref_in_page(ref / REGION_REFS_PER_PAGE, range);
    }
    record->previous = newest_record;
    record_publish(&record->record, REGION_RECORD_RANGES);
    store_release(&newest_record, ref);
    store_release(&region_header()->memory.ranges, ref);
}

static bool insert(enum range_set set, uintptr_t start, uintptr_t end, enum region_range_kind kind, region_ref cell)
{
    if (!unused)
        add_unused_nodes();
    region_ref ref = unused;
    if (!ref)
        return false;
    struct region_range *range = node(ref);
    unused = range->above;
    *range = (struct region_range){.start = start, .end = end, .resident = REGION_RESIDENT_UNKNOWN, .cell = cell};
    __atomic_store_n(&range->kind, kind, __ATOMIC_RELEASE);

    region_ref *link = &roots[set];
    while (*link && priority(*link) > priority(ref))
        link = start < node(*link)->start ? &node(*link)->below : &node(*link)->above;
    /* The subtree that was here is split between the new node's two sides. */
    region_ref *below = &range->below, *above = &range->above;
    for (region_ref rest = *link; rest;) {
        if (node(rest)->start < start) {
            *below = rest;
            below = &node(rest)->above;
            rest = *below;
        } else {
            *above = rest;
            above = &node(rest)->below;
            rest = *above;
        }
    }
    *below = *above = 0;
    *link = ref;
    return true;
}

/* Puts the node's two sides, merged, in its place. */
static void unlink_node(region_ref *link)
{
    region_ref ref = *link, below = node(ref)->below, above = node(ref)->above;
    while (below && above) {
        if (priority(below) > priority(above)) {
            *link = below;
            link = &node(below)->above;
            below = *link;
        } else {
            *link = above;
            link = &node(above)->below;
            above = *link;
        }
    }
    *link = below ? below : above;
    node(ref)->kind = REGION_RANGE_UNUSED;
    node(ref)->above = unused;
    unused = ref;
}

/* Returns the link to a range that overlaps these addresses, or an empty link. */
static region_ref *find(enum range_set set, uintptr_t start, uintptr_t end)
{
    region_ref *link = &roots[set];
    while (*link && (end <= node(*link)->start || node(*link)->end <= start))
        link = end <= node(*link)->start ? &node(*link)->below : &node(*link)->above;
    return link;
}

bool ranges_add(enum range_set set, uintptr_t start, uintptr_t end, enum region_range_kind kind, region_ref cell)
{
    if (!lock_acquire(&ranges_lock))
        return false;
    bool added = insert(set, start, end, kind, cell);
    lock_release(&ranges_lock);
    return added;
}

/* Returns how many bytes left the set: more than were asked for, if there was no memory to keep the far end. */
static uint64_t cut_node(enum range_set set, region_ref *link, uintptr_t start, uintptr_t end)
{
    struct region_range *range = node(*link), was = *range;
    if (start <= was.start && was.end <= end) {
        unlink_node(link);
        return was.end - was.start;
    }
    if (start <= was.start) {
        range->start = end;
        return end - was.start;
    }
    range->end = start;
    return (end < was.end && insert(set, end, was.end, was.kind, was.cell) ? end : was.end) - start;
}

enum region_range_kind ranges_cut(enum range_set set, uintptr_t start, uintptr_t end, range_removed *removed,
                                  void *context)
{
    enum region_range_kind kind = REGION_RANGE_UNUSED;
    if (start >= end || !lock_acquire(&ranges_lock))
        return kind;
    for (region_ref *link; *(link = find(set, start, end));) {
        region_ref cell = node(*link)->cell;
        kind = node(*link)->kind;
        removed(context, cell, cut_node(set, link, start, end));
    }
    lock_release(&ranges_lock);
    return kind;
}

void ranges_drop(enum range_set set, uintptr_t address)
{
    if (!lock_acquire(&ranges_lock))
        return;
    region_ref *link = find(set, address, address + 1);
    if (*link)
        unlink_node(link);
    lock_release(&ranges_lock);
}

void ranges_for_each(void (*visit)(void *context, struct region_range *range), void *context)
{
    for (region_ref ref = load_acquire(&newest_record); ref;) {
        struct region_ranges *record = region_at(ref);
        for (struct region_range *range = record->ranges; range < record->ranges + REGION_RANGES_PER_RECORD; range++)
            if (range->kind != REGION_RANGE_UNUSED)
                visit(context, range);
        ref = record->previous;
    }
}
