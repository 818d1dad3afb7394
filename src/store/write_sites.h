/* Writes each allocating stack's histograms and realloc chains. store/sites.h lists the slots. */
#pragma once

#include "base/map.h"
#include "store/writer.h"

/* Most stacks allocate for a moment and are never seen again, so the counts of a stack that is new in this checkpoint
 * are only appended. Returns whether this one was; if not, pass it to store_add_site_counts(), at any time. */
bool store_first_site_count(struct store_writer *writer, uint32_t process, uint32_t stack, unsigned slot,
                            uint64_t count);

/* Appends a count of any stack. That is cheap, but takes more room each time: use it when the process has ended. */
void store_last_site_count(struct store_writer *writer, uint32_t process, uint32_t stack, unsigned slot,
                           uint64_t count);

/* Adds counts to running totals. Their keys are map_pair(stack, slot), and it is fastest if they are sorted by key. */
void store_add_site_counts(struct store_writer *writer, uint32_t process, const struct map_entry *counts, size_t count);
