/* Folds the tree of dominators into a few named paths, and sums the blocks under each. store/retained_names.h
 * describes the stacks that stand for them. */
#pragma once

#include "record/retained/graph.h"

struct retained_sum {
    struct store_key key;
    int64_t bytes, blocks;
};
typedef VEC(struct retained_sum) retained_sum_vec;

/* Adds the stacks to the store, and appends their sums. Every block of the graph is in exactly one. */
void paths_sum(struct graph *graph, retained_sum_vec *sums);
