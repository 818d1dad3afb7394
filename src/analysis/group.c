#include "analysis/group.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "analysis/labels/labels.h"
#include "analysis/names/run_names.h"
#include "base/alloc.h"
#include "base/map.h"

static const char *const names[] = {
    [GROUP_BY_FUNCTION] = "function", [GROUP_BY_LINE] = "line",     [GROUP_BY_FILE] = "file",
    [GROUP_BY_MODULE] = "module",     [GROUP_BY_THREAD] = "thread", [GROUP_BY_PROCESS] = "process",
    [GROUP_BY_COMMAND] = "command",   [GROUP_BY_PHASE] = "phase",   [GROUP_BY_LABEL] = "label",
};

const char *group_by_label_key(const char *name)
{
    size_t length = strlen("label:");
    return strncasecmp(name, "label:", length) == 0 && name[length] ? name + length : NULL;
}

struct error *group_by_parse(const char *name, enum group_by *out)
{
    *out = GROUP_BY_LABEL;
    if (group_by_label_key(name))
        return NULL;
    for (enum group_by by = 0; by < GROUP_BY_LABEL; by++) {
        if (strcasecmp(name, names[by]) == 0) {
            *out = by;
            return NULL;
        }
    }
    return error_hint(error_new(STATUS_USAGE, "cannot group by '%s'", name),
                      "Choose one of function, line, file, module, thread, process, command, phase, label:KEY.");
}

const char *group_by_name(enum group_by by)
{
    return names[by];
}

char *group_by_describe(enum group_by by, const char *label_key)
{
    return by == GROUP_BY_LABEL ? xformat("label:%s", label_key) : xstrdup(names[by]);
}

bool group_by_frames(enum group_by by)
{
    return by <= GROUP_BY_MODULE;
}

static uint32_t count_keys(const struct recording *recording, enum group_by by)
{
    switch (by) {
    case GROUP_BY_LINE:
        return recording->source_line_count;
    case GROUP_BY_FILE:
        return recording->file_count + recording->module_count;
    case GROUP_BY_MODULE:
        return recording->module_count;
    case GROUP_BY_THREAD:
        return recording->thread_count;
    case GROUP_BY_PROCESS:
    case GROUP_BY_COMMAND:
        return recording->process_count;
    case GROUP_BY_PHASE:
        return recording->phase_count;
    case GROUP_BY_LABEL:
        return recording->label_count;
    default:
        return recording->function_count;
    }
}

void group_keys_init(struct group_keys *keys, const struct recording *recording, enum group_by by)
{
    *keys = (struct group_keys){.recording = recording, .by = by, .count = count_keys(recording, by)};
    if (by != GROUP_BY_COMMAND && by != GROUP_BY_PHASE)
        return;
    keys->first_named = xcalloc(keys->count, sizeof(uint32_t));
    CLEANUP(map_deinit) struct map firsts = {0};
    for (uint32_t id = 1; id < keys->count; id++) {
        const char *name = by == GROUP_BY_COMMAND ? recording->processes[id].name : recording->phases[id].name;
        uint64_t *first = map_slot(&firsts, (uintptr_t)name, NULL); /* the recording interns its strings */
        *first = *first ? *first : id;
        keys->first_named[id] = (uint32_t)*first;
    }
}

void group_keys_deinit(struct group_keys *keys)
{
    free(keys->first_named);
}

uint32_t group_key_of_frame(const struct group_keys *keys, const struct frame *frame)
{
    switch (keys->by) {
    case GROUP_BY_LINE:
        return frame->source_line;
    case GROUP_BY_FILE:
        return frame->file ? frame->file : keys->recording->file_count + frame->module;
    case GROUP_BY_MODULE:
        return frame->module;
    default:
        return frame->function;
    }
}

uint32_t group_key_of_entry(const struct group_keys *keys, const struct profile_entry *entry)
{
    const struct recording *recording = keys->recording;
    switch (keys->by) {
    case GROUP_BY_THREAD:
        return entry->thread;
    case GROUP_BY_PROCESS:
        return recording->threads[entry->thread].process;
    case GROUP_BY_COMMAND:
        return keys->first_named[recording->threads[entry->thread].process];
    case GROUP_BY_PHASE:
        return keys->first_named[entry->phase];
    case GROUP_BY_LABEL:
        return keys->first_named[entry->labels];
    default:
        return group_key_of_frame(keys, stack_frame(recording, entry->stack));
    }
}

static struct group_label label_function(const struct recording *recording, uint32_t id, uint32_t file, uint32_t line)
{
    const struct function *function = &recording->functions[id];
    return (struct group_label){.name = function->name,
                                .file = file ? recording->files[file] : NULL,
                                .module = function->module ? recording->modules[function->module].path : NULL,
                                .module_name = function->module ? module_run_name(recording, function->module) : NULL,
                                .line = line,
                                .function = id};
}

