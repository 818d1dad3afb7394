/* An object heap is one that a language keeps beside malloc's, as Python does for its small objects. Sonde does not see
 * its blocks. But each is written to as it is made, so together they are never larger than the process's memory. */
#pragma once

#include "analysis/selection.h"

bool notice_is_of_object_heap(const struct notice *notice);

/* Gives the most bytes that the object heaps of the selected processes can have held in all, or UNKNOWN. */
struct error *object_heaps_read_bound(const struct filter *filter, int64_t *bound);
