#include "runtime/lane.h"

uint32_t lane_of_page[LANE_LISTED_PAGES];

static _Atomic uint32_t last_lane_id;

void lane_begin(struct lane *lane, uint32_t thread)
{
    table_clear(&lane->nodes);
    table_clear(&lane->cells);
    *lane = (struct lane){.id = ++last_lane_id,
                          .thread = thread,
                          .thread_page = lane->thread_page,
                          .nodes = lane->nodes,
                          .cells = lane->cells};
}

void lane_forget(struct lane *lane)
{
    lane->newest_page = lane->thread_page = 0;
}

struct region_thread *lane_next_thread(struct lane *lane)
{
    if (!lane->thread_page) {
        lane->thread_page = page_take();
        if (!lane->thread_page)
            return NULL;
        store_release(&page_at(lane->thread_page)->kind, REGION_PAGE_THREAD);
    }
    struct region_thread_page *page = (struct region_thread_page *)page_at(lane->thread_page);
    return &page->threads[load_relaxed(&page->page.count)];
}

void lane_publish_thread(struct lane *lane)
{
    struct region_page *page = page_at(lane->thread_page);
    uint32_t count = load_relaxed(&page->count) + 1;
    store_release(&page->count, count);
    if (count == REGION_THREADS_PER_PAGE)
        lane->thread_page = 0;
}

void lane_retire(struct lane *lane)
{
    while (lane->newest_page) {
        struct region_page *page = page_at(lane->newest_page);
        lane->newest_page = page->next_in_lane;
        store_release(&page->retired, 1);
    }
}

/* Returns the page `*current`, or a new one if that has no room. */
static struct region_page *page_with_room(struct lane *lane, uint32_t *current, enum region_page_kind kind,
                                          uint32_t capacity)
{
    if (*current && load_relaxed(&page_at(*current)->count) < capacity)
        return page_at(*current);
    uint32_t index = page_take();
    if (!index)
        return NULL;
    struct region_page *page = page_at(index);
    page->lane = lane->id;
    page->next_in_lane = lane->newest_page;
    store_release(&page->kind, kind);
    if (index < LANE_LISTED_PAGES)
        lane_of_page[index] = lane->id;
    *current = index;
    __atomic_store_n(&lane->newest_page, index, __ATOMIC_RELEASE); /* pairs with the acquire in totals.c */
    lane->page_count++;
    return page;
}

region_ref lane_add_node(struct lane *lane, struct region_node node, uint32_t hash)
{
    if (node.parent == NO_STACK)
        return NO_STACK;
    struct region_page *page = page_with_room(lane, &lane->node_page, REGION_PAGE_NODES, REGION_NODES_PER_PAGE);
    if (!page)
        return NO_STACK;
    uint32_t count = load_relaxed(&page->count);
    struct region_node *added = &((struct region_node_page *)page)->nodes[count];
    region_ref ref = ref_in_page(lane->node_page, added);
    struct table_entry entry = {node.address, hash, .tag = node.module, .value = (uint64_t)node.parent << 32 | ref};
    if (ref != node.parent + 1 && !table_put(&lane->nodes, entry))
        return NO_STACK;
    *added = node;
    store_release(&page->count, count + 1);
    return ref;
}

/* With `is_linked`, the cell's stack is the newest node, and a link takes the place of the entry in the table. */
static NOINLINE region_ref add_cell(struct lane *lane, struct table_entry entry, const struct region_cell_key *key,
                                    bool is_linked)
{
    struct region_page *page = page_with_room(lane, &lane->cell_page, REGION_PAGE_CELLS, REGION_CELLS_PER_PAGE);
    if (!page)
        return 0;
    uint32_t count = load_relaxed(&page->count);
    struct region_cell *cell = &((struct region_cell_page *)page)->cells[count];
    entry.value = ref_in_page(lane->cell_page, cell);
    if (is_linked)
        lane_add_node(lane, (struct region_node){key->stack, REGION_LINK_TO_CELL, entry.value}, 0);
    else if (!table_put(&lane->cells, entry))
        return 0;
    *cell_key(cell) = *key;
    cell->epoch = load_relaxed(&region_header()->epoch) - 1;
    store_release(&page->count, count + 1);
    return (region_ref)entry.value;
}

