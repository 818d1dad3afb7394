/* Writes the sets of labels that counters and samples refer to. */
#pragma once

#include "store/writer.h"

/* `texts` holds `count` keys, each followed by its value. Returns the id of that set, and adds it if this run has not
 * had it before. The empty set is 0. */
uint32_t store_label_set(struct store_writer *writer, const char *const *texts, size_t count);
