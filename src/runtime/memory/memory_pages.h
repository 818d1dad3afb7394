/* Which of this process's pages have been touched, from /proc/self/pagemap. */
#pragma once

#include "runtime/runtime.h"

enum page_test {
    PAGE_IS_RESIDENT,
    PAGE_HAS_DATA,     /* resident or swapped out */
    PAGE_HAS_OWN_DATA, /* likewise, but not a page of a file as it is on disk */
};

struct page_map {
    int fd; /* negative if the map cannot be read: then every page passes every test */
    uintptr_t page_size;
    uintptr_t first_page;
    size_t count;
    uint64_t entries[512];
};

void page_map_open(struct page_map *map);
void page_map_close(struct page_map *map);

/* Moves `*start` up to the next run of pages that pass the test, and returns the run's end. Both stay within `end`, and
 * are equal to it if there is no such run. */
uintptr_t page_map_next_run(struct page_map *map, enum page_test test, uintptr_t *start, uintptr_t end);
