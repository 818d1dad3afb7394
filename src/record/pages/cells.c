/* Saves what the region's cells have gained since they were last read.
 *
 * A cell's share of the peak is the bytes that it had live when the heap was at its highest. Each new high therefore
 * changes the share of every cell, even of one that the program has not touched. A page is called unsettled while some
 * cell's saved share differs from its live bytes, and only unsettled pages are read again after a new high. A page that
 * is recycled while it is unsettled leaves those differences behind as remainders, which the next new high adds in. */
#include "record/pages/cells.h"

#include <math.h>

#include "base/hash.h"
#include "record/pages/baseline.h"
#include "record/pages/labels.h"

/* No counter gains this much between two readings, and sums of smaller gains stay far from overflow. */
#define MAX_GAIN (UINT64_C(1) << 60)

enum {
    CACHE_LINE = 64,
    READ_AHEAD = 8 /* what a cell needs is fetched into the cache this many cells before it is used */
};

struct cell_reading {
    struct known_page *page;
    uint32_t index;
    struct cell_values values;
};

typedef VEC(struct cell_reading) reading_vec;

static uint32_t published_cells(const struct known_page *page)
{
    uint32_t count = atomic_load_explicit(&page->shared->count, memory_order_acquire);
    return MIN(count, REGION_CELLS_PER_PAGE);
}

static void resolve_key(struct image *image, const struct region_cell_key *shared, struct saved_cell *cell)
{
    region_ref node = shared->stack;
    uint32_t thread = shared->thread, context = shared->phase;
    cell->kind = shared->kind;
    cell->key.thread = image_thread(image, thread);
    labels_resolve_context(image, context, &cell->key);
    cell->key.stack = image_stack(image, is_heap(cell) ? stacks_skip_allocator(image, node) : node);

    /* The cell that allocated a block and the foreign cell that counts its free have the same node, thread, context,
     * kind and allocator, and so the same identity. A stack without frames has no node of its own, so cells in several
     * of a thread's lanes can share its identity, and they are added up in `balances` like foreign cells. */
    cell->identity =
        hash_combine(hash_combine(map_pair(node, thread), context), map_pair(cell->kind, shared->allocator)) | 1;
    cell->is_balanced |= shared->foreign || node < REGION_ROOTS;
}

static double real_gain(double now, double before)
{
    return isfinite(now - before) ? now - before : 0;
}

static size_t detail_index(region_ref ref)
{
    return (ref_offset(ref) - offsetof(struct region_detail_page, details)) / sizeof(struct region_detail);
}

/* Reads what the detail at `ref` has gained, and returns false if there is none or it has not changed. Several cells
 * may share a detail, and its gain then goes to whichever is read first. */
static bool read_detail(struct image *image, region_ref ref, struct region_detail *gain)
{
    struct known_page *page = ref ? pages_find(image, ref_page(ref), REGION_PAGE_DETAILS) : NULL;
    size_t index = detail_index(ref);
    if (!page || index >= REGION_DETAILS_PER_PAGE)
        return false;
    struct region_detail *before =
        (struct region_detail *)page_saved(page, REGION_DETAILS_PER_PAGE * sizeof *gain) + index;
    struct region_detail now = ((const struct region_detail_page *)page->shared)->details[index];
    if (memcmp((const char *)&now, (const char *)before, sizeof now) == 0)
        return false;
    *gain = (struct region_detail){
        .regrowths = now.regrowths - before->regrowths,
        .regrown_bytes = now.regrown_bytes - before->regrown_bytes,
        .chains = now.chains - before->chains,
        .longest_chain = now.longest_chain,
        .allocs_var = real_gain(now.allocs_var, before->allocs_var),
        .allocated_var = real_gain(now.allocated_var, before->allocated_var),
        .frees_var = real_gain(now.frees_var, before->frees_var),
        .freed_var = real_gain(now.freed_var, before->freed_var),
    };
    for (size_t i = 0; i < REGION_SIZE_CLASSES; i++)
        gain->sizes[i] = now.sizes[i] - before->sizes[i];
    for (size_t i = 0; i < REGION_LIFETIME_CLASSES; i++)
        gain->lifetimes[i] = now.lifetimes[i] - before->lifetimes[i];
    *before = now;
    return true;
}

