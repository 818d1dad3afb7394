/* The one table of what Sonde measures. Everything else that knows a source, a counter or a metric is made from it.
 *
 * A source is something that can be switched on, such as CPU sampling. Its collector adds to counters, which are sums
 * kept for each thread, phase and stack. A metric is what the user asks for with -m, and is computed from counters.
 * Every recording carries a copy of this table, so a reader also understands sources that were added after it. */
#pragma once

#include <stdbool.h>

/* SOURCE(ID, members of struct source_info)
 * COUNTER(name, type, kind, slot): a row of the table `counts` has a kind and COUNTER_SLOTS values. Counters that
 * change together share a kind. A released counter keeps its kind and slot for ever. METRIC(ID, SOURCE, UNIT, members
 * of struct metric_info) */
/* clang-format off */
#define STORE_SOURCES(SOURCE, COUNTER, METRIC)                                                                         \
    SOURCE(CPU, "cpu", "record with --cpu 250", TOPIC_CPU)                                                             \
    COUNTER(cpu, int64_t, 0, 0)                                                                                        \
    COUNTER(cpu_samples, int64_t, 0, 1)                                                                                \
    METRIC(CPU, CPU, NANOSECONDS, "cpu", "CPU time", "CPU time, user and system", {"cpu", "cpu", "cpu_samples"},       \
           .is_sampled = true, .rank = 1, .headline = 1)                                                               \
                                                                                                                       \
    SOURCE(WALL, "wall", "record with --wall 100", TOPIC_WAITS)                                                        \
    COUNTER(wall, int64_t, 3, 0)                                                                                       \
    COUNTER(wait, int64_t, 3, 1)                                                                                       \
    COUNTER(wall_samples, int64_t, 3, 2)                                                                               \
    METRIC(WALL, WALL, NANOSECONDS, "wall", "Wall time", "thread time in any state", {"wall", "wall", "wall_samples"}, \
           .is_sampled = true)                                                                                         \
    METRIC(WAIT, WALL, NANOSECONDS, "wait", "Waiting time", "thread time spent off the CPU",                           \
           {"wait", "wall", "wall_samples"}, .is_sampled = true, .rank = 1, .headline = 2)                             \
                                                                                                                       \
    /* In the sampled mode these counters are already weighted, and the four of kind 2 are their variances. Frees are  \
     * charged to the thread and stack that allocated. The changes of `peak` have a sign, and add up to the bytes that \
     * were live at the process's highest point so far. */                                                             \
    SOURCE(HEAP, "heap", "record with --heap exact or --heap sampled", TOPIC_MEMORY)                                   \
    COUNTER(allocs, int64_t, 1, 0)                                                                                     \
    COUNTER(allocated, int64_t, 1, 1)                                                                                  \
    COUNTER(frees, int64_t, 1, 2)                                                                                      \
    COUNTER(freed, int64_t, 1, 3)                                                                                      \
    COUNTER(temporary, int64_t, 1, 4)                                                                                  \
    COUNTER(peak, int64_t, 1, 5)                                                                                       \
    COUNTER(allocs_var, double, 2, 0)                                                                                  \
    COUNTER(allocated_var, double, 2, 1)                                                                               \
    COUNTER(frees_var, double, 2, 2)                                                                                   \
    COUNTER(freed_var, double, 2, 3)                                                                                   \
    METRIC(ALLOCS, HEAP, COUNT, "allocs", "Allocations", "successful allocations", {"allocs", "allocs_var"},           \
           .rank = 5, .headline = 5, .brief_title = "Allocs", .pprof_name = "alloc_objects")                           \
    METRIC(ALLOCATED, HEAP, BYTES, "allocated", "Bytes allocated", "bytes requested", {"allocated", "allocated_var"},  \
           .rank = 4, .companion = "allocs", .pprof_name = "alloc_space")                                              \
    METRIC(FREES, HEAP, COUNT, "frees", "Frees", "blocks freed, by the stack that allocated them",                     \
           {"frees", "frees_var"}, .rank = 11)                                                                         \
    METRIC(FREED, HEAP, BYTES, "freed", "Bytes freed", "bytes freed, by the stack that allocated them",                \
           {"freed", "freed_var"}, .rank = 10)                                                                         \
    METRIC(LIVE, HEAP, BYTES, "live", "Live heap", "bytes not yet freed at the end of the period",                     \
           {"allocated - freed", "allocated_var - freed_var"}, .is_level = true, .rank = 2, .headline = 6,             \
           .companion = "live-blocks", .pprof_name = "inuse_space")                                                    \
    METRIC(LIVE_BLOCKS, HEAP, COUNT, "live-blocks", "Live blocks", "blocks not yet freed at the end of the period",    \
           {"allocs - frees", "allocs_var - frees_var"}, .is_level = true, .rank = 9, .brief_title = "Blocks",         \
           .pprof_name = "inuse_objects")                                                                              \
    METRIC(GROWTH, HEAP, BYTES, "growth", "Heap growth", "the change in live over the period",                         \
           {"allocated - freed", "allocated_var + freed_var"}, .is_signed = true, .rank = 3)                           \
    METRIC(PEAK, HEAP, BYTES, "peak", "Peak heap", "bytes live when the heap was highest",                             \
           {"peak", "allocated_var", "allocated"}, .is_level = true, .rank = 1, .headline = 4)                         \
    METRIC(TEMPORARY, HEAP, COUNT, "temporary", "Temporary allocations",                                               \
           "blocks freed before the thread allocated again", {"temporary", "allocs_var", "allocs"}, .rank = 6)         \
                                                                                                                       \
    /* The changes of `leaked` have a sign, and add up to the result of the latest scan. */                            \
    SOURCE(LEAKS, "leaks", "record with --leaks and let the program exit; -m live shows what was not freed",           \
           TOPIC_MEMORY)                                                                                               \
    COUNTER(leaked, int64_t, 4, 0)                                                                                     \
    METRIC(LEAKED, LEAKS, BYTES, "leaked", "Leaked", "unreachable bytes, directly or indirectly", {"leaked"},          \
           .is_level = true, .rank = 7, .headline = 7)                                                                 \
                                                                                                                       \
    SOURCE(MAPPED, "mapped", "record with --heap exact or --heap sampled", TOPIC_MEMORY)                               \
    COUNTER(mapped, int64_t, 5, 0)                                                                                     \
    METRIC(MAPPED, MAPPED, BYTES, "mapped", "Mapped", "live anonymous mappings that the program made itself",          \
           {"mapped"}, .is_level = true, .rank = 8)                                                                    \
                                                                                                                       \
    SOURCE(CALLS, "calls", "build with -finstrument-functions and record with --trace", TOPIC_CALLS)                   \
    COUNTER(calls, int64_t, 6, 0)                                                                                      \
    COUNTER(self_time, int64_t, 6, 1)                                                                                  \
    METRIC(CALLS, CALLS, COUNT, "calls", "Calls", "traced calls", {"calls"}, .headline = 3)                            \
    METRIC(SELF_TIME, CALLS, NANOSECONDS, "self-time", "Self time", "self time of traced calls", {"self_time"},        \
           .rank = 1, .companion = "calls")                                                                            \
                                                                                                                       \
    /* Perf events. With a period above 1 the counters are already weighted, and each has a variance beside it. */     \
    SOURCE(PAGE_FAULTS, "page-faults", "record with --event page-faults", TOPIC_MEMORY)                                \
    COUNTER(page_faults, int64_t, 8, 0)                                                                                \
    COUNTER(page_faults_var, double, 8, 1)                                                                             \
    COUNTER(faulted, int64_t, 8, 2)                                                                                    \
    COUNTER(faulted_var, double, 8, 3)                                                                                 \
    METRIC(PAGE_FAULTS, PAGE_FAULTS, COUNT, "page-faults", "Page faults", "page faults, minor and major",              \
           {"page_faults", "page_faults_var"}, .companion = "faulted")                                                 \
    METRIC(FAULTED, PAGE_FAULTS, BYTES, "faulted", "Faulted in", "bytes of the pages that faults brought in",          \
           {"faulted", "faulted_var"}, .headline = 8, .companion = "page-faults")                                      \
    SOURCE(CONTEXT_SWITCHES, "context-switches", "record with --event context-switches", TOPIC_CPU)                    \
    COUNTER(context_switches, int64_t, 9, 0)                                                                           \
    COUNTER(context_switches_var, double, 9, 1)                                                                        \
    METRIC(CONTEXT_SWITCHES, CONTEXT_SWITCHES, COUNT, "context-switches", "Context switches",                          \
           "times that a thread left the CPU", {"context_switches", "context_switches_var"}, .headline = 9)            \
    SOURCE(CYCLES, "cycles", "record with --event cycles", TOPIC_CPU)                                                  \
    COUNTER(cycles, int64_t, 10, 0)                                                                                    \
    COUNTER(cycles_var, double, 10, 1)                                                                                 \
    METRIC(CYCLES, CYCLES, COUNT, "cycles", "Cycles",                                                                  \
           "CPU cycles", {"cycles", "cycles_var"}, .headline = 10)                                                     \
    SOURCE(INSTRUCTIONS, "instructions", "record with --event instructions", TOPIC_CPU)                                \
    COUNTER(instructions, int64_t, 11, 0)                                                                              \
    COUNTER(instructions_var, double, 11, 1)                                                                           \
    METRIC(INSTRUCTIONS, INSTRUCTIONS, COUNT, "instructions", "Instructions",                                          \
           "instructions retired", {"instructions", "instructions_var"}, .headline = 11)                               \
    SOURCE(CACHE_MISSES, "cache-misses", "record with --event cache-misses", TOPIC_CPU)                                \
    COUNTER(cache_misses, int64_t, 12, 0)                                                                              \
    COUNTER(cache_misses_var, double, 12, 1)                                                                           \
    METRIC(CACHE_MISSES, CACHE_MISSES, COUNT, "cache-misses", "Cache misses",                                          \
           "misses of the last level of cache", {"cache_misses", "cache_misses_var"}, .headline = 12)                  \
    SOURCE(BRANCH_MISSES, "branch-misses", "record with --event branch-misses", TOPIC_CPU)                             \
    COUNTER(branch_misses, int64_t, 13, 0)                                                                             \
    COUNTER(branch_misses_var, double, 13, 1)                                                                          \
    METRIC(BRANCH_MISSES, BRANCH_MISSES, COUNT, "branch-misses", "Branch misses",                                      \
           "mispredicted branches", {"branch_misses", "branch_misses_var"}, .headline = 13)                            \
                                                                                                                       \
    /* Each wait for a lock is charged to the thread and stack that held the lock. */                                  \
    SOURCE(LOCKS, "locks", "record with --wall 100", TOPIC_WAITS)                                                      \
    COUNTER(blocking, int64_t, 14, 0)                                                                                  \
    COUNTER(blocking_samples, int64_t, 14, 1)                                                                          \
    METRIC(BLOCKING, LOCKS, NANOSECONDS, "blocking", "Blocking time",                                                  \
           "time that other threads waited for a lock, by the stack that held it",                                     \
           {"blocking", "blocking", "blocking_samples"}, .is_sampled = true, .rank = 2)                               \
                                                                                                                       \
    /* The stacks are paths from a root, not calls. The changes add up to the result of the latest scan. */            \
    SOURCE(RETAINED, "retained", "record with --retainers, or run `sonde ctl PID retained`", TOPIC_MEMORY)             \
    COUNTER(retained, int64_t, 15, 0)                                                                                  \
    COUNTER(retained_blocks, int64_t, 15, 1)                                                                           \
    METRIC(RETAINED, RETAINED, BYTES, "retained", "Retained", "live bytes, under what keeps them alive",               \
           {"retained"}, .is_level = true, .rank = 9, .companion = "retained-blocks")                                  \
    METRIC(RETAINED_BLOCKS, RETAINED, COUNT, "retained-blocks", "Retained blocks",                                     \
           "live blocks, under what keeps them alive", {"retained_blocks"}, .is_level = true, .companion = "retained")
