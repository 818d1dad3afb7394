/* The page for a comparison: its flame graph and its table of functions, before and after. */
#include "export/comparison.h"

#include "base/map.h"
#include "export/html/document.h"
#include "export/html/frames.h"
#include "export/html/series.h"

/* The stacks of all runs. Lines do not match across builds, so each name is one function with one site. */
struct shared_stacks {
    const struct comparison *comparison;
    struct map nodes;         /* by parent and by function with flags; they are numbered from 1 */
    struct buffer packed;     /* the nodes, as web/model/stacks.js reads them */
    uint32_t node_count;      /* without the root */
    uint32_t *number_of_name; /* the page numbers the functions from 1, in the order in which they are met */
    VEC(struct shared_function {
        const struct recording *recording;
        uint32_t id;
        enum code_kind kind;
    })
    functions;
};

static void shared_stacks_deinit(struct shared_stacks *stacks)
{
    map_deinit(&stacks->nodes);
    buffer_deinit(&stacks->packed);
    free(stacks->number_of_name);
    vec_deinit(&stacks->functions);
}
DEFINE_DEINIT(shared_stacks_deinit, struct shared_stacks)

static uint32_t find_node(struct shared_stacks *stacks, const struct frame_facts *facts, uint32_t parent,
                          uint32_t stack)
{
    uint32_t id = stack_frame(facts->recording, stack)->function;
    uint32_t *number = &stacks->number_of_name[matching_names(&stacks->comparison->matching, facts->recording)[id]];
    if (!*number) {
        VEC_PUSH(&stacks->functions, ((struct shared_function){facts->recording, id, facts->kinds.of_function[id]}));
        *number = (uint32_t)stacks->functions.count;
    }
    uint32_t frame = frame_with_flags(facts, stack, *number);
    uint64_t *node = map_slot(&stacks->nodes, map_pair(parent, frame), NULL);
    if (!*node) {
        *node = ++stacks->node_count;
        buffer_put_varint(&stacks->packed, *node - parent);
        buffer_put_varint(&stacks->packed, frame);
    }
    return (uint32_t)*node;
}

/* Adds a profile's stacks. For each node that exists so far it gives the weight that ends there, from malloc. */
static struct estimate *add_profile(struct shared_stacks *stacks, const struct frame_facts *facts,
                                    const struct profile *profile)
{
    const struct recording *recording = profile->recording;
    CLEANUP(free) struct estimate *weights = profile_by_stack(profile);
    CLEANUP(free) uint32_t *node_of = xcalloc(recording->stack_count, sizeof *node_of);
    CLEANUP(free) bool *is_used = xcalloc(recording->stack_count, sizeof *is_used);
    for (uint32_t id = recording->stack_count - 1; id; id--) {
        is_used[id] |= weights[id].value != 0;
        is_used[recording->stacks[id].parent] |= is_used[id];
    }
    for (uint32_t id = 1; id < recording->stack_count; id++)
        if (is_used[id])
            node_of[id] = find_node(stacks, facts, node_of[recording->stacks[id].parent], id);
    struct estimate *by_node = xcalloc((size_t)stacks->node_count + 1, sizeof *by_node);
    for (uint32_t id = 1; id < recording->stack_count; id++)
        if (is_used[id])
            estimate_add(&by_node[node_of[id]], weights[id]);
    return by_node;
}

/* Each run is a block of its own, such as "before-0", since the page works out the spread of whatever it sums. */
static struct error *write_run(FILE *out, struct shared_stacks *stacks, enum side side, size_t run)
{
    const struct profile *profile = stacks->comparison->sides[side].runs[run].profile;
    CLEANUP(frame_facts_deinit) struct frame_facts facts = {0};
    TRY(frame_facts_init(&facts, profile->recording, stacks->comparison->selection));
    CLEANUP(free) struct estimate *weights = add_profile(stacks, &facts, profile);
    size_t count = 0;
    for (uint32_t id = 1; id <= stacks->node_count; id++)
        count += weights[id].value || weights[id].variance;
    CLEANUP(series_deinit) struct series series = series_begin(count, 1, profile->total.variance > 0, false);
    series_begin_step(&series, count);
    for (uint32_t id = 1; id <= stacks->node_count; id++)
        if (weights[id].value || weights[id].variance)
            series_add(&series, id, 0, 0, weights[id]);
    CLEANUP(free) char *name = xformat("%s-%zu", side == BEFORE ? "before" : "after", run);
    return document_block(out, name, &series.data);
}

static struct error *write_stacks(FILE *out, struct shared_stacks *stacks)
{
    CLEANUP(buffer_deinit) struct buffer block = {0};
    buffer_put_varint(&block, stacks->node_count + 1);
    buffer_append(&block, buffer_text(&stacks->packed), stacks->packed.length);
    buffer_put_varint(&block, stacks->functions.count + 1);
    for (uint32_t index = 0; index < stacks->functions.count; index++) {
        bool is_own = stacks->functions.items[index].kind == CODE_OWN;
        const uint32_t site[] = {index + 1, 0, 0, is_own}; /* function, file, line, own */
        for (size_t i = 0; i < COUNT_OF(site); i++)
            buffer_put_varint(&block, site[i]);
    }
    return document_block(out, "stacks", &block);
}