/* Frees are read before allocations, so that no more is seen freed than allocated. */
static struct cell_values read_values(const struct region_cell *shared)
{
    struct cell_values values;
    values.temporary = atomic_load_explicit(&shared->temporary, memory_order_acquire);
    values.frees = atomic_load_explicit(&shared->frees, memory_order_acquire);
    values.freed = atomic_load_explicit(&shared->freed, memory_order_acquire);
    values.allocs = atomic_load_explicit(&shared->allocs, memory_order_acquire);
    values.allocated = atomic_load_explicit(&shared->allocated, memory_order_acquire);
    return values;
}

static uint64_t read_peak(const struct region_cell *shared, const struct cell_values *values, int64_t high)
{
    if (atomic_load_explicit(&shared->peak_stamp, memory_order_acquire) >= high)
        return (uint64_t)atomic_load_explicit(&shared->peak_live, memory_order_relaxed);
    return live_bytes(values);
}

static void add_to_totals(struct image_totals *totals, const struct saved_cell *cell, const struct cell_values *gain)
{
    totals->live += live_bytes(gain);
    totals->live_blocks += gain->allocs - gain->frees;
    if (cell->kind == REGION_CELL_HEAP) { /* In the sampled mode, the exact totals are in the threads' entries. */
        totals->allocs += gain->allocs;
        totals->allocated += gain->allocated;
        totals->frees += gain->frees;
    }
}

static void save_change(struct image *image, struct store_key key, const struct store_counters *change)
{
    store_add(image->store, key, change);
    if (baseline_has_heap(image->baseline))
        baseline_note(image->baseline, key, change);
}

/* Every counter of `change` that a heap cell can have is set here, and the others must be zero. */
static void save_heap_cell(struct image *image, struct known_page *page, uint32_t index, const struct cell_values *gain,
                           bool has_gained, struct store_counters *change)
{
    struct saved_cell *cell = &saved_cells(page)->cells[index];
    const struct region_cell_key *key = &shared_cells(page)->keys[index];
    const struct region_cell *shared = &shared_cells(page)->cells[index];
    uint64_t peak = baseline_has_heap(image->baseline) ? 0 : read_peak(shared, &cell->values, image->high);
    change->allocs = (int64_t)gain->allocs;
    change->allocated = (int64_t)gain->allocated;
    change->frees = (int64_t)gain->frees;
    change->freed = (int64_t)gain->freed;
    change->temporary = (int64_t)gain->temporary;
    change->peak = (int64_t)(peak - cell->peak);
    cell->peak = peak;
    uint64_t *unsettled = &saved_cells(page)->unsettled;
    *unsettled = (*unsettled & ~(UINT64_C(1) << index)) | (uint64_t)(peak != live_bytes(&cell->values)) << index;
    image->totals.peak += (uint64_t)change->peak;
    add_to_totals(&image->totals, cell, gain);

    /* The details of a retired page have been read for the last time, and may have been recycled since. */
    struct region_detail detail;
    bool has_detail =
        !page->is_retired && read_detail(image, atomic_load_explicit(&key->detail, memory_order_acquire), &detail);
    change->allocs_var = has_detail ? detail.allocs_var : 0;
    change->allocated_var = has_detail ? detail.allocated_var : 0;
    change->frees_var = has_detail ? detail.frees_var : 0;
    change->freed_var = has_detail ? detail.freed_var : 0;
    if (has_gained || has_detail || change->peak)
        save_change(image, cell->key, change);
    if (has_gained || has_detail) {
        unsigned size_class = key->size_class;
        struct collected_cell collected = {
            .ref = ref_make(page->index, (size_t)((const char *)shared - (const char *)page->shared)),
            .key = cell->key,
            .kind = cell->kind,
            .foreign = key->foreign,
            .allocator = key->allocator,
            .size_class = MIN(size_class, REGION_SIZE_CLASSES - 1),
            .change = change,
            .detail = has_detail ? &detail : NULL,
        };
        TELL_COLLECTORS(image, cell, &collected)
    }
}

