/* Finds the mappings of an allocator that has no hooks, and whose blocks the program reports with sonde_note_alloc().
 *
 * To the runtime they look like the program's own mappings, which are roots. But the allocator's records in them point
 * to its blocks, lost or not. Such an allocator is known by its messages, which stripping leaves in its module. It maps
 * all of its memory from one small piece of code, which a mapping that holds a reported block leads to. */
#pragma once

#include "region/memory_records.h"
#include "runtime/leaks/leak_index.h"

enum {
    MOST_MAPPERS = 16
};

/* The calls to mmap() that have made a mapping with a reported block in it. */
struct foreign_mappers {
    const struct leak_index *index;
    size_t count;
    struct {
        uintptr_t address;
        bool is_of_allocator;
    } items[MOST_MAPPERS];
};

void leak_foreign_find(struct foreign_mappers *mappers, const struct leak_index *index);

bool leak_foreign_owns(const struct foreign_mappers *mappers, const struct region_range *mapping);
