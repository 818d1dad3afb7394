/* An open recording and its dictionaries: everything but the counters, which profile.h reads.
 *
 * Every array is indexed by id and has `_count` elements. Element 0 is a blank that means "none", so loops start at 1.
 * Ids have been checked: one found in these structs is always a valid index. Ids and strings stay valid across
 * recording_refresh(); pointers to elements do not. Equal strings have equal addresses. They come from the profiled
 * program and need escaping.
 * An int64_t that the recording does not know is UNKNOWN. Times are nanoseconds since the first run began. */
#pragma once

#include <stddef.h>

#include "analysis/metric.h"
#include "store/read_outline.h"

enum function_kind {
    FUNCTION_NAMED,
    FUNCTION_UNNAMED, /* module+0xOFFSET */
    FUNCTION_MARKER,  /* [incomplete], [truncated], [wait: lock] */
};

/* analysis/names/functions.h says which stored functions are one. */
struct function {
    const char *name;       /* as in folded output, before escaping: "work", or "work(int)" beside another overload */
    const char *short_name; /* as stored: never with parameters */
    const char *linkage;    /* NULL if it equals the name, or if the function stands for several symbols */
    uint32_t name_id;       /* the first function with this name: equal for equal names */
    uint32_t module, file, line;
    enum function_kind kind;
};

struct source_line {
    uint32_t function, file, line; /* file and line are 0 without debug information */
};

/* A frame is one function at one code address. The frames of an address are adjacent, innermost first: while
 * `is_inlined` is set, the next frame is the function that this one was inlined into. */
struct frame {
    uint32_t function, file, line;
    uint32_t source_line; /* the same three as one id */
    uint32_t module;
    bool is_inlined;
    uint64_t address; /* an ELF virtual address in `module` */
};

/* Stacks form a tree with a node per frame, inlined ones included. parent < id, and is 0 at a root. Stacks with the
 * same addresses are one. To walk from leaf to root: for (s = stack; s; s = stacks[s].parent). */
struct stack {
    uint32_t parent, frame;
};

enum {
    STACK_NONE = 1,    /* the marker [no stack] */
    STACK_FOREIGN = 2, /* the marker [no own code], which --own charges when a stack has none */
};

enum recording_state {
    RECORDING_COMPLETE,
    RECORDING_IN_PROGRESS,
    RECORDING_INTERRUPTED, /* the recorder died: whole up to the last checkpoint */
};

struct recording {
    const char *path;
    struct reader *reader; /* for the store's read_*() functions, which give what is not loaded here */
    enum recording_state state;
    int64_t duration; /* the time of the last checkpoint */

    struct run *runs;
    struct provenance *provenance;
    struct process *processes;
    struct thread *threads;
    struct phase *phases;
    struct label *labels;
    struct label_set *label_sets;
    struct notice *notices;
    struct module *modules;
    const char **files; /* "" for file 0 */
    struct function *functions;
    struct source_line *source_lines;
    struct frame *frames;
    struct stack *stacks;
    struct checkpoint *checkpoints;
    uint32_t run_count, provenance_count, process_count, thread_count, phase_count, notice_count, module_count;
    uint32_t file_count, function_count, source_line_count, frame_count, stack_count, checkpoint_count;
    uint32_t label_count, label_set_count;

    struct recording_index *index; /* private */
};

struct error *recording_open(const char *path, struct recording **out);

/* Opens a recording without its files, functions, frames and stacks. That is enough to describe it, but not to read a
 * profile from it. */
struct error *recording_open_outline(const char *path, struct recording **out);

void recording_close(struct recording *recording);
DEFINE_CLEANUP(recording_close, struct recording *)

/* Catches up with a file that is being written, reading only new stacks and names. Nearly free when nothing changed.
 * Until it is called, all reads see the recording as far as the last checkpoint that was loaded. */
struct error *recording_refresh(struct recording *recording, bool *changed);

/* Stacks, functions and frames have other ids here than in the file; all other ids are the same. These translate an id
 * read from a table. An id that does not exist gives STACK_NONE, or 0. A location gives its innermost frame. */
uint32_t recording_stack(const struct recording *recording, int64_t stored_stack);
uint32_t recording_function(const struct recording *recording, int64_t stored_function);
uint32_t recording_frame(const struct recording *recording, int64_t stored_location);

static inline const struct frame *stack_frame(const struct recording *recording, uint32_t stack)
{
    return &recording->frames[recording->stacks[stack].frame];
}

static inline const struct function *stack_function(const struct recording *recording, uint32_t stack)
{
    return &recording->functions[stack_frame(recording, stack)->function];
}

/* Gives "complete", "in-progress" or "interrupted". */
const char *recording_state_name(enum recording_state state);

/* Gives a value of the first run's provenance, such as "host" or "setting.heap", or NULL if it is absent. */
const char *recording_provenance(const struct recording *recording, const char *key);

/* Gives what was profiled as a shell line, or "" if no process was recorded. */
const char *recording_command(const struct recording *recording);

/* Adds a figure to a sum, either of which may be UNKNOWN. The sum stays UNKNOWN until some figure is known. */
static inline void add_known(int64_t *sum, int64_t value)
{
    if (value != UNKNOWN)
        *sum = *sum == UNKNOWN ? value : MIN(*sum + value, INT64_MAX / 4);
}

static inline bool process_has(const struct process *process, enum metric metric)
{
    return process->sources >> metric_info(metric)->source & 1;
}

/* Gives the time at which the last process ended, or else `duration`. That can be seconds later, since it includes the
 * time that the recorder took to name and save the last stacks. */
int64_t recording_last_ending(const struct recording *recording);

/* Tells whether any process recorded the metric. */
bool recording_has(const struct recording *recording, enum metric metric);

/* Unless recording_has(), gives an error that says why not and how to get the metric. */
struct error *recording_require(const struct recording *recording, enum metric metric);

/* Gives cpu if it was recorded, otherwise peak, and otherwise any metric that was. */
enum metric recording_default_metric(const struct recording *recording);

/* Gives the index of the checkpoint nearest to `time`. */
uint32_t recording_checkpoint_near(const struct recording *recording, int64_t time);

/* Gives the index of the checkpoint with this id, or of the next one. It is checkpoint_count if there is none. */
uint32_t recording_checkpoint_index(const struct recording *recording, int64_t id);
