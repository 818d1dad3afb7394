/* Saves each allocating stack's histograms and realloc chains, as running totals. */
#include "base/clock.h"
#include "base/map.h"
#include "base/sort.h"
#include "record/collector.h"
#include "store/sites.h"
#include "store/write_sites.h"

_Static_assert((int)SITE_SIZE_CLASSES == REGION_SIZE_CLASSES && (int)SITE_LIFETIME_CLASSES == REGION_LIFETIME_CLASSES &&
                   (int)SITE_LONGEST_CHAIN_CAP == REGION_LONGEST_CHAIN,
               "the file's classes are the region's");

/* Totals have no history, so a busy site's rows need not be rewritten at every checkpoint. */
#define SAVE_PERIOD (5 * NS_PER_SECOND)

struct unsaved {
    struct store_writer *store;
    uint32_t process;
    VEC(struct map_entry) counts; /* keyed by stack and slot; a key may repeat until they are merged */
    size_t merged_count;
    uint64_t saved_at;
};

static struct error *start(struct recorder *recorder, void **state)
{
    *state = recorder;
    return NULL;
}

static void *image_begin(void *state, struct image *image)
{
    (void)state;
    return image_header(image) ? xcalloc(1, sizeof(struct unsaved)) : NULL;
}

static inline void add(struct unsaved *unsaved, uint32_t stack, unsigned slot, uint64_t count)
{
    if ((int64_t)count > 0 && !store_first_site_count(unsaved->store, unsaved->process, stack, slot, count))
        VEC_PUSH(&unsaved->counts, (struct map_entry){map_pair(stack, slot), count});
}

static void on_cell(void *own, struct image *image, const struct collected_cell *cell)
{
    struct unsaved *unsaved = own;
    unsaved->store = recorder_store(image_recorder(image));
    unsaved->process = image_id(image);
    const struct region_detail *detail = cell->detail;
    uint32_t stack = cell->key.stack;
    uint64_t uncounted = (uint64_t)cell->change->allocs;
    if (detail) {
        for (unsigned i = 0; i < SITE_SIZE_CLASSES; i++) {
            add(unsaved, stack, SITE_SIZES + i, detail->sizes[i]);
            uncounted -= detail->sizes[i];
        }
        for (unsigned i = 0; i < SITE_LIFETIME_CLASSES; i++)
            add(unsaved, stack, SITE_LIFETIMES + i, detail->lifetimes[i]);
        add(unsaved, stack, SITE_REGROWTHS, detail->regrowths);
        add(unsaved, stack, SITE_REGROWN_BYTES, detail->regrown_bytes);
        add(unsaved, stack, SITE_CHAINS, detail->chains);
        add(unsaved, stack, SITE_LONGEST_CHAIN, detail->longest_chain);
    }
    add(unsaved, stack, SITE_SIZES + cell->size_class, uncounted);
    /* A running program's cell and detail are read a moment apart, so this can be negative; the next read undoes it. */
    if ((int64_t)uncounted < 0)
        VEC_PUSH(&unsaved->counts, (struct map_entry){map_pair(stack, SITE_SIZES + cell->size_class), uncounted});
}

/* Leaves each key once, in the table's own order. */
static void merge_counts(struct unsaved *unsaved)
{
    VEC_SORT_BY_KEY(&unsaved->counts);
    struct map_entry *merged = unsaved->counts.items;
    size_t count = 0;
    VEC_FOREACH (entry, &unsaved->counts) {
        if (!count || merged[count - 1].key != entry->key)
            merged[count++] = *entry;
        else if ((uint32_t)entry->key == SITE_LONGEST_CHAIN)
            merged[count - 1].value = MAX(merged[count - 1].value, entry->value);
        else
            merged[count - 1].value += entry->value;
    }
    unsaved->merged_count = unsaved->counts.count = count;
}

static void save_last(struct unsaved *unsaved)
{
    merge_counts(unsaved);
    VEC_FOREACH (entry, &unsaved->counts)
        store_last_site_count(unsaved->store, unsaved->process, (uint32_t)(entry->key >> 32), (uint32_t)entry->key,
                              entry->value);
    unsaved->merged_count = unsaved->counts.count = 0;
}

static void image_checkpoint(void *own, struct image *image, bool last)
{
    struct unsaved *unsaved = own;
    if (last) {
        save_last(unsaved);
        return;
    }
    bool is_due = recorder_now() - unsaved->saved_at >= SAVE_PERIOD;
    if (is_due || unsaved->counts.count > 2 * unsaved->merged_count)
        merge_counts(unsaved);
    if (!is_due || !unsaved->counts.count)
        return;
    store_add_site_counts(recorder_store(image_recorder(image)), image_id(image), unsaved->counts.items,
                          unsaved->counts.count);
    vec_deinit(&unsaved->counts);
    unsaved->merged_count = 0;
    unsaved->saved_at = recorder_now();
}

static void image_end(void *own, struct image *image)
{
    (void)image;
    vec_deinit(&((struct unsaved *)own)->counts);
    free(own);
}

const struct collector collector_sites = {
    .start = start,
    .image_begin = image_begin,
    .cell = on_cell,
    .image_checkpoint = image_checkpoint,
    .image_end = image_end,
};
