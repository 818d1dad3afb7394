#include "runtime/pages.h"

#include <string.h>

#include "runtime/chunks.h"
#include "runtime/heap/passing.h"
#include "runtime/os/lock.h"
#include "runtime/os/sys.h"

/* After the region has failed to grow, this many requests fail without asking the kernel again. */
enum {
    REQUESTS_BETWEEN_TRIES = 10000
};

/* Past this size, a region takes each segment's memory in one call, which costs half as much as a fault a page. Kernels
 * before Linux 5.14 refuse the call, and then the faults do the work. */
enum {
    PAGES_TAKEN_SINGLY = 8 * REGION_SEGMENT_PAGES
};

char *segment_memory[REGION_MAX_PAGES / REGION_SEGMENT_PAGES];

static struct region_header *header;
static struct lock growth_lock;
static uint32_t pages_mapped, requests_to_refuse;
static _Atomic uint64_t last_serial;

/* The first chunk lies where that of the previous region did, and a thread may still write to its old entry there. */
static bool is_shunned[REGION_SEGMENT_PAGES];

void pages_begin(struct region_header *new_header)
{
    header = new_header;
    segment_memory[0] = (char *)header;
    pages_mapped = REGION_SEGMENT_PAGES;
    requests_to_refuse = 0;
    for (uint32_t index = 0; index < REGION_SEGMENT_PAGES; index++)
        is_shunned[index] = passing_may_write(page_at(index), REGION_PAGE_SIZE);
    lock_release(&growth_lock);
    store_relaxed(&header->pages_used, 1);
}

static uint32_t take_recycled(void)
{
    /* Pairs with the reader's push. The tag in the upper half keeps a stale next_free from being installed. */
    uint64_t head = load_acquire(&header->free_pages);
    for (uint32_t index; (index = (uint32_t)head) != 0;) {
        uint64_t rest = ((head >> 32) + 1) << 32 | load_relaxed(&page_at(index)->next_free);
        if (atomic_compare_exchange_weak(&header->free_pages, &head, rest)) {
            memset(page_at(index), 0, REGION_PAGE_SIZE);
            return index;
        }
    }
    return 0;
}

/* Doubles the region, up to the largest chunk. */
static COLD bool grow(void)
{
    if (requests_to_refuse) {
        requests_to_refuse--;
        return false;
    }
    uint32_t pages = pages_mapped < REGION_MAX_CHUNK_PAGES ? pages_mapped : REGION_MAX_CHUNK_PAGES, index;
    char *memory = NULL;
    if (pages_mapped + pages <= REGION_MAX_PAGES)
        memory = chunks_add(pages_mapped, (size_t)pages * REGION_PAGE_SIZE, &index);
    if (!memory) {
        requests_to_refuse = REQUESTS_BETWEEN_TRIES;
        return false;
    }
    for (uint32_t page = 0; page < pages; page += REGION_SEGMENT_PAGES)
        segment_memory[(pages_mapped + page) / REGION_SEGMENT_PAGES] = memory + (size_t)page * REGION_PAGE_SIZE;
    pages_mapped += pages;
    return true;
}

static uint32_t take_unused(void)
{
    if (!lock_acquire(&growth_lock))
        return 0;
    uint32_t index = load_relaxed(&header->pages_used);
    while (index < REGION_SEGMENT_PAGES && is_shunned[index])
        index++;
    if (index < pages_mapped || grow())
        store_release(&header->pages_used, index + 1);
    else
        index = 0;
    lock_release(&growth_lock);
    if (index >= PAGES_TAKEN_SINGLY && index % REGION_SEGMENT_PAGES == 0)
        sys(madvise, page_at(index), REGION_SEGMENT_SIZE, MADV_POPULATE_WRITE);
    return index;
}

uint32_t page_take(void)
{
    uint32_t index = take_recycled();
    if (!index)
        index = take_unused();
    if (index)
        page_at(index)->serial = ++last_serial;
    return index;
}
