/* Gives the pages of retired lanes back to the runtime, so that a program can run for weeks in bounded memory.
 *
 * A page of details can go as soon as its lane's cells are saved. A page of cells must stay while a block that was
 * allocated in it is live, because the free will look up the cell's key. That free is counted in a foreign cell of
 * another lane, and `balances` adds those up. A retired page can go when they cancel what its cells hold. A page of
 * nodes must stay while the stack of a remaining cell passes through it. */
#include "record/pages/cells.h"

static void leave_remainder(struct image *image, struct store_key key, uint64_t bytes)
{
    uint64_t *place = map_slot(&image->remainder_of_key, store_key_hash(key), NULL); /* its index, plus one */
    if (!*place) {
        VEC_PUSH(&image->remainders, (struct peak_remainder){.key = key});
        *place = image->remainders.count;
    }
    size_t index = *place - 1;
    if ((image->remainders.items[index].bytes += bytes) != 0)
        return;
    struct peak_remainder last = VEC_POP(&image->remainders);
    image->remainders.items[index] = last;
    map_put(&image->remainder_of_key, store_key_hash(last.key), index + 1);
    map_remove(&image->remainder_of_key, store_key_hash(key));
}

static bool holds_blocks(const struct image *image, const struct known_page *page)
{
    const struct saved_cells *saved = page->saved;
    for (uint32_t i = 0; i < saved->count; i++) {
        const struct saved_cell *cell = &saved->cells[i];
        uint64_t balance = 0;
        map_get(&image->balances, cell->identity, &balance);
        balance += cell->is_balanced ? 0 : held_by(cell, &cell->values);
        if (balance && !shared_cells(page)->keys[i].foreign)
            return true;
    }
    return false;
}

/* Whether the page was read after a newer high than the one that the recorder knows. Its shares are then already those
 * of that high, and as remainders they would be undone when the recorder learns of it. */
static bool is_ahead(const struct image *image, const struct known_page *page)
{
    const struct saved_cells *saved = page->saved;
    for (uint32_t i = 0; saved->unsettled && i < saved->count; i++) {
        if (atomic_load_explicit(&shared_cells(page)->cells[i].peak_stamp, memory_order_relaxed) > image->high)
            return true;
    }
    return false;
}

/* Returns how many retired pages remain. */
static size_t recycle_cells(struct image *image)
{
    size_t kept = 0;
    VEC_FOREACH (page, &image->cell_pages) {
        if (!(*page)->is_retired)
            continue;
        if (holds_blocks(image, *page) || is_ahead(image, *page)) {
            kept++;
            continue;
        }
        const struct saved_cells *saved = (*page)->saved;
        for (uint32_t i = 0; i < saved->count; i++) {
            const struct saved_cell *cell = &saved->cells[i];
            if (!cell->is_balanced) /* This cancels the cell's foreign frees, which takes it out of `balances`. */
                add_balance(image, cell, &cell->values);
            if (is_heap(cell) && cell->peak != live_bytes(&cell->values))
                leave_remainder(image, cell->key, live_bytes(&cell->values) - cell->peak);
        }
        pages_release(image, *page);
        image->changes_since_sweep++;
    }
    pages_prune(&image->cell_pages);
    return kept;
}

static void note_retired(const page_vec *pages)
{
    VEC_FOREACH (page, pages) {
        (*page)->is_retired = atomic_load_explicit(&(*page)->shared->retired, memory_order_acquire);
        (*page)->is_needed = false;
    }
}

static void mark_needed_nodes(struct image *image)
{
    CLEANUP(map_deinit) struct map seen = {0};
    for (size_t i = 0; i < image->cell_pages.count; i++) {
        struct known_page *page = image->cell_pages.items[i];
        for (uint32_t cell = 0; page->is_retired && cell < saved_cells(page)->count; cell++) {
            const struct region_cell_key *key = &shared_cells(page)->keys[cell];
            if (!key->foreign)
                stacks_mark(image, key->stack, &seen);
        }
    }
}

static void release_unneeded(struct image *image, page_vec *pages, const struct map *unsaved_lanes)
{
    VEC_FOREACH (page, pages) {
        if ((*page)->is_retired && !(*page)->is_needed && !map_find(unsaved_lanes, (*page)->lane))
            pages_release(image, *page);
    }
    pages_prune(pages);
}

void recycle_pages(struct image *image)
{
    /* Finding the needed nodes takes a walk over every retired cell that remains. So it is put off until the number of
     * pages that have retired or been released is a quarter of those that remain. */
    size_t kept = recycle_cells(image);
    bool sweeps_nodes = image->changes_since_sweep && image->changes_since_sweep * 4 >= kept;
    if (!sweeps_nodes && !image->has_newly_retired)
        return;
    image->has_newly_retired = false;
    note_retired(&image->detail_pages);
    if (sweeps_nodes)
        note_retired(&image->node_pages);

    /* A lane that has begun to retire has published all of its cells, so from here on none of them is unknown. Records
     * can name nodes too, and are read while those are still there. */
    pages_discover(image);
    records_read(image);
    CLEANUP(map_deinit) struct map unsaved_lanes = {0};
    VEC_FOREACH (page, &image->cell_pages) {
        if (!(*page)->is_retired)
            map_put(&unsaved_lanes, (*page)->lane, 1);
    }
    if (sweeps_nodes)
        mark_needed_nodes(image);
    if (!pages_may_recycle(image)) /* A chunk may just have turned out to be lost, with cells in it. */
        return;
    release_unneeded(image, &image->detail_pages, &unsaved_lanes);
    if (sweeps_nodes) {
        release_unneeded(image, &image->node_pages, &unsaved_lanes);
        image->changes_since_sweep = 0;
    }
}
