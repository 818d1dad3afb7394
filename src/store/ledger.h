/* One reading of the memory ledger, as the recorder writes it and as views show it. Figures are bytes, or UNKNOWN. */
#pragma once

#include <stdbool.h>

#include "base/vec.h"
#include "store/unknown.h"

/* The rows that add up to RSS. One that is UNKNOWN is counted in another: the first three in heap_unsplit, overhead
 * alone in allocator_free, and the program's mappings in unexplained. */
#define LEDGER_ROW_COLUMNS(X) \
    X(live_heap)              \
    X(allocator_overhead)     \
    X(allocator_free) X(heap_unsplit) X(mappings) X(stacks) X(static_data) X(files) X(shared) X(sonde) X(unexplained)

/* The columns of ledger_reading after `process`, in order. */
#define LEDGER_COLUMNS(X)                                                                            \
    X(time)                                                                                          \
    X(rss)                                                                                           \
    LEDGER_ROW_COLUMNS(X)                                                                            \
    X(live)            /* the whole live heap, resident or not */                                    \
    X(live_is_counted) /* 1: as requested, by Sonde's count; 0: by the allocator's, with overhead */ \
    X(mapped)          /* the program's anonymous mappings, resident or not */                       \
    X(swap)                                                                                          \
    X(highest_rss)    /* so far, by the kernel, which also sees between readings */                  \
    X(allocator_time) /* when the allocator's statistics were taken */                               \
    X(cgroup_usage)                                                                                  \
    X(cgroup_working_set) /* usage less inactive file pages */                                       \
    X(cgroup_limit)       /* UNKNOWN too if there is none */                                         \
    X(cgroup_oom_kills)

#define LEDGER_MEMBER(name) int64_t name;
#define LEDGER_COLUMN_NAME(name) ", " #name

struct ledger_point {
    LEDGER_COLUMNS(LEDGER_MEMBER)
};

enum ledger_source_kind {
    LEDGER_SMAPS_ROLLUP,
    LEDGER_ALLOCATOR,
    LEDGER_CGROUP,
    LEDGER_SOURCES,
};

/* If a process has several allocators, the allocator's source also has Sonde's own count of each one's live bytes. The
 * field's name is this, followed by the allocator's. */
#define LEDGER_LIVE_PREFIX "sonde.live."

struct ledger_field {
    char name[64];
    int64_t value;
};

/* The raw figures of one source, under the source's own names. Zeroed, it is empty. */
struct ledger_source {
    char *name;   /* of the allocator, or the cgroup's directory; may be NULL */
    char *reason; /* why there are no fields; else NULL */
    VEC(struct ledger_field) fields;
};

struct ledger_reading {
    struct ledger_point point;
    struct ledger_source sources[LEDGER_SOURCES];
};

/* Every figure UNKNOWN, and every source empty. */
void ledger_reading_init(struct ledger_reading *reading);
void ledger_reading_deinit(struct ledger_reading *reading);
DEFINE_DEINIT(ledger_reading_deinit, struct ledger_reading)

/* "smaps_rollup", "allocator" or "cgroup". */
const char *ledger_source_key(enum ledger_source_kind kind);

void ledger_source_add(struct ledger_source *source, const char *name, int64_t value);

/* UNKNOWN if the source has no such field. */
int64_t ledger_source_get(const struct ledger_source *source, const char *name);

/* Negative figures come only from damaged files, and count as nothing too. */
static inline int64_t known_or_zero(int64_t figure)
{
    return figure < 0 ? 0 : figure;
}
