/* Reads the program's memory for a leak scan, without ever faulting, blocking or changing it.
 *
 * The protection that /proc shows proves nothing. A readable area can hold guard pages, pages past the end of a file,
 * pages under a protection key, device registers, and pages that a userfaultfd handler has yet to supply, and that
 * handler is parked. So each page passes two tests. It must hold data already, which the kernel tells without touching
 * it. Then the kernel reads it first, since the kernel gets an error where the runtime would get a signal.
 *
 * If nothing can take the page away, the kernel reads one word of it, and the scan reads the rest in place. Otherwise
 * the kernel copies all of it.
 *
 * One case can still block. A process that cannot read its page map, and may be partly swapped out, has all its pages
 * read. It then waits for a missing page of a userfaultfd that also serves the kernel's faults. */
#pragma once

#include "runtime/leaks/leak_areas.h"
#include "runtime/memory/memory_pages.h"

struct leak_space {
    struct leak_areas areas;
    struct page_map pages;
    /* The caller sets these two before it reads anything. */
    bool is_frozen;        /* Every other thread is parked, so none can unmap or protect anything. */
    bool has_stale_blocks; /* Some blocks may have been freed unseen, so the allocator must not be asked about them. */
    uintptr_t proven_page; /* the latest that leak_space_is_plain() accepted */
    int memory_fd;         /* /proc/self/mem, once a protected block needs it */
    uint64_t protected_bytes, unread_bytes; /* of blocks: those that cannot be read, and those not read another way */
};

/* `words` may be a copy. `address` is where the first of them lies in the program. */
typedef void words_visitor(void *context, const uintptr_t *words, size_t count, uintptr_t address);

/* Use the space inside one descriptors_run(), and call leak_space_deinit() whatever this returns. */
enum region_scan_failure leak_space_init(struct leak_space *space);
void leak_space_deinit(struct leak_space *space);

/* Visits the aligned words in [start, end) that the program may have written. No visit crosses a multiple of
 * REGION_PAGE_SIZE. */
void leak_space_read(struct leak_space *space, uintptr_t start, uintptr_t end, words_visitor *visit, void *context);

/* The same for a heap block, which is read even where the program has made it inaccessible. */
void leak_space_read_block(struct leak_space *space, uintptr_t start, uintptr_t end, words_visitor *visit,
                           void *context);

/* Returns the aligned word at the address, or `otherwise` if it cannot be read or was never written. */
uintptr_t leak_space_word(struct leak_space *space, uintptr_t address, uintptr_t otherwise);

/* Whether the pages of a small block can be read in place for the rest of the scan. It is quick when it is called for
 * blocks in rising order. */
bool leak_space_is_plain(struct leak_space *space, struct address_range block, bool is_of_allocator);
