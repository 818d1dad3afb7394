/* Tells which of this process's pages hold data, without touching them.
 *
 * The answer comes from /proc/self/pagemap. A process cannot read that after it has changed its user id, or in a
 * chroot. mincore() then stands in, unless some of the process may be swapped out, since mincore() cannot tell such a
 * page from one that was never touched. If neither can be used, every page passes every test. */
#pragma once

#include "runtime/runtime.h"

enum page_test {
    PAGE_IS_RESIDENT,
    PAGE_HAS_DATA,     /* It is resident or swapped out. */
    PAGE_HAS_OWN_DATA, /* The same, except for a page of a file that the process has not written to. */
};

struct page_map {
    int fd; /* negative if pagemap cannot be read */
    bool uses_mincore;
    bool knows_swap, has_swap;
    uintptr_t page_size;
    uintptr_t first_page; /* the number of the page that entries[0] describes */
    size_t count;
    uint64_t entries[512];
};

/* Use the map inside one descriptors_run(). */
void page_map_open(struct page_map *map);
void page_map_close(struct page_map *map);

/* Tests the page that holds `address`. All addresses from there to `end` must be mapped. */
bool page_map_test(struct page_map *map, enum page_test test, uintptr_t address, uintptr_t end);

/* Moves `*start` up to the next run of pages that pass the test, and returns the run's end. Both stay within `end`, and
 * are equal to it if there is no such run. */
uintptr_t page_map_next_run(struct page_map *map, enum page_test test, uintptr_t *start, uintptr_t end);

/* Reads a size from /proc/self/status, such as "\nVmHWM:", inside descriptors_run(). Returns bytes, or -1. */
int64_t memory_status_size(const char *label);