static void write_strings(struct json *json, const char *key, const struct interner *strings)
{
    json_begin_array(json, key);
    VEC_FOREACH (string, &strings->strings)
        json_string(json, NULL, string->text);
    json_end_array(json);
}

static void write_names(struct json *json, const struct shared_stacks *stacks)
{
    const struct matching *matching = &stacks->comparison->matching;
    CLEANUP(interner_deinit) struct interner modules = {0}, files = {0};
    intern(&modules, "");
    intern(&files, "");
    json_begin_array(json, "functions");
    json_function(json, &(struct function){0}, CODE_MARKER);
    VEC_FOREACH (shared, &stacks->functions) {
        const struct recording *recording = shared->recording;
        struct function function = recording->functions[shared->id];
        function.name = interner_text(&matching->names, matching_names(matching, recording)[shared->id]);
        function.module = intern(&modules, recording->modules[function.module].path);
        function.file = intern(&files, recording->files[function.file]);
        json_function(json, &function, shared->kind);
    }
    json_end_array(json);
    write_strings(json, "modules", &modules);
    write_strings(json, "files", &files);
}

static void write_metric(struct json *json, const struct comparison *comparison)
{
    const struct metric_info *info = metric_info(comparison->metric);
    CLEANUP(free) char *title = comparison->per ? xformat("%s %s", info->title, comparison->per) : xstrdup(info->title);
    json_string(json, "metric", info->name);
    json_begin_array(json, "metrics");
    json_begin_object(json, NULL);
    json_metric_members(json, comparison->metric, title, false);
    json_end_object(json);
    json_end_array(json);
}

static void write_notes(struct json *json, const struct comparison *comparison)
{
    CLEANUP(interner_deinit) struct interner notes = {0};
    VEC_FOREACH (remark, &comparison->remarks)
        intern(&notes, *remark);
    if (comparison->is_estimated)
        intern(&notes, "The figures are estimated from samples.");
    for (const struct comparison_side *side = comparison->sides; side < comparison->sides + SIDE_COUNT; side++)
        for (const struct compared_run *run = side->runs; run < side->runs + side->run_count; run++)
            for (size_t i = 0; i < run->profile->note_count; i++)
                intern(&notes, run->profile->notes[i]);
    write_strings(json, "notes", &notes);
}

static void describe_side(struct json *json, const struct comparison *comparison, enum side side)
{
    const struct comparison_side *runs = &comparison->sides[side];
    json_begin_object(json, side == BEFORE ? "before" : "after");
    json_string(json, "label", runs->label);
    json_standing(json, "standing", comparison_standing(comparison, side));
    json_begin_array(json, "divisors");
    for (size_t run = 0; run < runs->run_count; run++)
        json_double(json, NULL, runs->runs[run].divisor);
    json_end_array(json);
    json_end_object(json);
}

static void write_report(FILE *out, const struct comparison *comparison, const char *title,
                         const struct shared_stacks *stacks)
{
    struct json json = {.out = out};
    document_begin_report(&json);
    json_string(&json, "command", title);
    json_begin_array(&json, "subtitle");
    json_string(&json, NULL, recording_command(comparison->sides[AFTER].runs->profile->recording));
    json_end_array(&json);
    json_begin_object(&json, "comparison");
    describe_side(&json, comparison, BEFORE);
    describe_side(&json, comparison, AFTER);
    json_double(&json, "spreadFactor", comparison->spread_factor);
    json_double(&json, "bound", comparison->bound);
    json_end_object(&json);
    json_begin_array(&json, "filters");
    json_selection_options(&json, comparison->selection);
    json_end_array(&json);
    json_begin_array(&json, "times");
    json_int(&json, NULL, 0);
    json_end_array(&json);
    json_uint(&json, "foreignStack", 0);
    write_metric(&json, comparison);
    write_notes(&json, comparison);
    write_names(&json, stacks);
    document_end_report(&json);
}

struct error *comparison_write_html(const struct comparison *comparison, FILE *out)
{
    CLEANUP(shared_stacks_deinit) struct shared_stacks stacks = {.comparison = comparison};
    stacks.number_of_name = xcalloc(comparison->matching.names.strings.count, sizeof(uint32_t));
    CLEANUP(free) char *title = xformat("%s → %s", comparison->sides[BEFORE].label, comparison->sides[AFTER].label);
    document_begin(out, title);
    /* The later side comes first, so that a function is described as it is now. */
    for (int side = AFTER; side >= BEFORE; side--)
        for (size_t run = 0; run < comparison->sides[side].run_count; run++)
            TRY(write_run(out, &stacks, (enum side)side, run));
    write_report(out, comparison, title, &stacks);
    TRY(write_stacks(out, &stacks));
    document_end(out);
    return NULL;
}
