/* Saves what the region's cells have gained since they were last read.
 *
 * The peak. A cell's share of the peak becomes its live bytes whenever the heap reaches a new high, even if the cell
 * does not change. So a page whose saved shares differ from its live bytes is "unsettled", and is read again after a
 * new high; and a page that is released while unsettled leaves the differences behind, as remainders.
 *
 * Recycling. A block that another lane frees is counted in a foreign cell. `balances` holds, for each allocating cell,
 * its blocks less those frees; a retired page can go when none of its cells has a balance. */
#include "record/state.h"

#include <math.h>

#include "base/hash.h"
#include "record/pages/baseline.h"

/* No counter gains this much between two readings, and sums of smaller gains stay far from overflow. */
#define MAX_GAIN (UINT64_C(1) << 60)

/* A copy of a cell's counters. They overlap as in struct region_cell, so one subtraction serves every kind of cell. */
struct cell_values {
    union {
        struct {
            uint64_t allocs, allocated, frees, freed, temporary;
        };
        struct {
            uint64_t samples, time;
        } cpu;
    };
};

struct cell_reading {
    struct page *page;
    uint32_t index;
    struct cell_values values;
};

typedef VEC(struct cell_reading) reading_vec;

struct saved_cell {
    struct cell_values values;
    uint64_t peak;
    uint64_t identity; /* its key in `balances`; 0 until the cell is resolved */
    struct region_detail *detail;
    struct store_key key;
    uint8_t kind;
    bool is_balanced; /* its changes go to `balances` */
};

struct cell_books {
    int64_t high; /* for which the shares of the peak were saved */
    bool is_unsettled, was_dirty;
    bool is_retiring; /* it had retired when this pass began */
    uint32_t count;   /* cells seen */
    struct saved_cell cells[REGION_CELLS_PER_PAGE];
};

static struct cell_books *books_of(struct page *page)
{
    if (!page->books) {
        struct cell_books *books = page->books = xcalloc(1, sizeof *books);
        books->was_dirty = true; /* an earlier reader may have cleared the flag */
    }
    return page->books;
}

void cells_free_books(struct page *page)
{
    struct cell_books *books = page->books;
    for (size_t i = 0; books && i < REGION_CELLS_PER_PAGE; i++)
        free(books->cells[i].detail);
    free(books);
}

static struct region_cell_page *shared_cells(const struct page *page)
{
    return (struct region_cell_page *)page->shared;
}

static uint32_t published_cells(const struct page *page)
{
    uint32_t count = atomic_load_explicit(&page->shared->count, memory_order_acquire);
    return MIN(count, REGION_CELLS_PER_PAGE);
}

static bool is_heap(const struct saved_cell *cell)
{
    return cell->kind == REGION_CELL_HEAP || cell->kind == REGION_CELL_SAMPLED;
}

static uint64_t live_bytes(const struct cell_values *values)
{
    return values->allocated - values->freed;
}

static void add_balance(struct image *image, const struct saved_cell *cell, const struct cell_values *values)
{
    uint64_t held = cell->kind == REGION_CELL_MAPPING ? live_bytes(values) : values->allocs - values->frees;
    if (cell->kind != REGION_CELL_CPU && held && !(*map_slot(&image->balances, cell->identity, NULL) += held))
        map_remove(&image->balances, cell->identity);
}

static void resolve_key(struct image *image, const struct region_cell_key *shared, struct saved_cell *cell)
{
    region_ref node = shared->stack;
    uint32_t thread = shared->thread, phase = shared->phase;
    cell->kind = shared->kind;
    cell->key.thread = image_thread(image, thread);
    cell->key.phase = image_phase(image, phase, cell->key.thread);
    cell->key.stack = image_stack(image, is_heap(cell) ? stacks_skip_allocator(image, node) : node);

    /* A node's ref names one lane's cell for as long as that cell has a balance. A bare root is shared by all of a
     * thread's lanes, whose cells must then be counted together from the start. */
    cell->identity = hash_combine(hash_combine(map_pair(node, thread), phase), cell->kind) | 1;
    cell->is_balanced |= shared->foreign || node < REGION_ROOTS;
}

