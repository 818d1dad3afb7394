/* Reads the pages of a region: its records, threads, stacks and counters. Each file of this folder reads one kind, and
 * recycle.c gives spent pages back to the runtime. The program can write anything into a page at any time, so every
 * index and count is checked before it is used. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "record/collector.h"
#include "record/pages/region_view.h"

/* What the recorder knows of one page of the region. */
struct known_page {
    struct region_page *shared;
    uint32_t index;
    enum region_page_kind kind;
    uint64_t serial, lane;
    uint32_t thread;
    uint32_t offset;  /* in a page of records, where the next unread one begins; of samples, how many were read */
    bool is_retired;  /* the runtime is done with it, and the recorder has read it to its end */
    bool is_needed;   /* in a page of nodes, a stack that is still in use passes through it */
    bool is_released; /* it is the runtime's again */
    void *saved;      /* what was last read from it, in a form that depends on its kind; freed with the page */
};

typedef VEC(struct known_page *) page_vec;

/* ---- pages.c: which pages there are ---- */

/* Adds the pages that the runtime has published since the last call to the image's lists. */
void pages_discover(struct image *image);
/* Returns NULL unless a page of this kind is published at this index. */
struct known_page *pages_find(struct image *image, uint32_t index, enum region_page_kind kind);
/* Returns the page's `saved`, which is made with this size and zeroed at first use. */
void *page_saved(struct known_page *page, size_t size);
/* Copies the record at `ref` into REGION_PAGE_SIZE bytes. Returns its size, or 0 if no sound record is there. */
uint32_t pages_copy_record(struct image *image, region_ref ref, struct region_record *out);
/* Whether a record of this size can begin at this offset in a page. */
bool record_fits(size_t offset, uint32_t size);

/* Whether this recorder is the one that may give the image's pages back. */
bool pages_may_recycle(const struct image *image);
/* Gives the page back to the runtime. It stays in its list until pages_prune(), so a loop over the list can go on. */
void pages_release(struct image *image, struct known_page *page);
void pages_prune(page_vec *list);
void pages_deinit(struct image *image);

/* ---- threads.c ---- */

/* Gives an id in the recording to each thread that has joined the image since the last call. */
void threads_discover(struct image *image);
/* Saves the threads that have ended and, unless `ended_only`, the others too. Returns how many had ended. */
size_t threads_save(struct image *image, bool ended_only);
/* Makes later saves count from where the threads stand now. */
void threads_skip(struct image *image);

/* ---- stacks.c ---- */

/* One load of an executable or a library into the image. */
struct loaded_module {
    struct record_module *module;
    uint64_t bias, start, end;
    bool is_sonde;
};

/* Returns the load that the module record at `ref` describes, or NULL if none is there. The first use opens its file.
 */
const struct loaded_module *stacks_module(struct image *image, region_ref ref);
/* Steps from the leaf of a heap stack past the frames of operator new, which belong to the allocator. */
region_ref stacks_skip_allocator(struct image *image, region_ref node);
void stacks_visit(struct image *image, region_ref node, frame_callback *callback, void *context);
/* Marks the pages of this node and of its callers as needed. `seen` holds the nodes that are marked already. */
void stacks_mark(struct image *image, region_ref node, struct map *seen);

/* ---- records.c ---- */

/* Finds the image's executable and arguments. Collectors hear of no record until records_read(). */
void records_identify(struct image *image);
void records_read(struct image *image);
/* Steps over the events that are in the region now. */
void records_skip(struct image *image);

/* ---- cells.c ---- */

enum cell_pass {
    CELLS_RETIRED, /* only the pages that the runtime has finished with */
    CELLS_CHANGED,
    CELLS_ALL,
    CELLS_ENDED, /* all of them, for the last time, and nothing can write to them any more */
};

void cells_save(struct image *image, enum cell_pass pass);
/* Makes later saves count from where the cells stand now, and returns the live bytes that this leaves out. */
uint64_t cells_skip(struct image *image);

/* ---- samples.c ---- */

/* Saves the times of the CPU samples that are new. They name cells, so call it before any of those are recycled. */
void samples_save(struct image *image);
/* Steps over the samples that are in the region now. */
void samples_skip(struct image *image);

/* ---- recycle.c ---- */

/* Gives back the pages of cells, details and nodes that nothing needs any more. Call it right after cells_save(). */
void recycle_pages(struct image *image);
