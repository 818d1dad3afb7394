#include "record/pages/baseline.h"

#include "record/state.h"

/* What a key has gained since the baseline. These are unsigned, so that nonsense in a region can make
 * them wrap but never overflow. */
struct account {
    struct store_key key;
    uint64_t blocks, bytes, mapped;
    uint64_t peak;
};

struct baseline {
    bool has_heap, has_changed;
    uint64_t peak_time;
    uint64_t earlier_live;     /* until the collectors have been told */
    struct map account_of_key; /* indexes, plus one */
    VEC(struct account) accounts;
};

/* The memory ledger needs the whole live heap, whenever it was allocated. It learns of the earlier blocks from a change
 * that has bytes but no allocations, which every other collector ignores. */
static void carry_over(struct image *image, uint64_t live)
{
    struct collected_cell earlier = {.change = &(struct store_counters){.allocated = (int64_t)live}};
    TELL_COLLECTORS(image, cell, &earlier)
}

struct baseline *baseline_create(struct image *image, uint64_t earlier_live)
{
    struct baseline *baseline = xcalloc(1, sizeof *baseline);
    baseline->has_heap = image_header(image)->most_heap_interval != REGION_HEAP_OFF;
    baseline->peak_time = image_started(image);
    baseline->earlier_live = earlier_live;
    return baseline;
}

void baseline_destroy(struct baseline *baseline)
{
    if (!baseline)
        return;
    map_deinit(&baseline->account_of_key);
    vec_deinit(&baseline->accounts);
    free(baseline);
}

bool baseline_has_heap(const struct baseline *baseline)
{
    return baseline && baseline->has_heap;
}

uint64_t baseline_peak_time(const struct baseline *baseline)
{
    return baseline->peak_time;
}

void baseline_note(struct baseline *baseline, struct store_key key, const struct store_counters *change)
{
    uint64_t *place = map_slot(&baseline->account_of_key, store_key_hash(key), NULL);
    if (!*place) {
        VEC_PUSH(&baseline->accounts, (struct account){.key = key});
        *place = baseline->accounts.count;
    }
    struct account *account = &baseline->accounts.items[*place - 1];
    account->blocks += (uint64_t)change->allocs - (uint64_t)change->frees;
    account->bytes += (uint64_t)change->allocated - (uint64_t)change->freed;
    account->mapped += (uint64_t)change->mapped;
    baseline->has_changed = true;
}

/* Raises a balance that is below zero to zero, and returns by how much. */
static uint64_t raise_to_zero(uint64_t *balance)
{
    uint64_t debt = (int64_t)*balance < 0 ? -*balance : 0;
    *balance += debt;
    return debt;
}

static void undo_earlier_frees(struct account *account, struct image *image)
{
    uint64_t blocks = raise_to_zero(&account->blocks), bytes = raise_to_zero(&account->bytes);
    uint64_t mapped = raise_to_zero(&account->mapped);
    if (!blocks && !bytes && !mapped)
        return;
    store_add(image->store, account->key,
              &(struct store_counters){.frees = (int64_t)-blocks, .freed = (int64_t)-bytes, .mapped = (int64_t)mapped});
    image->totals.live += bytes;
    image->totals.live_blocks += blocks;
    if (image_header(image)->most_heap_interval == REGION_HEAP_EXACT)
        image->totals.frees -= blocks;
}

void baseline_settle(struct baseline *baseline, struct image *image)
{
    if (baseline->earlier_live)
        carry_over(image, baseline->earlier_live);
    baseline->earlier_live = 0;
    if (!baseline->has_changed)
        return;
    baseline->has_changed = false;
    VEC_FOREACH (account, &baseline->accounts)
        undo_earlier_frees(account, image);
    if (image->totals.live <= image->totals.peak)
        return;
    image->totals.peak = image->totals.live;
    baseline->peak_time = recorder_now();
    VEC_FOREACH (account, &baseline->accounts) {
        if (account->peak != account->bytes)
            store_add(image->store, account->key,
                      &(struct store_counters){.peak = (int64_t)(account->bytes - account->peak)});
        account->peak = account->bytes;
    }
}