static void save_cell(struct image *image, const struct cell_reading *reading, struct store_counters *heap_change)
{
    struct known_page *page = reading->page;
    uint32_t index = reading->index;
    struct saved_cell *cell = &saved_cells(page)->cells[index];
    const struct region_cell_key *key = &shared_cells(page)->keys[index];
    struct cell_values now = reading->values, before = cell->values;
    struct cell_values gain = {.allocs = now.allocs - before.allocs,
                               .allocated = now.allocated - before.allocated,
                               .frees = now.frees - before.frees,
                               .freed = now.freed - before.freed,
                               .temporary = now.temporary - before.temporary};
    uint64_t any_gain = gain.allocs | gain.allocated | gain.frees | gain.freed | gain.temporary;
    if (any_gain >= MAX_GAIN || key->kind > REGION_CELL_MAPPING) {
        image_note_damage(image);
        return;
    }
    /* A foreign cell names a node of another lane. That node is sure to be there only at the cell's first gain, since
     * until then the freed block has kept it from being recycled. */
    if (any_gain && !cell->identity)
        resolve_key(image, key, cell);
    if (!cell->identity)
        return;
    cell->values = now;
    cell->had_gained = any_gain != 0;
    if (cell->is_balanced)
        add_balance(image, cell, &gain);
    if (is_heap(cell)) {
        save_heap_cell(image, page, index, &gain, any_gain != 0, heap_change);
    } else if (any_gain && cell->kind == REGION_CELL_CPU) {
        image_add_samples(image, cell->key, gain.cpu.time, gain.cpu.samples);
    } else if (any_gain) {
        save_change(image, cell->key, &(struct store_counters){.mapped = (int64_t)live_bytes(&gain)});
        TELL_COLLECTORS(image, mapping, key->stack, gain.allocated)
    }
}

static void prefetch_cell(const struct cell_reading *reading)
{
    __builtin_prefetch(&saved_cells(reading->page)->cells[reading->index]);
    __builtin_prefetch(&shared_cells(reading->page)->keys[reading->index]);
    __builtin_prefetch(&shared_cells(reading->page)->cells[reading->index]);
}

static const struct known_page *page_if_known(const struct image *image, region_ref ref, enum region_page_kind kind)
{
    const struct known_page *page = ref_page(ref) < image->pages.count ? image->pages.items[ref_page(ref)] : NULL;
    return page && page->kind == kind ? page : NULL;
}

/* A cell's stack and detail are found through its key, which must have been fetched already. */
static void prefetch_through_key(const struct image *image, const struct cell_reading *reading)
{
    const struct region_cell_key *key = &shared_cells(reading->page)->keys[reading->index];
    region_ref ref = key->stack;
    const struct known_page *page = page_if_known(image, ref, REGION_PAGE_NODES);
    if (page) {
        __builtin_prefetch((const char *)page->shared + ref_offset(ref));
        __builtin_prefetch((const char *)page->shared + ref_offset(ref) - CACHE_LINE); /* its callers */
    }
    ref = atomic_load_explicit(&key->detail, memory_order_relaxed);
    page = page_if_known(image, ref, REGION_PAGE_DETAILS);
    if (!page || detail_index(ref) >= REGION_DETAILS_PER_PAGE)
        return;
    for (size_t offset = 0; offset < sizeof(struct region_detail); offset += CACHE_LINE) {
        __builtin_prefetch((const char *)page->shared + ref_offset(ref) + offset);
        if (page->saved)
            __builtin_prefetch((const char *)page->saved + detail_index(ref) * sizeof(struct region_detail) + offset);
    }
}

static void save_readings(struct image *image, const reading_vec *readings)
{
    struct store_counters heap_change = {0}; /* It is large, and so is cleared only once. */
    for (size_t i = 0; i < readings->count; i++) {
        if (i + READ_AHEAD < readings->count)
            prefetch_cell(&readings->items[i + READ_AHEAD]);
        if (i + READ_AHEAD / 2 < readings->count)
            prefetch_through_key(image, &readings->items[i + READ_AHEAD / 2]);
        save_cell(image, &readings->items[i], &heap_change);
    }
}

static bool may_have_changed(struct known_page *page, enum cell_pass pass)
{
    const struct saved_cells *saved = saved_cells(page);
    if (page->is_retired)
        return false;
    if (pass == CELLS_ALL || saved->is_retiring)
        return true;
    return pass == CELLS_CHANGED &&
           (!saved->was_clean || atomic_load_explicit(&page->shared->dirty, memory_order_acquire));
}

