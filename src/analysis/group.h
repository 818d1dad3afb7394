/* A profile as a flat table: self and total by function, line, file, module, thread, process or command. */
#pragma once

#include "analysis/profile.h"

/* Each row of a grouping has a key, which is an id. The comments here say what it is the id of. */
enum group_by {
    GROUP_BY_FUNCTION, /* function */
    GROUP_BY_LINE,     /* source line */
    GROUP_BY_FILE,     /* file; or file_count + module, for the code of a module that has no line information */
    GROUP_BY_MODULE,   /* module; 0 for markers */
    GROUP_BY_THREAD,   /* thread */
    GROUP_BY_PROCESS,  /* process */
    GROUP_BY_COMMAND,  /* the first process with that name */
    GROUP_BY_PHASE,    /* the first repetition with that name; 0 outside phases */
    GROUP_BY_LABEL,    /* the first label with the profile's `by_label` and that value; 0 for work without that key */
};

enum group_order {
    GROUP_ORDER_SELF,
    GROUP_ORDER_TOTAL,
};

struct group_row {
    uint32_t key;
    struct estimate self;
    struct estimate total; /* of the stacks that pass through it, each counted once however often it recurs */
};

struct grouping {
    const struct recording *recording;
    enum group_by by;
    struct group_row *rows; /* largest magnitude first */
    size_t row_count;
};

/* This is what to show for a key. Its strings belong to the recording. A string that does not apply is NULL, and such a
 * number is 0. */
struct group_label {
    const char *name; /* never NULL; by line, the function's */
    const char *file, *module;
    const char *module_name; /* by function and line: as people know it */
    uint32_t line;           /* by function, where it is defined */
    uint32_t function;       /* by function and line */
    int64_t pid, tid;
};

/* Takes a name, or "label:KEY". */
struct error *group_by_parse(const char *name, enum group_by *out);

/* Gives the KEY of "label:KEY", or NULL for any other text. */
const char *group_by_label_key(const char *name);

const char *group_by_name(enum group_by by);

/* Gives the name, with the key of GROUP_BY_LABEL, as --by takes it. The caller frees it. */
char *group_by_describe(enum group_by by, const char *label_key);

/* Groups a profile, in time linear in the number of stacks. The rows are sorted by their own weight. */
struct grouping *grouping_create(const struct profile *profile, enum group_by by);

/* Groups functions by keys of the caller's, which are below `key_count`. The rows are in no order, and have no labels.
 */
struct grouping *grouping_create_keyed(const struct profile *profile, const uint32_t *key_of_function,
                                       uint32_t key_count);

/* These list the functions that call `function` directly, and those that it calls. A row's total is the weight of the
 * stacks with that call, and its self is the part that ends in the callee. */
struct grouping *grouping_create_callers(const struct profile *profile, uint32_t function);
struct grouping *grouping_create_callees(const struct profile *profile, uint32_t function);

void grouping_sort(struct grouping *grouping, enum group_order order);
void grouping_destroy(struct grouping *grouping);
DEFINE_CLEANUP(grouping_destroy, struct grouping *)

struct group_label group_label(const struct recording *recording, enum group_by by, uint32_t key);

/* Finds the keys of entries and frames, for code that groups by itself. It does not serve GROUP_BY_LABEL. */
struct group_keys {
    const struct recording *recording;
    enum group_by by;
    uint32_t count;        /* every key is below this */
    uint32_t *first_named; /* private */
};

void group_keys_init(struct group_keys *keys, const struct recording *recording, enum group_by by);
void group_keys_deinit(struct group_keys *keys);
DEFINE_DEINIT(group_keys_deinit, struct group_keys)

/* Tells whether keys belong to frames, so that self and total differ. */
bool group_by_frames(enum group_by by);
uint32_t group_key_of_frame(const struct group_keys *keys, const struct frame *frame);

/* Gives the key of the row whose own weight includes this entry. */
uint32_t group_key_of_entry(const struct group_keys *keys, const struct profile_entry *entry);
