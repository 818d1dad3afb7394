/* Memory for the runtime's own tables, straight from the kernel and outside the region. */
#pragma once

#include "runtime/runtime.h"

/* Zeroed and aligned to a cache line. Takes whole pages: PRIVATE_OVERHEAD more than `size`, rounded up. */
void *private_alloc(size_t size);

/* Accepts NULL. Unlink the memory before freeing it: a fork may copy the process between the two. */
void private_free(void *memory);

enum {
    PRIVATE_OVERHEAD = 64,
    PRIVATE_HUGE_PAGE = 2 << 20,
};

/* For large tables that are mostly never touched: `resident` is what is charged to Sonde's own memory. */
void *private_alloc_sparse(size_t size, size_t resident);

/* Adds to what a sparse allocation is charged with, as it fills. */
void private_charge(void *memory, size_t bytes);

/* The size of the private mapping that starts at this page, or 0 if none does. `words` is what the page holds. */
size_t private_size_at(uintptr_t page, const uintptr_t *words);
