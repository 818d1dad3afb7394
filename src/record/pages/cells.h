/* What the recorder remembers of each cell between two readings. cells.c keeps it, and recycle.c judges by it. */
#pragma once

#include "record/state.h"

/* A copy of a cell's counters. They overlap as in struct region_cell, so one subtraction serves every kind of cell. */
struct cell_values {
    union {
        struct {
            uint64_t allocs, allocated, frees, freed, temporary;
        };
        struct {
            uint64_t samples, time;
        } cpu;
    };
};

struct saved_cell {
    struct cell_values values;
    uint64_t peak;     /* its share of the peak, as saved */
    uint64_t identity; /* its key in the image's `balances`; 0 until `key` has been worked out */
    struct store_key key;
    uint8_t kind;
    bool is_balanced; /* its changes are added to `balances` */
    bool had_gained;  /* at its last reading; its detail changes a moment after it, and may have been read too soon */
};

struct saved_cells {
    int64_t high;       /* the heap's high for which the shares of the peak were saved */
    uint64_t unsettled; /* a bit for each cell whose share of the peak differs from its live bytes */
    bool was_clean;     /* the page was not dirty at the previous checkpoint */
    bool is_retiring;   /* the page had retired when this pass began */
    bool has_foreign;   /* one of its first `count` cells is foreign */
    uint32_t count;
    struct saved_cell cells[REGION_CELLS_PER_PAGE];
};

_Static_assert(REGION_CELLS_PER_PAGE < 64, "each cell has a bit");

static inline struct saved_cells *saved_cells(struct known_page *page)
{
    return page->saved ? page->saved : page_saved(page, sizeof(struct saved_cells));
}

static inline struct region_cell_page *shared_cells(const struct known_page *page)
{
    return (struct region_cell_page *)page->shared;
}

static inline bool is_heap(const struct saved_cell *cell)
{
    return cell->kind == REGION_CELL_HEAP || cell->kind == REGION_CELL_SAMPLED;
}

static inline uint64_t live_bytes(const struct cell_values *values)
{
    return values->allocated - values->freed;
}

/* What keeps a cell in use: its live blocks, or for mappings, which can be unmapped in parts, their live bytes. */
static inline uint64_t held_by(const struct saved_cell *cell, const struct cell_values *values)
{
    if (cell->kind == REGION_CELL_CPU)
        return 0;
    return cell->kind == REGION_CELL_MAPPING ? live_bytes(values) : values->allocs - values->frees;
}

static inline void add_balance(struct image *image, const struct saved_cell *cell, const struct cell_values *values)
{
    uint64_t held = held_by(cell, values);
    if (held && !(*map_slot(&image->balances, cell->identity, NULL) += held))
        map_remove(&image->balances, cell->identity);
}
