/* Internal commands: the work that the runtime leaves to the `sonde` command. It runs one of these:
 *
 *     sonde NAME -- dump   REGION PATH FORMAT METRIC
 *     sonde NAME -- leaks  REGION PATH STYLE
 *     sonde NAME -- ledger REGION "" LIVE
 *     sonde NAME -- record PID [RECORD OPTION...]
 *
 * REGION is four numbers: the pid, the first chunk's SysV id plus one, the control socket's id and the image's id. An
 * empty word stands for a default. STYLE is "text", "json", or "lost" for text only if something was lost. `record`
 * becomes a detached recorder. The command starts with all signals blocked, and writes one struct region_answer. */
#pragma once

#include "region/settings.h"

/* NAME above. Programs that were linked with the first release call the command by this name, so it cannot change. */
#define REGION_INTERNAL_COMMAND "errand"

enum {
    REGION_ANSWER_FD = 3,
    REGION_OUTPUT_FD = 4, /* open only if PATH names one of the program's descriptors, and then a copy of that */
};

/* X(the ledger's name for a figure, that in struct sonde_snapshot) */
#define REGION_LEDGER_FIGURES(X)                  \
    X(rss, rss)                                   \
    X(highest_rss, highest_rss)                   \
    X(swap, swap)                                 \
    X(live_heap, rss_live_heap)                   \
    X(allocator_overhead, rss_allocator_overhead) \
    X(allocator_free, rss_allocator_free)         \
    X(heap_unsplit, rss_heap_unsplit)             \
    X(mappings, rss_mappings)                     \
    X(stacks, rss_stacks)                         \
    X(static_data, rss_static_data)               \
    X(files, rss_files)                           \
    X(shared, rss_shared)                         \
    X(sonde, rss_sonde)                           \
    X(unexplained, rss_unexplained)               \
    X(cgroup_usage, cgroup_usage)                 \
    X(cgroup_working_set, cgroup_working_set)     \
    X(cgroup_limit, cgroup_limit)

#define REGION_LEDGER_MEMBER(name, public_name) int64_t name;

struct region_answer {
    int64_t result; /* a count, or a negative errno */
    union {
        struct {
            REGION_LEDGER_FIGURES(REGION_LEDGER_MEMBER)
        } ledger; /* -1 is not known */
        struct region_invitation invitation;
    };
};
