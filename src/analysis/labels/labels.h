/* Selects and groups by the labels that the program gave to its work. */
#pragma once

#include "analysis/selection.h"

/* Adds a pattern, KEY=GLOB, to a selection, which borrows the text. Anything else is a usage error. */
struct error *selection_add_label(struct selection *selection, const char *pattern);

/* Takes out the patterns that have the same key as this one. */
void selection_drop_key(struct selection *selection, const char *pattern);

/* Tells whether the selection selects or groups by label. */
static inline bool selection_uses_labels(const struct selection *selection)
{
    return selection->label_count || selection->by_label;
}

/* Tells whether the metric's counters are kept apart by label. */
bool metric_has_labels(enum metric metric);

/* Fills in the filter's `label_sets` and `merged_key`. A key or a pattern that matches nothing is an error that lists
 * what there is. */
struct error *labels_select(struct filter *filter);

/* Tells whether a selected process was refused a label. */
bool labels_were_refused(const struct filter *filter);

/* Gives the id of the set's label that has this key, or 0. */
uint32_t label_of_set(const struct recording *recording, uint32_t set, const char *key);

/* Gives, for each set, the first label in the recording that has this key and the set's value for it. It is 0 where the
 * set lacks the key. The caller frees the array. */
uint32_t *labels_first_equal(const struct recording *recording, const char *key);

/* Lists the distinct keys, in alphabetical order. */
typedef VEC(const char *) label_key_vec;
void labels_list_keys(const struct recording *recording, label_key_vec *out);

#define NO_LABEL_NAME "[no label]"
