/* A lane is the pages in which one thread at a time keeps its stacks and counters, so it needs no atomic instruction.
 * Every function here needs the thread to be THREAD_BUSY. */
#pragma once

#include "runtime/os/table.h"
#include "runtime/pages.h"

/* Stands for a stack that could not be stored. */
#define NO_STACK UINT32_MAX

struct lane {
    uint32_t id;          /* unique in the process */
    uint32_t thread;      /* the serial number of the thread that has it now */
    uint32_t thread_page; /* where the next thread's entry goes; it is no part of the lane, and outlasts it */
    uint32_t node_page, cell_page, detail_page; /* those being filled */
    uint32_t newest_page, page_count;           /* all of them, linked by next_in_lane */
    struct table nodes;                         /* address, path hash -> value: parent, node; tag: module */
    struct table cells;                         /* see lane_cell() and lane_foreign_cell() -> value: the cell */
};

/* The lane that each of the first pages belongs to, packed into few cache lines. A list for all pages would take
 * megabytes, which count against the limits on address space and locked memory even while they are untouched. */
enum {
    LANE_LISTED_PAGES = 1 << 15
};
extern __attribute__((visibility("hidden"))) uint32_t lane_of_page[LANE_LISTED_PAGES];

INLINE uint32_t lane_holding(region_ref cell)
{
    uint32_t index = cell / REGION_REFS_PER_PAGE;
    return likely(index < LANE_LISTED_PAGES) ? lane_of_page[index] : page_at(index)->lane;
}

/* Begins an empty lane, forgetting the pages of the previous one. */
void lane_begin(struct lane *lane, uint32_t thread);

/* Drops the pages of a region that is gone. */
void lane_forget(struct lane *lane);

/* Returns a zeroed entry for the thread that takes the lane over, or NULL if there is no memory. Fill it, and then
 * publish it. */
struct region_thread *lane_next_thread(struct lane *lane);
void lane_publish_thread(struct lane *lane);

/* Hands the pages over to the reader. */
void lane_retire(struct lane *lane);

/* A node is looked up by a hash of its whole path, which is known before any lookup. So all the frames of a walk can be
 * fetched at once, where a lookup by parent would wait for each in turn. The parent is compared all the same. */
INLINE uint32_t path_hash(uint32_t parent_hash, uintptr_t address)
{
    return (uint32_t)((address + ((uint64_t)parent_hash << 29)) * UINT64_C(0xbf58476d1ce4e5b9) >> 32);
}

region_ref lane_add_node(struct lane *lane, struct region_node node, uint32_t hash);

/* A new stack usually adds several frames at once, whose nodes then lie side by side, with a link to its first cell
 * behind them. Only the first node of such a run needs an entry in a table, where each lookup is a cache miss.
 * Everything else is found in the place that follows its parent.
 *
 * This returns that place, or NULL if there is none. While its address is 0, the stack has neither child nor cell. */
INLINE const struct region_node *node_following(region_ref stack)
{
    bool has_place = stack >= REGION_ROOTS && (stack + 1) % REGION_REFS_PER_PAGE != 0;
    return has_place ? region_at(stack + 1) : NULL;
}
_Static_assert(sizeof(struct region_node) == REGION_REF_UNIT, "neighbouring nodes have successive refs");

/* Returns the stack that is `node.parent` and then this frame, or NO_STACK. */
INLINE region_ref lane_node(struct lane *lane, struct region_node node, uint32_t hash)
{
    const struct table_entry *entry = table_find(&lane->nodes, node.address, hash);
    if (entry && entry->tag == node.module && entry->value >> 32 == node.parent)
        return (region_ref)entry->value;
    const struct region_node *next = node_following(node.parent);
    if (next && next->address == node.address && next->parent == node.parent && next->module == node.module)
        return node.parent + 1;
    return lane_add_node(lane, node, hash);
}

/* Returns the lane's cell for this key, and makes it with `size_class` if need be. Returns 0 if there is no memory. */
region_ref lane_heap_cell(struct lane *lane, enum region_cell_kind kind, region_ref stack, uint32_t phase,
                          unsigned size_class, unsigned allocator);

/* This is the same, for a cell that counts no allocator's blocks. */
static inline region_ref lane_cell(struct lane *lane, enum region_cell_kind kind, region_ref stack, uint32_t phase,
                                   unsigned size_class)
{
    return lane_heap_cell(lane, kind, stack, phase, size_class, 0);
}

/* In `cells`, a cell of the lane's own has a subkey made of its kind and its allocator. These lie beyond those. */
enum {
    FOREIGN_SUBKEY = 256,
    SHARED_DETAIL_SUBKEY,
};

/* The origin's page cannot be recycled while one of its blocks is live. Afterwards another lane may get that page, and
 * so the origin's lane is part of the key. */
INLINE uint64_t foreign_cell_key(region_ref origin)
{
    return (uint64_t)lane_holding(origin) << 32 | origin;
}

/* Like lane_cell_for_frees(), but it returns 0 rather than make a cell. */
INLINE region_ref lane_known_cell_for_frees(const struct lane *lane, region_ref origin)
{
    if (likely(lane_holding(origin) == lane->id))
        return origin;
    const struct table_entry *entry = table_find(&lane->cells, foreign_cell_key(origin), FOREIGN_SUBKEY);
    return entry ? (region_ref)entry->value : 0;
}

region_ref lane_foreign_cell(struct lane *lane, region_ref origin);

/* Returns the cell in which this lane counts the free of a block that was allocated in the cell `origin`. If `origin`
 * is in another lane, that is a foreign cell with the same key. Returns 0 if there is no memory. */
INLINE region_ref lane_cell_for_frees(struct lane *lane, region_ref origin)
{
    return likely(lane_holding(origin) == lane->id) ? origin : lane_foreign_cell(lane, origin);
}

static inline struct region_cell_key *cell_key(const struct region_cell *cell)
{
    struct region_cell_page *page = (struct region_cell_page *)page_holding(cell);
    return &page->keys[cell - page->cells];
}

/* Returns the detail of one of the lane's cells, and makes it if need be. Returns NULL if there is no memory. */
struct region_detail *lane_detail(struct lane *lane, const struct region_cell *cell);

/* Call before each change to a cell, so that the reader looks at it. */
INLINE void cell_mark_dirty(const struct region_header *header, struct region_cell *cell)
{
    uint32_t epoch = load_relaxed(&header->epoch);
    if (unlikely(cell->epoch != epoch)) {
        cell->epoch = epoch;
        store_relaxed(&page_holding(cell)->dirty, 1);
    }
}

/* Adds to a count and to the bytes after it in one store, so that a kill cannot part them. The fence pairs with the
 * reader's acquire: whoever sees a free also sees the allocation. */
INLINE void cell_add(_Atomic uint64_t *count_and_bytes, uint64_t count, uint64_t bytes)
{
    atomic_thread_fence(memory_order_release);
    *(volatile word_pair *)count_and_bytes = *(word_pair *)count_and_bytes + (word_pair){count, bytes};
}
