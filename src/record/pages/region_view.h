/* Maps a region's chunks into the recorder, and checks every access against them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "region/layout.h"

struct mapped_chunk {
    void *base; /* NULL until it arrives */
    size_t size;
    bool is_segment; /* SysV, and not a memfd */
    bool is_placed;  /* its place among the pages is settled */
    bool is_lost;
};

struct region_view {
    struct region_header *header; /* NULL for a process without a region */

    /* Both of the recorder's threads use these, under the service lock. */
    struct mapped_chunk *chunks;
    uint32_t chunk_count;
    uint32_t mapped_chunks, placed_chunks; /* the header's count when each of those steps was last taken */

    /* Only the main thread uses these. */
    uint32_t lost_chunks;
    char **segments; /* by page index / REGION_SEGMENT_PAGES; NULL where no chunk lies */
    uint32_t segment_count;
};

/* These two return 0 or a negative errno. The memfd's size must be sealed, or the program could make the recorder
 * fault; the segment must have been made by `creator`, or the program could make it write to another's memory. */
int chunk_map_memfd(int fd, uint32_t pages, struct mapped_chunk *out);
int chunk_map_segment(int shmid, pid_t creator, struct mapped_chunk *out);
void chunk_unmap(struct mapped_chunk *chunk);

/* Returns NULL unless the chunk begins with a header of this version. */
struct region_header *chunk_header(const struct mapped_chunk *chunk);

/* Takes over the first chunk. If it holds no header of this version, this releases it and returns false. */
bool region_view_init(struct region_view *view, struct mapped_chunk first);
void region_view_deinit(struct region_view *view);

/* Takes over a later chunk, or releases it if the index is bad or taken. */
void region_view_add(struct region_view *view, uint32_t index, struct mapped_chunk chunk);

/* Attaches the SysV segments of `pid` that are among the first `count` chunks in the header's list and were never sent.
 */
void region_view_map(struct region_view *view, uint32_t count, pid_t pid);
/* Gives each of those chunks its place among the pages. One that is not mapped counts as lost until it arrives. */
void region_view_place(struct region_view *view, uint32_t count);

/* The number of pages that may be in use. */
uint32_t region_view_pages(const struct region_view *view);

/* Returns NULL for the header, and for a page that is not mapped. */
static inline struct region_page *region_view_page(const struct region_view *view, uint32_t index)
{
    uint32_t segment = index / REGION_SEGMENT_PAGES;
    if (index == 0 || segment >= view->segment_count || !view->segments[segment])
        return NULL;
    return (struct region_page *)(view->segments[segment] + (size_t)(index % REGION_SEGMENT_PAGES) * REGION_PAGE_SIZE);
}

static inline uint32_t ref_page(region_ref ref)
{
    return ref / REGION_REFS_PER_PAGE;
}

static inline size_t ref_offset(region_ref ref)
{
    return (size_t)(ref % REGION_REFS_PER_PAGE) * REGION_REF_UNIT;
}

static inline region_ref ref_make(uint32_t page, size_t offset)
{
    return page * REGION_REFS_PER_PAGE + (uint32_t)(offset / REGION_REF_UNIT);
}

/* Returns NULL unless `size` bytes at `ref` lie within one mapped page, after its header. */
void *region_view_resolve(const struct region_view *view, region_ref ref, size_t size);

/* Hands a page back to the runtime. Returns false if the list kept changing; the page then stays unused. */
bool region_view_free_page(struct region_view *view, uint32_t index);

/* Asks the runtime to drop this region and its tables, and to lie dormant. */
void region_view_switch_off(struct region_view *view);
