/* Which part of a recording to look at: as the user says it (selection), and resolved against a recording (filter). */
#pragma once

#include "analysis/recording.h"

/* This chooses the frame that a stack is cut at, and so charged to. */
enum charge {
    CHARGE_LEAF,
    CHARGE_OWN,  /* --own: the innermost frame in the user's own source, else STACK_FOREIGN */
    CHARGE_SITE, /* for summaries: own code, by preference named and no allocator wrapper, else a library's */
};

/* This chooses among the forms of a stack that analysis/shape.h describes. */
enum stack_form {
    FORM_SHAPED,
    FORM_RECORDED, /* for a judgement that hiding a frame must not change */
    FORM_TIDY,
};

/* This says whose peak to take when several processes are selected. */
enum peak_scope {
    PEAK_OF_LARGEST,
    PEAK_OF_EACH_PROCESS,
    PEAK_OF_EACH_COMMAND, /* the largest process of each name */
};

enum {
    SELECTION_MAX_LABELS = 16
};

/* A selection that is all zeros selects everything. It does not own its strings. */
struct selection {
    int64_t since, until; /* a negative time counts back from the end */
    bool has_until;
    const char *process;   /* a pid, or a glob on the name, the executable's path or the command line */
    const char *thread;    /* a tid, or a glob on the name */
    const char *phase;     /* a name or a glob */
    const char *wait_kind; /* keeps stacks that end in the marker [wait: KIND] */
    const char *own_path;  /* directories or globs, separated by ':', that hold the user's own source */
    /* Each is NULL, or a list of patterns that ends with NULL; see analysis/names/pattern.h. */
    const char *const *focus, *const *ignore;
    /* Each is KEY=GLOB. Every key must match one of its globs. */
    const char *labels[SELECTION_MAX_LABELS];
    size_t label_count;
    const char *by_label;      /* the key whose values GROUP_BY_LABEL stands for */
    const struct shape *shape; /* the recording's, so that a view can name it among its options; may be NULL */
    enum stack_form form;
    enum charge charge;
    enum peak_scope peak_scope;
    bool include_failed;            /* count phase repetitions that failed */
    uint32_t process_id, thread_id; /* exactly this one, for views that offer a list; 0 for any */
};

/* A filter is valid until the recording is refreshed. Its arrays are indexed by id. */
struct filter {
    const struct recording *recording;
    struct selection selection;
    uint32_t first, last; /* indexes of checkpoints: the range is what happened after `first`, through `last` */
    int64_t asked_since, asked_until; /* the range before it was snapped */
    bool is_whole_time;               /* once it was snapped */
    bool is_exact; /* snapping changed the range, but the samples give CPU and wall time over it as it was asked for */
    int64_t grain; /* how far the ends of that range may be off, since the samples there were thinned; or 0 */
    bool *processes; /* has a selected thread, or is selected and has none */
    bool *threads;
    bool *phases; /* by name, whether it failed or not; element 0 is "outside phases" */
    bool *label_sets;
    const char *merged_key; /* a selected key that had too many values, so that some which match may be missing */
    uint32_t *stacks;       /* the stack to charge, or 0 to drop it; NULL if every stack stays as it is */
    bool *own_frames;       /* NULL with CHARGE_LEAF */
    uint32_t *charged;      /* for each shaped stack, where it is cut; NULL with CHARGE_LEAF */
    const char *focus_unmatched, *ignore_unmatched; /* a pattern that matches no function in the recording, or NULL */
    bool wait_kind_unmatched;
};

/* Gives the selection as a view for people shows the metric. Its stacks are tidy, and memory and waiting are charged to
 * the user's code. The recording's shape must ask for tidy stacks, or else nothing changes. */
struct selection selection_for_people(const struct recording *recording, struct selection selection,
                                      enum metric metric);

/* A process, thread, phase or label that matches nothing is an error that lists what there is. `selection` may be NULL.
 */
struct error *filter_create(const struct recording *recording, const struct selection *selection, struct filter **out);
void filter_destroy(struct filter *filter);
DEFINE_CLEANUP(filter_destroy, struct filter *)

/* These tell whether a selected process recorded the metric, and whether one did so by sampling the heap. */
bool filter_has(const struct filter *filter, enum metric metric);
bool filter_is_estimated(const struct filter *filter, enum metric metric);

/* Gives an error with a remedy if no selected process recorded the metric, or if it is not divided by the phases or
 * labels that are selected. */
struct error *filter_require(const struct filter *filter, enum metric metric);

/* Tells whether everything is kept of each selected process. */
bool filter_keeps_whole_processes(const struct filter *filter);

/* These give a note that the user should see about the filter, or NULL. The caller frees it. */
char *filter_describe_snapping(const struct filter *filter);
char *filter_describe_unmatched(const struct filter *filter);

/* Tells whether the metric means anything under the filter. Only waits have a kind, and waits have no phase. */
bool filter_applies_to(const struct filter *filter, enum metric metric);

/* A leak scan runs when a process exits, so nothing is known of leaks before that. */
static inline bool filter_ends_before_scan(const struct filter *filter)
{
    return filter->last + 1 < filter->recording->checkpoint_count;
}

/* These give the range as finely as any metric knows it. */
static inline int64_t filter_since(const struct filter *filter)
{
    return filter->is_exact ? filter->asked_since : filter->recording->checkpoints[filter->first].time;
}

static inline int64_t filter_until(const struct filter *filter)
{
    return filter->is_exact ? filter->asked_until : filter->recording->checkpoints[filter->last].time;
}

/* Divides the range into `steps` runs of checkpoints, and gives the index at which run `step` ends, counting from 1. */
static inline uint32_t filter_step_end(const struct filter *filter, uint32_t step, uint32_t steps)
{
    return filter->first + (uint32_t)(steps ? (uint64_t)(filter->last - filter->first) * step / steps : 0);
}

static inline uint32_t filter_stack(const struct filter *filter, uint32_t stack)
{
    return filter->stacks ? filter->stacks[stack] : stack;
}