static struct group_label label_module(const struct recording *recording, uint32_t id)
{
    const struct module *module = &recording->modules[id];
    return id ? (struct group_label){.name = module->name, .module = module->path}
              : (struct group_label){.name = "[no module]"};
}

struct group_label group_label(const struct recording *recording, enum group_by by, uint32_t key)
{
    switch (by) {
    case GROUP_BY_LINE: {
        const struct source_line *line = &recording->source_lines[key];
        return label_function(recording, line->function, line->file, line->line);
    }
    case GROUP_BY_FILE:
        if (key >= recording->file_count)
            return label_module(recording, key - recording->file_count);
        return (struct group_label){.name = recording->files[key], .file = recording->files[key]};
    case GROUP_BY_MODULE:
        return label_module(recording, key);
    case GROUP_BY_THREAD: {
        const struct thread *thread = &recording->threads[key];
        return (struct group_label){
            .name = thread->name, .pid = recording->processes[thread->process].pid, .tid = thread->tid};
    }
    case GROUP_BY_PROCESS:
        return (struct group_label){.name = recording->processes[key].name, .pid = recording->processes[key].pid};
    case GROUP_BY_COMMAND:
        return (struct group_label){.name = recording->processes[key].name};
    case GROUP_BY_PHASE:
        return (struct group_label){.name = key ? recording->phases[key].name : "[no phase]"};
    case GROUP_BY_LABEL:
        return (struct group_label){.name = key ? recording->labels[key].value : NO_LABEL_NAME};
    default:
        return label_function(recording, key, recording->functions[key].file, recording->functions[key].line);
    }
}

/* Gives the key of a stack's last frame, or NO_KEY if that frame is not to be counted. */
typedef uint32_t stack_key_fn(const void *context, uint32_t stack);
#define NO_KEY UINT32_MAX

struct family {
    uint32_t first_child, next_sibling;
};

/* Turns each stack's own weight into that of its subtree, and links the stacks that have any weight below them. */
static struct family *sum_subtrees(const struct profile *profile, struct estimate *weights)
{
    const struct recording *recording = profile->recording;
    struct family *families = xcalloc(recording->stack_count, sizeof *families);
    for (uint32_t id = recording->stack_count - 1; id > 0; id--) {
        if (!weights[id].value && !families[id].first_child)
            continue;
        uint32_t parent = recording->stacks[id].parent;
        estimate_add(&weights[parent], weights[id]);
        families[id].next_sibling = families[parent].first_child;
        families[parent].first_child = id;
    }
    return families;
}

/* Walks the tree of stacks depth first. A key gains a subtree's weight where it first appears on the path, so that
 * recursion counts once. */
static void add_totals(const struct profile *profile, struct estimate *weights, stack_key_fn *key_of,
                       const void *context, struct group_row *rows, uint32_t key_count)
{
    const struct stack *stacks = profile->recording->stacks;
    CLEANUP(free) struct family *families = sum_subtrees(profile, weights);
    CLEANUP(free) uint32_t *on_path = xcalloc(key_count, sizeof(uint32_t));
    for (uint32_t id = families[0].first_child; id;) {
        uint32_t key = key_of(context, id);
        if (key != NO_KEY && on_path[key]++ == 0)
            estimate_add(&rows[key].total, weights[id]);
        uint32_t next = families[id].first_child;
        for (; !next && id; id = stacks[id].parent) {
            key = key_of(context, id);
            if (key != NO_KEY)
                on_path[key]--;
            next = families[id].next_sibling;
        }
        id = next;
    }
}

static void add_stacks(const struct profile *profile, stack_key_fn *key_of, const void *context, struct group_row *rows,
                       uint32_t key_count)
{
    CLEANUP(free) struct estimate *weights = profile_by_stack(profile);
    for (uint32_t id = 1; id < profile->recording->stack_count; id++) {
        uint32_t key = weights[id].value ? key_of(context, id) : NO_KEY;
        if (key != NO_KEY)
            estimate_add(&rows[key].self, weights[id]);
    }
    add_totals(profile, weights, key_of, context, rows, key_count);
}

/* Makes the grouping from the rows that have any weight. `rows` is indexed by key, and this takes ownership of it. */
static struct grouping *keep_weighted(const struct profile *profile, enum group_by by, struct group_row *rows,
                                      uint32_t key_count)
{
    struct grouping *grouping = xcalloc(1, sizeof *grouping);
    *grouping = (struct grouping){.recording = profile->recording, .by = by, .rows = rows};
    for (uint32_t key = 0; key < key_count; key++) {
        rows[key].key = key;
        if (rows[key].self.value || rows[key].total.value)
            rows[grouping->row_count++] = rows[key];
    }
    return grouping;
}

