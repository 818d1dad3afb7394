/* The event samples of one process, across its execs, from their walk until they are saved.
 *
 * Samples begin at the exec, before the runtime has announced the image that they belong to. So they wait here, each
 * marked with how many execs came before it. Those from before an exec that had no image, as in a child of vfork(),
 * go to the image that follows. A process that never gets one, such as a static program that a script starts, is
 * given a row of its own in the recording. */
#pragma once

#include "base/intern.h"
#include "record/perf/perf_records.h"

struct event_tally {
    uint32_t execs;
    pid_t tid;
    uint32_t stack;     /* in `stacks` */
    const char *marker; /* the one frame of a count that has no stack */
    struct store_counters counters;
};

struct event_process {
    struct recorder *recorder;
    pid_t pid, parent_pid;
    uint32_t parent_row; /* in the table `process`, or 0 */
    char *name, *executable;
    uint64_t started, last_seen;
    VEC(uint64_t) exec_times;
    struct remote_process remote;
    bool may_lack_mappings; /* news of some may have been lost */
    bool has_gone;

    struct image *image; /* NULL while it has none */
    uint32_t execs_before_image;
    uint32_t row; /* of its latest image, or its own; 0 if there has been none */
    bool has_own_row;
    uint64_t earlier_faults, faults; /* by the kernel's count, before the recording and until now */

    struct interner stacks; /* each is the bytes of a remote_stack's frames, and one more for its ending */
    VEC(struct event_tally) tallies;
    struct map tally_of_key;
    struct map thread_of_tid;
    tid_vec ended_tids; /* to forget once their samples are saved */
};

/* `parent` may be NULL. */
struct event_process *event_process_create(struct recorder *recorder, struct remote_files *files, pid_t pid,
                                           const struct event_process *parent, uint64_t started);
void event_process_destroy(struct event_process *process);

/* Takes a mapping, an exec or an exit. */
void event_process_take_news(struct event_process *process, const struct perf_record *record);

/* Returns the counters of the thread and stack, for the caller to add to. Without a stack, give a marker. */
struct store_counters *event_process_counters(struct event_process *process, pid_t tid,
                                              const struct remote_stack *stack, const char *marker);

void event_process_begin_image(struct event_process *process, struct image *image);
/* Saves the samples that belong to the image. */
void event_process_save(struct event_process *process);
void event_process_end_image(struct event_process *process);

/* Saves whatever has found no image under a row of the process's own, which `ending` closes unless it is NULL. */
void event_process_save_alone(struct event_process *process, const char *ending);
