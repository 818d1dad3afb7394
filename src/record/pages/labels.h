/* Saves the sets of labels of a region, when something that was counted first refers to them. */
#pragma once

#include "record/state.h"

/* Fills in the phase and the labels of a key that has its thread. region/labels.h says what a context is. */
void labels_resolve_context(struct image *image, uint32_t context, struct store_key *key);