static struct grouping *finish(const struct profile *profile, enum group_by by, struct group_row *rows,
                               uint32_t key_count, enum group_order order)
{
    struct grouping *grouping = keep_weighted(profile, by, rows, key_count);
    grouping_sort(grouping, order);
    return grouping;
}

struct frame_keys {
    const struct group_keys *keys;
    const bool *own_frames;
    const uint32_t *key_of_function; /* if not NULL, it replaces the keys */
};

static uint32_t key_of_frame(const void *context, uint32_t stack)
{
    const struct frame_keys *by = context;
    const struct recording *recording = by->keys->recording;
    if (by->own_frames && !by->own_frames[recording->stacks[stack].frame] && stack != STACK_FOREIGN)
        return NO_KEY;
    const struct frame *frame = stack_frame(recording, stack);
    return by->key_of_function ? by->key_of_function[frame->function] : group_key_of_frame(by->keys, frame);
}

struct grouping *grouping_create(const struct profile *profile, enum group_by by)
{
    CLEANUP(group_keys_deinit) struct group_keys keys;
    group_keys_init(&keys, profile->recording, by);
    if (by == GROUP_BY_LABEL)
        keys.first_named = labels_first_equal(profile->recording, profile->by_label);
    struct group_row *rows = xcalloc(keys.count, sizeof *rows);
    if (group_by_frames(by)) {
        add_stacks(profile, key_of_frame, &(struct frame_keys){&keys, profile->own_frames}, rows, keys.count);
    } else {
        for (size_t i = 0; i < profile->entry_count; i++) {
            struct group_row *row = &rows[group_key_of_entry(&keys, &profile->entries[i])];
            estimate_add(&row->self, profile->entries[i].weight);
            row->total = row->self;
        }
    }
    return finish(profile, by, rows, keys.count, GROUP_ORDER_SELF);
}

struct grouping *grouping_create_keyed(const struct profile *profile, const uint32_t *key_of_function,
                                       uint32_t key_count)
{
    struct group_keys keys = {.recording = profile->recording};
    struct group_row *rows = xcalloc(key_count, sizeof *rows);
    add_stacks(profile, key_of_frame, &(struct frame_keys){&keys, profile->own_frames, key_of_function}, rows,
               key_count);
    return keep_weighted(profile, GROUP_BY_FUNCTION, rows, key_count);
}

struct neighbours {
    const struct recording *recording;
    uint32_t function;
    bool wants_callers;
};

static uint32_t key_of_neighbour(const void *context, uint32_t stack)
{
    const struct neighbours *of = context;
    uint32_t callee = stack_frame(of->recording, stack)->function;
    uint32_t caller = stack_frame(of->recording, of->recording->stacks[stack].parent)->function;
    if (!caller || of->function != (of->wants_callers ? callee : caller))
        return NO_KEY;
    return of->wants_callers ? caller : callee;
}

static struct grouping *group_neighbours(const struct profile *profile, uint32_t function, bool wants_callers)
{
    uint32_t count = profile->recording->function_count;
    struct group_row *rows = xcalloc(count, sizeof *rows);
    add_stacks(profile, key_of_neighbour, &(struct neighbours){profile->recording, function, wants_callers}, rows,
               count);
    return finish(profile, GROUP_BY_FUNCTION, rows, count, GROUP_ORDER_TOTAL);
}

struct grouping *grouping_create_callers(const struct profile *profile, uint32_t function)
{
    return group_neighbours(profile, function, true);
}

struct grouping *grouping_create_callees(const struct profile *profile, uint32_t function)
{
    return group_neighbours(profile, function, false);
}

struct sorting {
    const struct grouping *grouping;
    enum group_order order;
};

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct group_row *a = left;
    const struct group_row *b = right;
    const struct sorting *sorting = context;
    int self = compare_magnitudes(a->self.value, b->self.value);
    int total = compare_magnitudes(a->total.value, b->total.value);
    if (self || total)
        return (sorting->order == GROUP_ORDER_SELF && self) || !total ? self : total;
    const struct grouping *grouping = sorting->grouping;
    int name = strcmp(group_label(grouping->recording, grouping->by, a->key).name,
                      group_label(grouping->recording, grouping->by, b->key).name);
    return name ? name : COMPARE(a->key, b->key);
}

void grouping_sort(struct grouping *grouping, enum group_order order)
{
    qsort_r(grouping->rows, grouping->row_count, sizeof *grouping->rows, compare_rows,
            &(struct sorting){grouping, order});
}

void grouping_destroy(struct grouping *grouping)
{
    if (grouping)
        free(grouping->rows);
    free(grouping);
}
