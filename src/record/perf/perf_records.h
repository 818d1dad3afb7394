/* Decodes the records that perf_queue_take() gives. */
#pragma once

#include "base/cursor.h"
#include "record/remote/remote_walk.h"

enum perf_record_kind {
    PERF_OTHER,
    PERF_SAMPLE,
    PERF_MAPPING, /* of code */
    PERF_EXEC,
    PERF_FORK,       /* of a process or a thread */
    PERF_EXIT,       /* of a thread */
    PERF_YIELD,      /* the thread left the CPU in order to wait */
    PERF_PREEMPTION, /* it was made to leave */
    PERF_LOSS,
    PERF_THROTTLE,
};

/* Its pointers lead into the buffer that it was read from. */
struct perf_record {
    enum perf_record_kind kind;
    uint32_t ring;
    pid_t pid, tid;
    uint64_t time;
    uint64_t event; /* the id of the event that wrote it */

    bool has_registers; /* these three are of a sample */
    struct remote_sample sample;
    uint64_t page_size;            /* 0 if it is not known */
    struct remote_mapping mapping; /* of a mapping */
    const char *name;              /* after an exec */
    pid_t parent;                  /* the process that forked */
    uint64_t lost;                 /* how many records a loss took */
};

/* Returns false at the end. `has_page_sizes` is that of the queue's rings. */
bool perf_record_next(struct cursor *records, bool has_page_sizes, struct perf_record *out);

/* Walks a sample's stack. The caller points `stack->frames` at room for REMOTE_MAX_DEPTH. */
void perf_record_walk(const struct perf_record *record, struct remote_process *process, struct remote_stack *stack);
