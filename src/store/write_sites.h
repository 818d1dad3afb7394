/* Writes each allocating stack's histograms and realloc chains, as running totals. store/sites.h lists the slots. */
#pragma once

#include "base/map.h"
#include "store/writer.h"

/* Most stacks allocate blocks of one size class for a moment, and are never seen again. The row of a new stack has room
 * for that one count. Returns whether it took this one; if not, pass it to store_add_site_counts(), at any time. */
bool store_first_site_count(struct store_writer *writer, uint32_t process, uint32_t stack, unsigned slot,
                            uint64_t count);

/* Adds counts whose keys are map_pair(stack, slot). It is fastest if they are sorted by key. */
void store_add_site_counts(struct store_writer *writer, uint32_t process, const struct map_entry *counts, size_t count);