/* clang-format on */

/* Stands in for the rows that a use of the table does not need. */
#define SKIP_ROW(...)

/* Values between the last built-in one and the limit go to the sources and metrics that recordings define. */
#define SOURCE_ENUMERATOR(id, ...) SOURCE_##id,
enum source {
    STORE_SOURCES(SOURCE_ENUMERATOR, SKIP_ROW, SKIP_ROW) SOURCES_BUILT_IN,
    SOURCE_LIMIT = 32,
};

/* The sources that --event switches on follow one another in the table. */
enum {
    EVENT_SOURCE_COUNT = SOURCE_BRANCH_MISSES - SOURCE_PAGE_FAULTS + 1
};

static inline bool source_is_event(enum source source)
{
    return source >= SOURCE_PAGE_FAULTS && source <= SOURCE_BRANCH_MISSES;
}

/* These are the sources that --wall switches on. */
static inline bool source_is_of_waits(enum source source)
{
    return source == SOURCE_WALL || source == SOURCE_LOCKS;
}

/* These are the sources that come from a scan of the heap. */
static inline bool source_is_of_scan(enum source source)
{
    return source == SOURCE_LEAKS || source == SOURCE_RETAINED;
}

#define METRIC_ENUMERATOR(id, ...) METRIC_##id,
enum metric {
    STORE_SOURCES(SKIP_ROW, SKIP_ROW, METRIC_ENUMERATOR) METRICS_BUILT_IN,
    METRIC_LIMIT = 64,
    METRIC_NONE = METRIC_LIMIT,
};

