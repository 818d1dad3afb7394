/* Renumbers the ids that an export uses as 1, 2, 3... in the order first seen, so that it lists nothing else. */
#pragma once

#include <stdint.h>

#include "base/alloc.h"

struct numbering {
    uint32_t *numbers; /* by id; 0 while unseen */
    uint32_t *ids;     /* by number */
    uint32_t count;    /* every number is below this */
};

/* Ids are below `limit`. Id 0 means "none", and keeps the number 0. */
static inline struct numbering numbering_for(uint32_t limit)
{
    return (struct numbering){
        .numbers = xcalloc((size_t)limit + 1, sizeof(uint32_t)),
        .ids = xcalloc((size_t)limit + 1, sizeof(uint32_t)),
        .count = 1,
    };
}

static inline void numbering_deinit(struct numbering *numbering)
{
    free(numbering->numbers);
    free(numbering->ids);
}
DEFINE_DEINIT(numbering_deinit, struct numbering)

/* Starts again from 1. */
static inline void numbering_clear(struct numbering *numbering)
{
    while (numbering->count > 1)
        numbering->numbers[numbering->ids[--numbering->count]] = 0;
}

static inline uint32_t number_of(struct numbering *numbering, uint32_t id)
{
    if (id && !numbering->numbers[id]) {
        numbering->ids[numbering->count] = id;
        numbering->numbers[id] = numbering->count++;
    }
    return numbering->numbers[id];
}
