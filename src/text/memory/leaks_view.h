/* What `sonde leaks` shows, and its three formats. */
#pragma once

#include "analysis/memory/growth.h"
#include "analysis/memory/leaks.h"

struct leaks_view {
    const struct recording *recording;
    const struct leaks *leaks;
    const struct growth *growth;  /* NULL for a single moment, of which growth says nothing */
    const leak_block_vec *blocks; /* NULL without --blocks */
    bool with_reachable;
    size_t limit; /* of each kind; 0 is all */
    size_t depth; /* 0 is all */
};

/* This is one leak to show, with its listed blocks. */
struct leak_entry {
    const struct leak *leak;
    const struct leak_block *blocks;
    size_t block_count;
    size_t rank; /* among those of its kind, from 0 */
};

/* Steps through the leaks to show, as in `for (struct leak_entry entry = {0}; leaks_view_next(view, &entry);)`. */
bool leaks_view_next(const struct leaks_view *view, struct leak_entry *entry);

void leaks_print_text(const struct leaks_view *view);
void leaks_print_json(const struct leaks_view *view);
void leaks_print_csv(const struct leaks_view *view);