/* Returns a bit for each cell of the page that is to be read. */
static uint64_t due_cells(const struct image *image, struct known_page *page, enum cell_pass pass)
{
    if (may_have_changed(page, pass))
        return UINT64_MAX;
    const struct saved_cells *saved = saved_cells(page);
    return saved->high != image->high && (pass != CELLS_RETIRED || page->is_retired) ? saved->unsettled : 0;
}

/* Most cells of a dirty page have not changed, and are passed over at this point. */
static bool has_news(const struct image *image, const struct region_cell *shared, const struct saved_cell *cell,
                     const struct cell_values *now)
{
    const struct cell_values *before = &cell->values;
    bool has_gained = now->allocs != before->allocs || now->allocated != before->allocated ||
                      now->frees != before->frees || now->freed != before->freed || now->temporary != before->temporary;
    return has_gained || cell->had_gained || (is_heap(cell) && read_peak(shared, now, image->high) != cell->peak);
}

/* Reads either the foreign cells or the page's own among those that are due, and returns how many it had in all. */
static uint32_t read_cells(const struct image *image, struct known_page *page, uint64_t due, bool foreign,
                           enum cell_pass pass, reading_vec *readings)
{
    struct saved_cells *saved = page->saved;
    bool is_last_reading = pass == CELLS_ALL || saved->is_retiring;
    uint32_t count = published_cells(page);
    due &= (UINT64_C(1) << count) - 1;
    if (foreign && !saved->has_foreign)
        due &= UINT64_MAX << saved->count;
    for (; due; due &= due - 1) {
        uint32_t i = (uint32_t)__builtin_ctzll(due);
        bool is_foreign = shared_cells(page)->keys[i].foreign != 0;
        saved->has_foreign |= is_foreign;
        if (is_foreign != foreign)
            continue;
        const struct region_cell *shared = &shared_cells(page)->cells[i];
        struct cell_values now = read_values(shared);
        /* A thread can be held up for any time between changing a cell and changing its detail. */
        bool has_detail = atomic_load_explicit(&shared_cells(page)->keys[i].detail, memory_order_relaxed);
        if ((is_last_reading && has_detail) || has_news(image, shared, &saved->cells[i], &now))
            VEC_PUSH(readings, (struct cell_reading){page, i, now});
    }
    return count;
}

static void retire(struct image *image, struct known_page *page)
{
    page->is_retired = true;
    image->has_newly_retired = true;
    image->changes_since_sweep++;
}

static void read_own_cells(const struct image *image, struct known_page *page, uint64_t due, enum cell_pass pass,
                           reading_vec *readings)
{
    struct saved_cells *saved = page->saved;
    bool is_whole = due == UINT64_MAX;
    if (is_whole && !image->recorder->settings.passive)
        saved->was_clean = !atomic_exchange_explicit(&page->shared->dirty, 0, memory_order_acq_rel);
    uint32_t count = read_cells(image, page, due, false, pass, readings);
    saved->count = is_whole ? count : saved->count;
}

static void settle_page(struct image *image, struct known_page *page)
{
    struct saved_cells *saved = page->saved;
    saved->high = image->high;
    if (saved->is_retiring && !page->is_retired)
        retire(image, page);
}

static void follow_high(struct image *image)
{
    int64_t high = atomic_load_explicit(&image->view.header->high, memory_order_acquire);
    if (high == image->high)
        return;
    image->high = high;
    VEC_FOREACH (remainder, &image->remainders) {
        store_add(image->store, remainder->key, &(struct store_counters){.peak = (int64_t)remainder->bytes});
        image->totals.peak += remainder->bytes;
    }
    image->remainders.count = 0;
    map_clear(&image->remainder_of_key);
}

/* Frees by other threads are read before the allocations, so that no more is seen freed than allocated. A block that
 * comes and goes between those two readings seems live. To keep that moment short, all the cells are read before any
 * is saved, which takes far longer. */