/* The group in which views offer a source's metrics, such as a tab of the terminal UI. Recordings store the number. */
enum topic {
    TOPIC_NONE,
    TOPIC_CPU,
    TOPIC_MEMORY,
    TOPIC_CALLS,
    TOPIC_WAITS,
};

/* Recordings store the number. */
enum metric_unit {
    METRIC_UNIT_NANOSECONDS,
    METRIC_UNIT_BYTES,
    METRIC_UNIT_COUNT,
};

struct source_info {
    const char *name;   /* also the word in the `affects` column of notices */
    const char *remedy; /* how to get it next time; completes "To get it, " */
    enum topic topic;
};

/* How a metric follows from counters. Each member is a counter's name, or two of one kind with " + " or " - " between
 * them. An exact metric has only a value. With a spread and no basis, the spread is the variance of the value. With
 * both, spread / basis is the weight of one sample, and the variance is the value times that weight. */
struct metric_formula {
    const char *value, *spread, *basis;
};

struct metric_info {
    const char *name;    /* as given to -m */
    const char *title;   /* "CPU time" */
    const char *meaning; /* one line */
    struct metric_formula formula;
    enum metric_unit unit;
    enum source source;
    bool is_level;   /* it is a state at one instant, like live; other metrics add up over a range */
    bool is_signed;  /* it can be negative, like growth */
    bool is_sampled; /* it always comes from samples, which its basis counts */

    /* These only adjust how views present it. Each may be left out. */
    unsigned char rank;      /* its place in its topic, from 1; without one it comes last */
    unsigned char headline;  /* its place among the figures at the top of the page, from 1 */
    const char *companion;   /* the name of a metric that is worth seeing beside it */
    const char *brief_title; /* for a narrow column, in place of the title */
    const char *pprof_name;  /* in place of the name */
};

/* The table as arrays, in the order of the enumerators. */
extern const struct source_info built_in_sources[SOURCES_BUILT_IN];
extern const struct metric_info built_in_metrics[METRICS_BUILT_IN];
