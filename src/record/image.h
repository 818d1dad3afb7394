/* One process image, as the files of the recorder's core share it. Collectors use collector.h instead. */
#pragma once

#include <sys/queue.h>
#include <sys/wait.h>

#include "base/buffer.h"
#include "base/map.h"
#include "base/vec.h"
#include "record/names/names.h"
#include "record/pages/region_view.h"
#include "store/write_process.h"

/* What the recorder knows of a page of the region. */
struct page {
    struct region_page *shared;
    uint32_t index;
    enum region_page_kind kind;
    uint64_t serial, lane;
    uint32_t thread;
    bool is_retired; /* and read to its end */
    bool is_needed;  /* while sweeping */
    bool is_released;
    union {
        uint32_t offset;  /* records: of the next one */
        uint32_t *stacks; /* nodes: the id of each in the store, or 0 */
        void *books;      /* cells and threads: what was saved of them */
    };
};

typedef VEC(struct page *) page_vec;

struct loaded_module {
    struct record_module *module;
    uint64_t bias, start, end;
    bool is_sonde;
};

/* What a released cell must still add to its key's share of the peak, at the next new high. */
struct peak_remainder {
    struct store_key key;
    uint64_t bytes;
};

enum image_ending {
    ENDING_NONE,
    ENDING_GONE, /* the process has ended */
    ENDING_EXEC,
    ENDING_RESET,
    ENDING_DETACHED,
};

/* Unsigned, so that a hostile region can only make them wrap. */
struct image_totals {
    uint64_t cpu_time, allocs, allocated, frees, live, live_blocks, peak, own_cpu, rss;
};

struct image {
    TAILQ_ENTRY(image) link;
    struct recorder *recorder;
    struct store_writer *store;
    uint32_t id;
    uint64_t region_id;
    int shmid; /* of a region that was found rather than announced; else -1 */
    pid_t pid;
    bool is_namespaced; /* the region's pids and tids are not the recorder's */
    char *executable, *name;
    struct buffer arguments; /* each ended by NUL */
    uint64_t started, cpu_at_start;
    struct image_totals totals, saved;
    uint64_t losses[REGION_LOSS_KINDS]; /* as far as they have been reported */
    const char *outside_source;         /* of CPU samples, without a region */
    uint32_t outside_hz;
    void **collector_states;

    /* Its end. */
    int pidfd;
    struct watch *watch;
    enum image_ending ending;
    bool has_status, has_successor;
    int wait_status;
    bool exec_is_explained; /* a notice already names the program that it became */
    bool is_before_exec;    /* a launched child that is still a copy of sonde */
    bool is_damaged;
    bool cpu_gap_is_noted, heap_gap_is_noted, allocator_is_noted;
    bool is_saved; /* at some checkpoint */

    /* Under attach. */
    bool profiles_itself;      /* the program has counts of its own in the region, so no page may be freed */
    struct baseline *baseline; /* NULL unless the region had counts before the recording */

    /* pages.c */
    struct region_view view;
    page_vec pages;        /* by index; NULL if free or not seen yet */
    VEC(uint32_t) unknown; /* indexes to look at again */
    page_vec record_pages, thread_pages, cell_pages;
    page_vec support_pages; /* nodes and details */
    size_t released_since_sweep;

    /* threads.c */
    struct map thread_of_serial, thread_of_tid, inner_of_tid, phase_of_serial;

    /* stacks.c */
    VEC(struct loaded_module) modules;
    struct map module_of_ref; /* indexes in `modules` */
    struct record_module *jit;
    struct perf_map *perf_map;

    /* cells.c */
    int64_t high;
    struct map balances;
    struct map remainder_of_key;
    VEC(struct peak_remainder) remainders;
};

/* ---- image.c: its rows in `process` and `reading` ---- */

struct image_birth {
    pid_t pid;
    struct region_view view; /* taken over; zeroed for a process without a region */
    const char *origin;
    uint32_t parent; /* in the table `process`, or 0 */
};

