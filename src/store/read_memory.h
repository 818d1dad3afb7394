/* Reads the memory ledger, the levels of memory over time and the details of allocation sites. Ids of processes and
 * stacks are given as they are in the file, which may be newer than the caller's outline, so the caller checks them. */
#pragma once

#include "store/ledger.h"
#include "store/reader.h"
#include "store/sites.h"

/* The most resident memory that one process had in a range of time. */
struct ledger_height {
    uint64_t process;
    int64_t rss;         /* at its highest reading */
    int64_t kernel_mark; /* the kernel's high-water mark, which counts from the start of the process; or UNKNOWN */
};

/* Visits each process that has a reading from `since` through `until`, the one with the highest RSS first. */
typedef struct error *ledger_height_fn(const struct ledger_height *height, void *context);
struct error *read_ledger_heights(struct reader *reader, int64_t since, int64_t until, ledger_height_fn *visit,
                                  void *context);

typedef VEC(struct ledger_point) ledger_points;

/* Appends a process's readings, in order of time. */
struct error *read_ledger_points(struct reader *reader, uint32_t process, ledger_points *out);

/* Leaves `*out` alone if the process has no reading. */
struct error *read_latest_ledger_point(struct reader *reader, uint32_t process, struct ledger_point *out);

/* The two readings of a process whose raw figures are kept. */
enum ledger_moment {
    LEDGER_AT_PEAK,
    LEDGER_AT_LAST
};

/* Fills in the sources of an initialized `reading`. */
struct error *read_ledger_sources(struct reader *reader, uint32_t process, enum ledger_moment moment,
                                  struct ledger_reading *reading);

/* One process at one checkpoint. The sizes may be UNKNOWN. */
struct memory_level {
    uint64_t process;
    int64_t time, live, rss;
};

/* Visits the levels at the checkpoints with the ids `first` through `last`, in order of time. */
typedef struct error *memory_level_fn(const struct memory_level *level, void *context);
struct error *read_memory_levels(struct reader *reader, int64_t first, int64_t last, memory_level_fn *visit,
                                 void *context);

/* What was added to one slot of the histograms that are kept for each allocating stack. A slot can come many times, and
 * an amount can be negative. */
struct stored_site_count {
    uint64_t process;
    int64_t stack;
    enum site_slot slot;
    int64_t count;
};

typedef struct error *site_count_fn(const struct stored_site_count *count, void *context);
struct error *read_site_counts(struct reader *reader, site_count_fn *visit, void *context);