static double real_gain(double now, double before)
{
    return isfinite(now - before) ? now - before : 0;
}

/* False if the cell has no detail, or it has not changed. */
static bool read_detail(struct image *image, region_ref ref, struct saved_cell *cell, struct region_detail *gain)
{
    const struct region_detail *shared = ref ? image_resolve(image, ref, sizeof *shared) : NULL;
    if (!shared)
        return false;
    if (!cell->detail)
        cell->detail = xcalloc(1, sizeof *cell->detail);
    struct region_detail now = *shared, *before = cell->detail;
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
    bool changed = memcmp((const char *)&now, (const char *)before, sizeof now) != 0;
    *before = now;
    return changed;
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

static struct store_counters heap_counters(const struct cell_values *gain)
{

    return (struct store_counters){.allocs = (int64_t)gain->allocs,
                                   .allocated = (int64_t)gain->allocated,
                                   .frees = (int64_t)gain->frees,
                                   .freed = (int64_t)gain->freed,
                                   .temporary = (int64_t)gain->temporary};
}

static void add_to_totals(struct image_totals *totals, const struct saved_cell *cell, const struct cell_values *gain)
{
    totals->live += live_bytes(gain);
    totals->live_blocks += gain->allocs - gain->frees;
    if (cell->kind == REGION_CELL_HEAP) { /* the exact totals of the sampled mode are in the thread pages */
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

static void save_heap_cell(struct image *image, struct page *page, uint32_t index, const struct cell_values *gain,
                           bool has_gained)
{
    struct saved_cell *cell = &books_of(page)->cells[index];
    const struct region_cell_key *key = &shared_cells(page)->keys[index];
    const struct region_cell *shared = &shared_cells(page)->cells[index];
    struct store_counters change = heap_counters(gain);
    uint64_t peak = baseline_has_heap(image->baseline) ? 0 : read_peak(shared, &cell->values, image->high);
    change.peak = (int64_t)(peak - cell->peak);
    cell->peak = peak;
    image->totals.peak += (uint64_t)change.peak;
    add_to_totals(&image->totals, cell, gain);

    struct region_detail detail = {0};
    bool has_detail = read_detail(image, atomic_load_explicit(&key->detail, memory_order_acquire), cell, &detail);
    if (has_detail) {
        change.allocs_var = detail.allocs_var;
        change.allocated_var = detail.allocated_var;
        change.frees_var = detail.frees_var;
        change.freed_var = detail.freed_var;
    }
    if (has_gained || has_detail || change.peak)
        save_change(image, cell->key, &change);
    if (has_gained || has_detail) {
        unsigned size_class = key->size_class;
        struct collected_cell collected = {
            .ref = ref_make(page->index, (size_t)((const char *)shared - (const char *)page->shared)),
            .key = cell->key,
            .kind = cell->kind,
            .foreign = key->foreign,
            .size_class = MIN(size_class, REGION_SIZE_CLASSES - 1),
            .change = &change,
            .detail = cell->detail ? &detail : NULL,
        };
        TELL_COLLECTORS(image, cell, &collected)
    }
}

static void save_cell(struct image *image, const struct cell_reading *reading)
{
    struct page *page = reading->page;
    uint32_t index = reading->index;
    struct saved_cell *cell = &books_of(page)->cells[index];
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
    /* Until a foreign cell has counted its free, the block keeps the node that it names from being recycled. */
    if (any_gain && !cell->identity)
        resolve_key(image, key, cell);
    if (!cell->identity)
        return;
    cell->values = now;
    if (cell->is_balanced)
        add_balance(image, cell, &gain);
    if (is_heap(cell)) {
        save_heap_cell(image, page, index, &gain, any_gain != 0);
    } else if (any_gain && cell->kind == REGION_CELL_CPU) {
        image_add_samples(image, cell->key, gain.cpu.time, gain.cpu.samples);
    } else if (any_gain) {
        save_change(image, cell->key, &(struct store_counters){.mapped = (int64_t)live_bytes(&gain)});
    }
}

static bool is_due(const struct image *image, struct page *page, enum cell_pass pass)
{
    const struct cell_books *books = books_of(page);
    if (books->is_unsettled && books->high != image->high)
        return pass != CELLS_RETIRED || page->is_retired || books->is_retiring;
    if (page->is_retired)
        return false;
    if (pass == CELLS_ALL || books->is_retiring)
        return true;
    return pass == CELLS_CHANGED &&
           (books->was_dirty || atomic_load_explicit(&page->shared->dirty, memory_order_acquire));
}

/* Returns how many cells the page had. */
static uint32_t read_cells(struct page *page, bool foreign, reading_vec *readings)
{
    uint32_t count = published_cells(page);
    for (uint32_t i = 0; i < count; i++) {
        if ((shared_cells(page)->keys[i].foreign != 0) == foreign)
            VEC_PUSH(readings, (struct cell_reading){page, i, read_values(&shared_cells(page)->cells[i])});
    }
    return count;
}

static void retire(struct image *image, struct page *page)
{
    struct cell_books *books = page->books;
    page->is_retired = true;
    for (uint32_t i = 0; i < books->count; i++) {
        struct saved_cell *cell = &books->cells[i];
        if (!cell->is_balanced)
            add_balance(image, cell, &cell->values);
        cell->is_balanced = true;
    }
}

static void read_own_cells(const struct image *image, struct page *page, reading_vec *readings)
{
    struct cell_books *books = page->books;
    if (!image->recorder->settings.passive)
        books->was_dirty = atomic_exchange_explicit(&page->shared->dirty, 0, memory_order_acq_rel);
    books->count = read_cells(page, false, readings);
}

static void settle_page(struct image *image, struct page *page)
{
    struct cell_books *books = page->books;
    books->high = image->high;
    books->is_unsettled = false;
    for (uint32_t i = 0; i < books->count; i++) {
        const struct saved_cell *cell = &books->cells[i];
        books->is_unsettled |= is_heap(cell) && cell->peak != live_bytes(&cell->values);
    }
    if (books->is_retiring && !page->is_retired)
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

/* Frees by other threads are read before the allocations, and what is allocated in between seems live. So all is read
 * before anything is saved, which takes far longer. */
void cells_save(struct image *image, enum cell_pass pass)
{
    if (pass == CELLS_CHANGED && !image->recorder->settings.passive)
        atomic_fetch_add(&image->view.header->epoch, 1);
    follow_high(image);
    CLEANUP(vec_deinit) reading_vec readings = {0};
    CLEANUP(vec_deinit) page_vec due = {0};
    pages_discover(image);
    for (size_t i = 0; i < image->cell_pages.count; i++) {
        struct page *page = image->cell_pages.items[i];
        if (!page->is_retired)
            books_of(page)->is_retiring = atomic_load_explicit(&page->shared->retired, memory_order_acquire);
        if (is_due(image, page, pass))
            read_cells(page, true, &readings);
    }
    pages_discover(image); /* the page that allocated what was just seen freed may be new */
    for (size_t i = 0; i < image->cell_pages.count; i++) {
        struct page *page = image->cell_pages.items[i];
        if (!is_due(image, page, pass))
            continue;
        read_own_cells(image, page, &readings);
        VEC_PUSH(&due, page);
    }
    VEC_FOREACH (reading, &readings)
        save_cell(image, reading);
    VEC_FOREACH (page, &due)
        settle_page(image, *page);
    if (baseline_has_heap(image->baseline))
        baseline_settle(image->baseline, image);
}

uint64_t cells_skip(struct image *image)
{
    uint64_t live = 0;
    for (size_t i = 0; i < image->cell_pages.count; i++) {
        struct page *page = image->cell_pages.items[i];
        for (uint32_t index = 0, count = published_cells(page); index < count; index++) {
            struct saved_cell *cell = &books_of(page)->cells[index];
            const struct region_cell_key *key = &shared_cells(page)->keys[index];
            cell->values = read_values(&shared_cells(page)->cells[index]);
            cell->kind = key->kind;
            read_detail(image, key->detail, cell, &(struct region_detail){0});
            live += is_heap(cell) ? live_bytes(&cell->values) : 0;
        }
    }
    return live;
}

static uint64_t hash_key(struct store_key key)
{
    return hash_combine(map_pair(key.thread, key.phase), key.stack);
}

static void leave_remainder(struct image *image, struct store_key key, uint64_t bytes)
{
    uint64_t *place = map_slot(&image->remainder_of_key, hash_key(key), NULL); /* its index, plus one */
    if (!*place) {
        VEC_PUSH(&image->remainders, (struct peak_remainder){.key = key});
        *place = image->remainders.count;
    }
    size_t index = *place - 1;
    if ((image->remainders.items[index].bytes += bytes) != 0)
        return;
    struct peak_remainder last = VEC_POP(&image->remainders);
    image->remainders.items[index] = last;
    map_put(&image->remainder_of_key, hash_key(last.key), index + 1);
    map_remove(&image->remainder_of_key, hash_key(key));
}

static bool holds_blocks(const struct image *image, const struct page *page)
{
    const struct cell_books *books = page->books;
    for (uint32_t i = 0; i < books->count; i++) {
        if (!shared_cells(page)->keys[i].foreign && map_find(&image->balances, books->cells[i].identity))
            return true;
    }
    return false;
}

/* Whether it has shares of a high that came while it was being read. As remainders, that high would wipe them out. */
static bool is_ahead(const struct image *image, const struct page *page)
{
    const struct cell_books *books = page->books;
    for (uint32_t i = 0; books->is_unsettled && i < books->count; i++) {
        if (atomic_load_explicit(&shared_cells(page)->cells[i].peak_stamp, memory_order_relaxed) > image->high)
            return true;
    }
    return false;
}

void cells_recycle(struct image *image)
{
    VEC_FOREACH (page, &image->cell_pages) {
        if (!(*page)->is_retired || holds_blocks(image, *page) || is_ahead(image, *page))
            continue;
        const struct cell_books *books = (*page)->books;
        for (uint32_t i = 0; books->is_unsettled && i < books->count; i++) {
            const struct saved_cell *cell = &books->cells[i];
            if (is_heap(cell) && cell->peak != live_bytes(&cell->values))
                leave_remainder(image, cell->key, live_bytes(&cell->values) - cell->peak);
        }
        pages_release(image, *page);
        image->released_since_sweep++;
    }
    pages_prune(&image->cell_pages);
}

void cells_mark(struct image *image, const struct page *page, struct map *seen)
{
    for (uint32_t i = 0, count = published_cells(page); i < count; i++) {
        const struct region_cell_key *key = &shared_cells(page)->keys[i];
        if (!key->foreign)
            stacks_mark(image, key->stack, seen);
        struct page *details = key->detail ? pages_find(image, ref_page(key->detail), REGION_PAGE_DETAILS) : NULL;
        if (details)
            details->is_needed = true;
    }
}

/* The page of the published cell at `ref`, or NULL if none is there. */
static struct page *find_cell(struct image *image, region_ref ref, size_t *index)
{
    struct page *page = pages_find(image, ref_page(ref), REGION_PAGE_CELLS);
    size_t offset = ref_offset(ref) - offsetof(struct region_cell_page, cells);
    *index = offset / sizeof(struct region_cell);
    return page && offset % sizeof(struct region_cell) == 0 && *index < published_cells(page) ? page : NULL;
}

bool image_cell_key(struct image *image, region_ref ref, struct store_key *key)
{
    size_t index;
    struct page *page = find_cell(image, ref, &index);
    if (!page)
        return false;
    struct saved_cell *cell = &books_of(page)->cells[index];
    if (!cell->identity)
        resolve_key(image, &shared_cells(page)->keys[index], cell);
    *key = cell->key;
    return true;
}

void image_cell_frames(struct image *image, region_ref ref, frame_callback *callback, void *context)
{
    size_t index;
    struct page *page = find_cell(image, ref, &index);
    if (page)
        stacks_visit(image, stacks_skip_allocator(image, shared_cells(page)->keys[index].stack), callback, context);
}