static void save_running(struct image *image, enum cell_pass pass)
{
    CLEANUP(vec_deinit) reading_vec readings = {0};
    CLEANUP(vec_deinit) page_vec due = {0};
    pages_discover(image);
    for (size_t i = 0; i < image->cell_pages.count; i++) {
        struct known_page *page = image->cell_pages.items[i];
        if (!page->is_retired)
            saved_cells(page)->is_retiring = atomic_load_explicit(&page->shared->retired, memory_order_acquire);
        uint64_t cells = due_cells(image, page, pass);
        if (cells)
            read_cells(image, page, cells, true, pass, &readings);
    }
    pages_discover(image); /* A block that was just seen freed may have been allocated in a new page. */
    for (size_t i = 0; i < image->cell_pages.count; i++) {
        struct known_page *page = image->cell_pages.items[i];
        uint64_t cells = due_cells(image, page, pass);
        if (!cells)
            continue;
        read_own_cells(image, page, cells, pass, &readings);
        VEC_PUSH(&due, page);
    }
    save_readings(image, &readings);
    VEC_FOREACH (page, &due)
        settle_page(image, *page);
}

/* Nothing changes any more, so each page is saved while it is in the cache, and its memory serves for the next. */
static void save_ended(struct image *image)
{
    CLEANUP(vec_deinit) reading_vec readings = {0};
    pages_discover(image);
    for (size_t i = 0; i < image->cell_pages.count; i++) {
        struct known_page *page = image->cell_pages.items[i];
        for (size_t offset = 0; i + 1 < image->cell_pages.count && offset < REGION_PAGE_SIZE; offset += CACHE_LINE)
            __builtin_prefetch((const char *)image->cell_pages.items[i + 1]->shared + offset);
        uint64_t cells = due_cells(image, page, CELLS_ALL);
        readings.count = 0;
        read_cells(image, page, cells, true, CELLS_ALL, &readings);
        read_cells(image, page, cells, false, CELLS_ALL, &readings);
        save_readings(image, &readings);
        if (!saved_cells(page)->count)
            free(TAKE(page->saved));
    }
}

void cells_save(struct image *image, enum cell_pass pass)
{
    if (pass == CELLS_CHANGED && !image->recorder->settings.passive)
        atomic_fetch_add(&image->view.header->epoch, 1);
    follow_high(image);
    if (pass == CELLS_ENDED)
        save_ended(image);
    else
        save_running(image, pass);
    if (baseline_has_heap(image->baseline))
        baseline_settle(image->baseline, image);
}

uint64_t cells_skip(struct image *image)
{
    uint64_t live = 0;
    for (size_t i = 0; i < image->cell_pages.count; i++) {
        struct known_page *page = image->cell_pages.items[i];
        for (uint32_t index = 0, count = published_cells(page); index < count; index++) {
            struct saved_cell *cell = &saved_cells(page)->cells[index];
            const struct region_cell_key *key = &shared_cells(page)->keys[index];
            cell->values = read_values(&shared_cells(page)->cells[index]);
            cell->kind = key->kind;
            read_detail(image, key->detail, &(struct region_detail){0});
            live += is_heap(cell) ? live_bytes(&cell->values) : 0;
        }
    }
    return live;
}

/* The page of the published cell at `ref`, or NULL if none is there. */
static struct known_page *find_cell(struct image *image, region_ref ref, size_t *index)
{
    struct known_page *page = pages_find(image, ref_page(ref), REGION_PAGE_CELLS);
    size_t offset = ref_offset(ref) - offsetof(struct region_cell_page, cells);
    *index = offset / sizeof(struct region_cell);
    return page && offset % sizeof(struct region_cell) == 0 && *index < published_cells(page) ? page : NULL;
}

bool image_cell_key(struct image *image, region_ref ref, struct store_key *key)
{
    size_t index;
    struct known_page *page = find_cell(image, ref, &index);
    if (!page)
        return false;
    struct saved_cell *cell = &saved_cells(page)->cells[index];
    if (!cell->identity)
        resolve_key(image, &shared_cells(page)->keys[index], cell);
    *key = cell->key;
    return true;
}

void image_cell_frames(struct image *image, region_ref ref, frame_callback *callback, void *context)
{
    size_t index;
    struct known_page *page = find_cell(image, ref, &index);
    if (page)
        stacks_visit(image, stacks_skip_allocator(image, shared_cells(page)->keys[index].stack), callback, context);
}
