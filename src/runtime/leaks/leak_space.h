/* The address space as a scan sees it, and reading it without a fault. Valid while the other threads are parked. */
#pragma once

#include "region/memory_records.h"
#include "runtime/memory/memory_pages.h"

struct leak_area {
    uintptr_t start, end;
    bool readable, writable, shared;
    bool is_file, is_main_stack;
};

struct leak_space {
    struct leak_area *areas; /* in rising order */
    size_t count;
    const struct leak_area *recent;
    struct page_map pages;
    int memory_fd; /* /proc/self/mem, once a protected block needs it */
    uint64_t protected_bytes, unread_bytes;
};

typedef void words_visitor(void *context, const uintptr_t *words, size_t count);

/* Deinit it in any case. */
enum region_scan_failure leak_space_init(struct leak_space *space);
void leak_space_deinit(struct leak_space *space);

/* The area that holds the address, or NULL. */
const struct leak_area *leak_space_area(const struct leak_space *space, uintptr_t address);

/* Visits the aligned words in [start, end) that can be read and may have been written. */
void leak_space_read(struct leak_space *space, uintptr_t start, uintptr_t end, words_visitor *visit, void *context);

/* The same for a heap block, which is read through the kernel where the program has protected it. */
void leak_space_read_block(struct leak_space *space, uintptr_t start, uintptr_t end, words_visitor *visit,
                           void *context);
