/* Writes each allocating stack's histograms and realloc chains, as running totals. store/sites.h lists the slots. */
#pragma once

#include "base/map.h"
#include "store/writer.h"

/* Adds counts that are sorted by their keys, which are map_pair(stack, slot) and do not repeat. No key above
 * `highest_saved` may have been saved for this process before. */
void store_add_site_counts(struct store_writer *writer, uint32_t process, const struct map_entry *counts, size_t count,
                           uint64_t highest_saved);
