/* Writes the graph of blocks and roots into the region, in the form of region/graph.h. The recorder finds the
 * dominators, so the program waits only for one pass over its memory. */
#pragma once

#include "region/graph.h"
#include "runtime/leaks/leak_marks.h"
#include "unwind/unwind.h"

struct leak_graph {
    struct leak_marker *marker;
    struct region_graph_part *part; /* the record that is being filled, or NULL */
    unsigned char *at, *end;
    uint64_t started;
    uint32_t part_count, last_cell, last_target;
    bool is_out_of_memory;
    uintptr_t base; /* the address from which the offsets of pointers count */
    const struct leak_block *holder;
    const struct leak_area *last_area;
    struct unwind_scratch scratch;
};

/* Writes every block with its pointers. From then on, marking a root writes its pointers instead of following them. */
void leak_graph_begin(struct leak_graph *graph, struct leak_marker *marker, uint64_t started);

/* Returns false if the region had no room for all of the graph. */
bool leak_graph_end(struct leak_graph *graph, struct region_scan *scan);

/* Says to whom the pointers that follow belong. Does nothing if `graph` is NULL, as it is in a scan for leaks. */
void leak_graph_root(struct leak_graph *graph, enum region_root_kind kind, uint32_t thread, uintptr_t address,
                     uintptr_t base);

/* `word` points into `target`, and lies at `address`, which is 0 for a register. */
void leak_graph_pointer(struct leak_graph *graph, const struct leak_block *target, uintptr_t word, uintptr_t address);