struct image *image_create(struct recorder *recorder, const struct image_birth *birth);
/* Writes its row and shows it to the collectors, once the process table knows it. */
void image_begin(struct image *image, const struct image_birth *birth);
/* Between checkpoints: opens new modules, reads records, and recycles the pages of ended threads, whose number
 * it returns. */
size_t image_poll(struct image *image);
void image_checkpoint(struct image *image);
/* Saves the rest of it, by its `ending`. */
void image_end(struct image *image);
void image_destroy(struct image *image);

enum region_state image_state(const struct image *image); /* REGION_RUNNING without a region */
void image_read_cpu(struct image *image);
/* A time from the region, kept between the image's start and now, for the store. */
int64_t image_time(const struct image *image, uint64_t monotonic);
/* The region holds what no runtime writes. */
void image_note_damage(struct image *image);

void image_add_samples(struct image *image, struct store_key key, uint64_t time, uint64_t samples);

/* The exit code, or the number of the signal. */
static inline int wait_status_number(int wait_status)
{
    return WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

/* ---- losses.c ---- */

void losses_report(struct image *image);
void losses_report_end(struct image *image);
void losses_report_nothing(struct recorder *recorder);
/* A child ended that never announced itself. */
void losses_report_stranger(struct recorder *recorder, int wait_status);
void losses_report_unfollowed(struct image *image, const char *path);

/* ---- pages.c ---- */

void pages_discover(struct image *image);
/* NULL unless a page of this kind is published there. */
struct page *pages_find(struct image *image, uint32_t index, enum region_page_kind kind);
/* Gives the page back to the runtime. It stays in its list until pages_prune(). */
void pages_release(struct image *image, struct page *page);
void pages_prune(page_vec *list);
/* Releases the retired nodes and details that no cell needs, when enough cells have gone to make it worth a look. */
void pages_sweep(struct image *image);
bool pages_may_recycle(const struct image *image);
void pages_deinit(struct image *image);

/* ---- records.c ---- */

/* Copies the record at `ref` into REGION_PAGE_SIZE bytes; returns its size, or 0 if no sound one is there. */
uint32_t records_copy(struct image *image, region_ref ref, struct region_record *out);
/* Reads the kept records alone, which say who the image is. Collectors hear of them at the next records_read(). */
void records_identify(struct image *image);
void records_read(struct image *image);
/* Steps over the events that are there now. */
void records_skip(struct image *image);

/* ---- threads.c ---- */

void threads_adopt(struct image *image, struct page *page);
size_t threads_count_retired(const struct image *image);
void threads_save(struct image *image, bool retired_only);
/* Counts from where the threads stand now. */
void threads_skip(struct image *image);

/* ---- stacks.c ---- */

/* The load that a module record describes, opened at first use; NULL if none is at `ref`. */
const struct loaded_module *stacks_module(struct image *image, region_ref ref);
/* Steps from a heap stack's leaf past the frames of operator new. */
region_ref stacks_skip_allocator(struct image *image, region_ref node);
void stacks_visit(struct image *image, region_ref node, frame_callback *callback, void *context);
/* Marks the pages of this node and its callers as needed. `seen` holds the nodes that are marked already. */
void stacks_mark(struct image *image, region_ref node, struct map *seen);

/* ---- cells.c ---- */

enum cell_pass {
    CELLS_RETIRED, /* only pages that have retired */
    CELLS_CHANGED,
    CELLS_ALL,
};

void cells_save(struct image *image, enum cell_pass pass);
/* Counts from where the cells stand now, and returns the live bytes that this leaves out. */
uint64_t cells_skip(struct image *image);
/* Releases the retired pages that hold no live block. Call it right after cells_save(). */
void cells_recycle(struct image *image);
void cells_mark(struct image *image, const struct page *page, struct map *seen);
void cells_free_books(struct page *page);
