#include "record/retained/paths.h"

#include "base/buffer.h"
#include "base/text.h"
#include "record/retained/owners.h"
#include "store/retained_names.h"

/* Beyond these limits a block stays at the step of its dominator, and so counts for that all the same. */
enum {
    DEEPEST_STEP = 48,
    MOST_STEPS = 200000,
};

/* What a step is named by. */
enum label_kind {
    BY_NAME,   /* of a root or a class */
    BY_SITE,   /* a location */
    BY_FIELDS, /* a set of owners */
    BY_ROOTS,  /* likewise */
};

struct label {
    enum label_kind kind;
    uint32_t value;
    uint32_t type; /* that has the fields */
};

struct step {
    uint32_t parent, label, depth;
    uint32_t stack;
    uint32_t site; /* the location with which `stack` ends, if that is a site */
};

struct paths {
    struct graph *graph;
    struct recorder *recorder;
    struct ownership ownership;
    VEC(struct step) steps; /* the first is the top's */
    struct interner labels;
    struct map step_of_label, sum_of_kind;
    retained_sum_vec *sums;
};

/* ---- Steps ---- */

static uint32_t push_name(struct paths *paths, uint32_t stack, const char *name)
{
    return store_stack(recorder_store(paths->recorder), stack, recorder_marker(paths->recorder, name));
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static uint32_t push_shared(struct paths *paths, uint32_t stack, const struct owner_set *set)
{
    const char *names[MOST_OWNERS];
    for (uint32_t i = 0; i < set->count; i++)
        names[i] = set->names[i] ? interner_text(&paths->graph->names, set->names[i]) : "other pointers";
    qsort(names, set->count, sizeof *names, by_text);
    CLEANUP(buffer_deinit) struct buffer text = {0};
    buffer_puts(&text, "[by ");
    for (uint32_t i = 0; i < set->count; i++) {
        int brackets = names[i][0] == '[' && text_ends_with(names[i], "]");
        buffer_printf(&text, "%s%.*s", i ? ", " : "", (int)strlen(names[i]) - 2 * brackets, names[i] + brackets);
    }
    buffer_puts(&text, set->has_more ? " and more]" : "]");
    return push_name(paths, push_name(paths, stack, RETAINED_SHARED), text.data);
}

/* A field inside a field has a frame for each. */
static uint32_t push_field(struct paths *paths, uint32_t stack, const char *path)
{
    if (*path == '[')
        return push_name(paths, stack, path);
    CLEANUP(free) char *copy = xstrdup(path);
    char *position = NULL;
    for (const char *name = strtok_r(copy, ".", &position); name; name = strtok_r(NULL, ".", &position))
        stack = push_name(paths, stack, name);
    return stack;
}

static uint32_t push_label(struct paths *paths, uint32_t stack, struct label label)
{
    if (label.kind == BY_SITE)
        return store_stack(recorder_store(paths->recorder), stack, label.value);
    if (label.kind == BY_NAME)
        return push_name(paths, stack, interner_text(&paths->graph->names, label.value));
    const struct owner_set *set = &paths->ownership.sets.items[label.value];
    /* A set of roots can have a single name, since the static variables of different files may be called the same. */
    if (set->count > 1 || label.kind == BY_ROOTS)
        return push_shared(paths, stack, set);
    return push_field(paths, stack, interner_text(&paths->graph->names, set->names[0]));
}

/* Gives the step that follows `parent`. If the path already has a step with this label, that is the one, which folds
 * the nodes of a list or a tree, and structures that hold each other in turn. */
static uint32_t take_step(struct paths *paths, uint32_t parent, struct label label)
{
    uint32_t id = intern_bytes(&paths->labels, &label, sizeof label);
    bool is_new;
    uint64_t *step = map_slot(&paths->step_of_label, map_pair(parent, id), &is_new);
    if (!is_new)
        return (uint32_t)*step;
    for (uint32_t earlier = parent; earlier; earlier = paths->steps.items[earlier].parent)
        if (paths->steps.items[earlier].label == id)
            return (uint32_t)(*step = earlier);
    struct step from = paths->steps.items[parent];
    if (parent && (from.depth == DEEPEST_STEP || paths->steps.count >= MOST_STEPS))
        return (uint32_t)(*step = parent);
    *step = paths->steps.count;
    VEC_PUSH(&paths->steps, (struct step){parent, id, from.depth + 1, push_label(paths, from.stack, label),
                                          label.kind == BY_SITE ? label.value : 0});
    return (uint32_t)*step;
}

/* All that decides the step of a block. */
struct choice {
    uint32_t step, holder_type; /* of its dominator */
    uint32_t owners, type, kind;
};

static uint32_t choose_step(struct paths *paths, struct choice choice)
{
    const struct owner_set *owners = &paths->ownership.sets.items[choice.owners];
    const struct block_kind *kind = &paths->graph->kinds.items[choice.kind];
    if (choice.type && choice.type == choice.holder_type)
        return choice.step;
    uint32_t step = choice.step;
    bool is_named = !step || owners->count > 1 || owners->names[0];
    if (is_named)
        step = take_step(paths, step, (struct label){step ? BY_FIELDS : BY_ROOTS, choice.owners, choice.holder_type});
    if (choice.type)
        return step;
    if (kind->class_name)
        return take_step(paths, step, (struct label){BY_NAME, kind->class_name});
    return take_step(paths, step, (struct label){BY_SITE, kind->site});
}

/* ---- Sums ---- */

static struct retained_sum *sum_for(struct paths *paths, uint32_t step_id, uint32_t kind_id)
{
    bool is_new;
    uint64_t *index = map_slot(&paths->sum_of_kind, map_pair(step_id, kind_id), &is_new);
    if (is_new) {
        const struct step *step = &paths->steps.items[step_id];
        const struct block_kind *kind = &paths->graph->kinds.items[kind_id];
        struct store_key key = kind->key;
        key.stack = step->site == kind->site ? step->stack
                                             : store_stack(recorder_store(paths->recorder), step->stack, kind->site);
        *index = paths->sums->count;
        VEC_PUSH(paths->sums, (struct retained_sum){key});
    }
    return &paths->sums->items[*index];
}

static void count_block(struct paths *paths, uint32_t step, struct graph_block block)
{
    struct retained_sum *sum = sum_for(paths, step, block.kind);
    sum->bytes = (int64_t)((uint64_t)sum->bytes + block.size);
    sum->blocks++;
}

static void sum_reached(struct paths *paths)
{
    const struct graph *graph = paths->graph;
    const struct ownership *ownership = &paths->ownership;
    CLEANUP(free) uint32_t *steps = node_array(graph_top(graph));
    struct choice latest = {.step = NO_NODE};
    uint32_t latest_step = 0;
    for (uint32_t i = 1; i < ownership->dominators.reached; i++) {
        uint32_t node = ownership->dominators.order[i], holder = ownership->dominators.parent[node];
        if (i + LOOKAHEAD < ownership->dominators.reached) {
            uint32_t later = ownership->dominators.order[i + LOOKAHEAD];
            __builtin_prefetch(&ownership->dominators.parent[later]);
            __builtin_prefetch(&ownership->owners[later]);
            __builtin_prefetch(&ownership->layouts[later]);
            __builtin_prefetch(&graph->blocks.items[later]);
            __builtin_prefetch(&steps[later]);
        }
        if (graph_root(graph, node)) {
            if (graph->first.items[node] < graph->first.items[node + 1])
                steps[node] = take_step(paths, 0, (struct label){BY_NAME, graph_root(graph, node)->name});
            continue;
        }
        struct choice choice = {steps[holder], ownership_type(ownership, holder), ownership->owners[node],
                                ownership_type(ownership, node), graph->blocks.items[node].kind};
        if (memcmp(&choice, &latest, sizeof choice) != 0)
            latest_step = choose_step(paths, latest = choice);
        count_block(paths, steps[node] = latest_step, graph->blocks.items[node]);
    }
}

static void sum_unreached(struct paths *paths)
{
    struct graph *graph = paths->graph;
    uint32_t step = 0;
    for (uint32_t node = 0; node < graph->blocks.count; node++) {
        if (paths->ownership.dominators.parent[node] != NO_NODE)
            continue;
        step = step ?: take_step(paths, 0, (struct label){BY_NAME, intern(&graph->names, RETAINED_UNREACHABLE)});
        count_block(paths, step, graph->blocks.items[node]);
    }
}

void paths_sum(struct graph *graph, retained_sum_vec *sums)
{
    struct paths paths = {graph, image_recorder(graph->image), .sums = sums};
    ownership_init(&paths.ownership, graph);
    VEC_PUSH(&paths.steps, (struct step){0});
    sum_reached(&paths);
    sum_unreached(&paths);
    ownership_deinit(&paths.ownership);
    vec_deinit(&paths.steps);
    interner_deinit(&paths.labels);
    map_deinit(&paths.step_of_label);
    map_deinit(&paths.sum_of_kind);
}
