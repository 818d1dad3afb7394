/* Saves each allocating stack's histograms and realloc chains, as running totals. */
#include "base/clock.h"
#include "base/map.h"
#include "base/vec.h"
#include "record/collector.h"
#include "store/sites.h"

_Static_assert((int)SITE_SIZE_CLASSES == REGION_SIZE_CLASSES && (int)SITE_LIFETIME_CLASSES == REGION_LIFETIME_CLASSES &&
                   (int)SITE_LONGEST_CHAIN_CAP == REGION_LONGEST_CHAIN,
               "the file's classes are the region's");

/* Totals have no history, so a busy site's rows need not be rewritten at every checkpoint. */
#define SAVE_PERIOD (5 * NS_PER_SECOND)

struct unsaved {
    struct map counts; /* by stack and slot */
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

static void add(struct unsaved *unsaved, uint32_t stack, unsigned slot, uint64_t count)
{
    if ((int64_t)count <= 0)
        return;
    uint64_t *total = map_slot(&unsaved->counts, map_pair(stack, slot), NULL);
    *total = slot == SITE_LONGEST_CHAIN ? MAX(*total, count) : *total + count;
}

static void on_cell(void *own, struct image *image, const struct collected_cell *cell)
{
    (void)image;
    const struct region_detail *detail = cell->detail;
    uint32_t stack = cell->key.stack;
    uint64_t uncounted = (uint64_t)cell->change->allocs;
    if (detail) {
        for (unsigned i = 0; i < SITE_SIZE_CLASSES; i++) {
            add(own, stack, SITE_SIZES + i, detail->sizes[i]);
            uncounted -= detail->sizes[i];
        }
        for (unsigned i = 0; i < SITE_LIFETIME_CLASSES; i++)
            add(own, stack, SITE_LIFETIMES + i, detail->lifetimes[i]);
        add(own, stack, SITE_REGROWTHS, detail->regrowths);
        add(own, stack, SITE_REGROWN_BYTES, detail->regrown_bytes);
        add(own, stack, SITE_CHAINS, detail->chains);
        add(own, stack, SITE_LONGEST_CHAIN, detail->longest_chain);
    }
    /* A running program's cell and detail are read a moment apart, so this can be negative; the next read undoes it. */
    if (uncounted)
        *map_slot(&((struct unsaved *)own)->counts, map_pair(stack, SITE_SIZES + cell->size_class), NULL) += uncounted;
}

static int compare_keys(const void *a, const void *b)
{
    return COMPARE(((const struct map_entry *)a)->key, ((const struct map_entry *)b)->key);
}

#define ROW "(?1, ?, ?, ?)"
#define FOUR(text) text ", " text ", " text ", " text
#define UPSERT(rows)                      \
    "INSERT INTO site_count VALUES " rows \
    " ON CONFLICT DO UPDATE SET count = iif(slot = 43, max(count, excluded.count), count + excluded.count)"
_Static_assert(SITE_LONGEST_CHAIN == 43, "the SQL names the slot that is a maximum");

/* Starting a statement costs more than a row, so they go in batches. Returns how many it saved. */
static size_t save_rows(struct image *image, const struct map_entry *rows, size_t count)
{
    enum {
        BATCH = 16,
        ROW_VALUES = 3
    };
    struct store_value values[1 + BATCH * ROW_VALUES] = {SQL_INT(image_id(image))}, *value = values + 1;
    count = count >= BATCH ? BATCH : 1;
    for (size_t i = 0; i < count; i++) {
        *value++ = SQL_INT(rows[i].key >> 32);
        *value++ = SQL_INT((uint32_t)rows[i].key);
        *value++ = SQL_INT(rows[i].value);
    }
    store_exec(recorder_store(image_recorder(image)), count == BATCH ? UPSERT(FOUR(FOUR(ROW))) : UPSERT(ROW), values,
               (size_t)(value - values));
    return count;
}

static void image_checkpoint(void *own, struct image *image, bool last)
{
    struct unsaved *unsaved = own;
    if (!unsaved->counts.count || (!last && recorder_now() - unsaved->saved_at < SAVE_PERIOD))
        return;
    /* In the table's own order, the rows are appended. */
    CLEANUP(vec_deinit) VEC(struct map_entry) rows = {0};
    struct map_entry entry;
    for (size_t at = 0; map_next(&unsaved->counts, &at, &entry);)
        VEC_PUSH(&rows, entry);
    VEC_SORT(&rows, compare_keys);
    for (size_t saved = 0; saved < rows.count;)
        saved += save_rows(image, rows.items + saved, rows.count - saved);
    map_deinit(&unsaved->counts);
    unsaved->saved_at = recorder_now();
}

static void image_end(void *own, struct image *image)
{
    (void)image;
    map_deinit(&((struct unsaved *)own)->counts);
    free(own);
}

const struct collector collector_sites = {
    .start = start,
    .image_begin = image_begin,
    .cell = on_cell,
    .image_checkpoint = image_checkpoint,
    .image_end = image_end,
};