region_ref lane_heap_cell(struct lane *lane, enum region_cell_kind kind, region_ref stack, uint32_t phase,
                          unsigned size_class, unsigned allocator)
{
    if (stack == NO_STACK)
        return 0;
    const struct region_node *next = node_following(stack);
    if (next && next->module == REGION_LINK_TO_CELL) {
        const struct region_cell_key *key = cell_key(region_at((region_ref)next->address));
        if (key->thread == lane->thread && key->phase == phase && key->kind == kind && key->allocator == allocator)
            return (region_ref)next->address;
    }
    bool is_new = next && !next->address;
    struct table_entry wanted = {.key = (uint64_t)phase << 32 | (stack + 1),
                                 .subkey = kind << REGION_ALLOCATOR_BITS | allocator,
                                 .tag = lane->thread};
    const struct table_entry *entry = is_new ? NULL : table_find(&lane->cells, wanted.key, wanted.subkey);
    if (entry && entry->tag == lane->thread) /* Otherwise the cell is an earlier thread's, and a new one replaces it. */
        return (region_ref)entry->value;
    struct region_cell_key key = {.stack = stack,
                                  .thread = lane->thread,
                                  .phase = phase,
                                  .kind = kind,
                                  .size_class = (uint8_t)size_class,
                                  .allocator = allocator};
    return add_cell(lane, wanted, &key, is_new);
}

region_ref lane_foreign_cell(struct lane *lane, region_ref origin)
{
    region_ref known = lane_known_cell_for_frees(lane, origin);
    if (likely(known))
        return known;
    struct table_entry wanted = {.key = foreign_cell_key(origin), .subkey = FOREIGN_SUBKEY};
    const struct region_cell_key *own = cell_key(region_at(origin));
    struct region_cell_key key = {.stack = own->stack,
                                  .thread = own->thread,
                                  .phase = own->phase,
                                  .kind = own->kind,
                                  .foreign = 1,
                                  .allocator = own->allocator};
    region_ref ref = add_cell(lane, wanted, &key, false);
    if (ref)
        ((struct region_cell *)region_at(ref))->origin_lane = lane_holding(origin);
    return ref;
}

static region_ref add_detail(struct lane *lane)
{
    struct region_page *page = page_with_room(lane, &lane->detail_page, REGION_PAGE_DETAILS, REGION_DETAILS_PER_PAGE);
    if (!page)
        return 0;
    uint32_t count = load_relaxed(&page->count);
    store_release(&page->count, count + 1);
    return ref_in_page(lane->detail_page, &((struct region_detail_page *)page)->details[count]);
}

/* The detail of an exact foreign cell holds only lifetimes, and those are kept by stack and not by thread. So a thread
 * that frees the blocks of many others needs one detail for each of their stacks. */
static region_ref shared_detail(struct lane *lane, uint32_t origin_lane, region_ref stack)
{
    struct table_entry wanted = {.key = (uint64_t)origin_lane << 32 | stack, .subkey = SHARED_DETAIL_SUBKEY};
    const struct table_entry *entry = table_find(&lane->cells, wanted.key, wanted.subkey);
    if (entry)
        return (region_ref)entry->value;
    wanted.value = add_detail(lane);
    if (wanted.value)
        table_put(&lane->cells, wanted);
    return (region_ref)wanted.value;
}

struct region_detail *lane_detail(struct lane *lane, const struct region_cell *cell)
{
    struct region_cell_key *key = cell_key(cell);
    region_ref ref = load_relaxed(&key->detail);
    if (!ref) {
        bool is_shared = key->foreign && key->kind == REGION_CELL_HEAP;
        ref = is_shared ? shared_detail(lane, cell->origin_lane, key->stack) : add_detail(lane);
        store_release(&key->detail, ref);
    }
    return ref ? region_at(ref) : NULL;
}
