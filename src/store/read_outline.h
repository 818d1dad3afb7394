/* Reads the outline of a recording: what ran, and when. It holds no names of code, no stacks and no counters.
 *
 * Each array is indexed by id, and its element 0 is a blank that means "none". Every id in these structs has been
 * checked, so it is a valid index. An int64_t that the file does not know is UNKNOWN. Times are nanoseconds since the
 * first run began. */
#pragma once

#include "base/intern.h"
#include "store/reader.h"

/* One `sonde run` or `sonde attach`. A recording has several if it was appended to. */
struct run {
    int64_t started, unix_time, ended, own_cpu, own_memory;
};

struct provenance {
    uint32_t run;
    const char *key, *value;
};

/* What came of a process's latest leak scan. */
enum scan_outcome {
    SCAN_NONE,
    SCAN_COMPLETE,
    SCAN_INCOMPLETE, /* it ran, but could not see everything */
    SCAN_LISTED,     /* the live blocks were listed, and no scan was made */
    SCAN_FAILED,
};

/* A process image: a pid from its start, fork or exec to its end or next exec. schema/core.sql explains the members. */
struct process {
    uint32_t run, parent;
    int64_t pid;
    const char *name, *origin;
    const char *command;                         /* argv as a shell line */
    const char *title;                           /* such as "nginx: worker process"; NULL unless it gave itself one */
    const char *executable, *ending, *allocator; /* may be NULL */
    int64_t started, ended, status, cpu_time, own_cpu, own_memory, cpu_hz, heap_interval;
    int64_t allocs, allocated, frees, peak, peak_time, peak_error;
    bool heap_late;
    enum scan_outcome scan;
    const char *scan_reason; /* why the scan is incomplete or failed; may be NULL */
    unsigned sources;        /* bit N: enum source N was recorded */
};

struct thread {
    uint32_t process;
    int64_t tid;
    const char *name; /* the process's, if it has none of its own */
    int64_t started, ended, cpu_time, own_cpu;
};

/* One repetition of a named phase. */
struct phase {
    uint32_t thread;
    const char *name;
    int64_t repetition, iterations, started, ended;
    const char *failure; /* NULL unless it failed */
};

/* One key and its value in a set of labels. */
struct label {
    const char *key, *value;
};

/* The labels of a set are adjacent. Two sets can have the same labels. */
struct label_set {
    uint32_t first, count;
};

/* Something that limits how far the recording can be trusted, such as a counted loss or a blind spot. */
struct notice {
    uint32_t process; /* 0 for the whole recording */
    const char *kind, *message;
    const char *affects, *remedy; /* may be NULL */
    bool is_warning;
    int64_t count;
};

struct module {
    const char *path, *name;               /* "" for module 0 */
    const char *build_id, *symbols, *hint; /* may be NULL */
    bool is_executable;
    uint64_t bias, size;
};

/* Element 0 is the start of the recording: id 0, time 0. Times never fall. */
struct checkpoint {
    int64_t id, time;
};

struct outline {
    struct interner strings; /* owns all text in the arrays, so equal strings have equal addresses */
    VEC(struct run) runs;
    VEC(struct provenance) provenance;
    VEC(struct process) processes;
    VEC(struct thread) threads;
    VEC(struct phase) phases;
    VEC(struct label) labels;
    VEC(struct label_set) label_sets;
    VEC(struct notice) notices;
    VEC(struct module) modules;
    VEC(struct checkpoint) checkpoints;
};

/* Gives each array its blank element. */
void outline_init(struct outline *outline);
void outline_deinit(struct outline *outline);

/* Brings the outline up to date with the file; call it inside a snapshot. Strings keep their addresses, but the arrays
 * may move. Unless `every_checkpoint` is set, only the latest checkpoint is read. */
struct error *read_outline(struct reader *reader, bool every_checkpoint, struct outline *outline);
