/* An image is one process from its start, fork or exec to its end or its next exec. This header is for the files of
 * the recorder's core; collectors use collector.h instead. */
#pragma once

#include <sys/queue.h>
#include <sys/wait.h>

#include "base/buffer.h"
#include "base/map.h"
#include "base/vec.h"
#include "record/names/names.h"
#include "record/pages/pages.h"
#include "store/write_process.h"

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

/* These are unsigned, so that nonsense in a region can make them wrap but never overflow. */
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
    uint64_t cpu_read_at; /* when the process's CPU clock was last read */
    bool is_namespaced;   /* the region's pids and tids are not the recorder's */
    char *executable, *name;
    char *title;             /* its first argument, as last seen */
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
    page_vec node_pages, detail_pages, sample_pages;

    /* samples.c */
    uint64_t samples_read_at;

    /* recycle.c */
    bool has_newly_retired;     /* a page of cells has retired since pages were last recycled */
    size_t changes_since_sweep; /* pages of cells that have retired or been released since nodes were last freed */

    /* threads.c */
    VEC(uint32_t) thread_ids;    /* in groups of neighbouring serial numbers */
    struct map group_of_serials; /* where each group ends in `thread_ids` */
    struct map thread_of_tid, inner_of_tid, phase_of_serial;

    /* labels.c */
    struct map labels_of_ref; /* ids of sets in the recording */

    /* stacks.c */
    VEC(struct loaded_module) modules;
    struct map module_of_ref; /* indexes in `modules` */
    struct record_module *jit;
    struct perf_map *perf_map;

    /* cells.c */
    int64_t high;        /* the heap's high, as last read from the header */
    struct map balances; /* what foreign cells have freed, as a negative count, by the allocating cell's identity */
    struct map remainder_of_key; /* indexes in `remainders`, plus one */
    VEC(struct peak_remainder) remainders;
};

/* ---- image.c ---- */

struct image_birth {
    pid_t pid;
    struct region_view view; /* taken over; zeroed for a process without a region */
    const char *origin;
    uint32_t parent; /* in the table `process`, or 0 */
};

struct image *image_create(struct recorder *recorder, const struct image_birth *birth);
/* Writes its row and shows it to the collectors, once the process table knows it. */
void image_begin(struct image *image, const struct image_birth *birth);
/* Runs between checkpoints. It opens new modules, reads records and recycles the pages of ended threads. Returns how
 * many threads had ended. */
size_t image_poll(struct image *image);
void image_checkpoint(struct image *image);
/* Leaves out of the recording what the region has counted so far. Call it before anything is read of the image. */
void image_skip_earlier_counts(struct image *image);
/* Saves the image for the last time, with the ending that the process table has set. */
void image_end(struct image *image);
void image_destroy(struct image *image);

enum region_state image_state(const struct image *image); /* REGION_RUNNING without a region */
void image_read_cpu(struct image *image);
/* Converts a time from the region for the store, first clamping it between the image's start and now. */
int64_t image_time(const struct image *image, uint64_t monotonic);
/* Says, once, that the region holds something that no runtime writes. */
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
/* Reports a child that ended without ever having announced itself. */
void losses_report_unrecorded_child(struct recorder *recorder, int wait_status);
void losses_report_unrecorded_cpu(struct recorder *recorder, uint64_t by_kernel, uint64_t recorded);
void losses_report_unfollowed(struct image *image, const char *path);
