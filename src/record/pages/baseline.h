/* Leaves out of a recording what a region had counted before the recorder came.
 *
 * Counters are simply taken from where they stood. But a cell does not say whether a free was of an earlier block, so
 * each stack's frees are counted only as far as it has allocated since; and the region's peak includes earlier blocks,
 * so the peak is found at checkpoints instead. */
#pragma once

#include "record/collector.h"

struct baseline;

/* `earlier_live` is the bytes that were live in the region when the recorder came. */
struct baseline *baseline_create(struct image *image, uint64_t earlier_live);
void baseline_destroy(struct baseline *baseline);

/* Whether blocks from before are counted in the region. Takes NULL too. */
bool baseline_has_heap(const struct baseline *baseline);

/* For a baseline that has a heap: hears of each change to blocks or mappings that goes to the store, and after each
 * pass over the cells corrects the store and the image's totals. */
void baseline_note(struct baseline *baseline, struct store_key key, const struct store_counters *change);
void baseline_settle(struct baseline *baseline, struct image *image);

uint64_t baseline_peak_time(const struct baseline *baseline);
