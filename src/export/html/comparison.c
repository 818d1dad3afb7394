/* The page for a comparison: its flame graph and its table of functions, before and after. */
#include "export/comparison.h"

#include "analysis/call_tree.h"
#include "export/code_kind.h"
#include "export/html/document.h"
#include "export/html/series.h"

/* Each run is a block of its own, such as "before-0", since the page works out the spread of whatever it sums. */
static struct error *write_run(FILE *out, struct call_tree *tree, const struct profile *profile, enum side side,
                               size_t run)
{
    CLEANUP(free) struct estimate *weights = call_tree_add(tree, profile);
    size_t count = 0;
    for (uint32_t id = 1; id < tree->node_count; id++)
        count += weights[id].value || weights[id].variance;
    CLEANUP(series_deinit) struct series series = series_begin(count, 1, profile->total.variance > 0, false);
    series_begin_step(&series, count);
    for (uint32_t id = 1; id < tree->node_count; id++)
        if (weights[id].value || weights[id].variance)
            series_add(&series, id, 0, 0, weights[id]);
    CLEANUP(free) char *name = xformat("%s-%zu", side == BEFORE ? "before" : "after", run);
    return document_block(out, name, &series.data);
}

/* The page numbers the functions from 1, in the order in which the tree first has them. */
struct numbering {
    const struct call_tree *tree;
    uint32_t *number_of_name;
    VEC(uint32_t) first_nodes; /* by number */
};

static struct numbering number_functions(const struct call_tree *tree)
{
    struct numbering numbering = {tree, xcalloc(tree->matching->names.strings.count, sizeof(uint32_t))};
    VEC_PUSH(&numbering.first_nodes, 0);
    for (uint32_t id = 1; id < tree->node_count; id++) {
        uint32_t *number = &numbering.number_of_name[tree->nodes[id].name];
        if (!*number) {
            *number = (uint32_t)numbering.first_nodes.count;
            VEC_PUSH(&numbering.first_nodes, id);
        }
    }
    return numbering;
}

static void numbering_deinit(struct numbering *numbering)
{
    free(numbering->number_of_name);
    vec_deinit(&numbering->first_nodes);
}
DEFINE_DEINIT(numbering_deinit, struct numbering)

/* Lines do not match across builds, so each name is one function with one site. */
static struct error *write_stacks(FILE *out, const struct numbering *numbering)
{
    const struct call_tree *tree = numbering->tree;
    CLEANUP(buffer_deinit) struct buffer block = {0};
    buffer_put_varint(&block, tree->node_count);
    for (uint32_t id = 1; id < tree->node_count; id++) {
        buffer_put_varint(&block, id - tree->nodes[id].parent);
        buffer_put_varint(&block, numbering->number_of_name[tree->nodes[id].name]);
    }
    buffer_put_varint(&block, numbering->first_nodes.count);
    for (uint32_t number = 1; number < numbering->first_nodes.count; number++) {
        const uint32_t site[] = {number, 0, 0, false}; /* function, file, line, own */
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

static void write_names(struct json *json, const struct numbering *numbering)
{
    CLEANUP(interner_deinit) struct interner modules = {0}, files = {0};
    intern(&modules, "");
    intern(&files, "");
    json_begin_array(json, "functions");
    json_function(json, &(struct function){0}, CODE_MARKER);
    for (size_t number = 1; number < numbering->first_nodes.count; number++) {
        uint32_t node = numbering->first_nodes.items[number];
        const struct recording *recording = numbering->tree->nodes[node].recording;
        struct function function = recording->functions[numbering->tree->nodes[node].function];
        function.name = call_node_name(numbering->tree, node);
        function.module = intern(&modules, recording->modules[function.module].path);
        function.file = intern(&files, recording->files[function.file]);
        json_function(json, &function, CODE_SYSTEM);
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
                         const struct numbering *numbering)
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
    write_names(&json, numbering);
    document_end_report(&json);
}

struct error *comparison_write_html(const struct comparison *comparison, FILE *out)
{
    CLEANUP(call_tree_destroy) struct call_tree *tree = call_tree_create_shared(&comparison->matching);
    CLEANUP(free) char *title = xformat("%s → %s", comparison->sides[BEFORE].label, comparison->sides[AFTER].label);
    document_begin(out, title);
    /* The later side comes first, so that a function is described as it is now. */
    for (int side = AFTER; side >= BEFORE; side--)
        for (size_t run = 0; run < comparison->sides[side].run_count; run++)
            TRY(write_run(out, tree, comparison->sides[side].runs[run].profile, (enum side)side, run));
    CLEANUP(numbering_deinit) struct numbering numbering = number_functions(tree);
    write_report(out, comparison, title, &numbering);
    TRY(write_stacks(out, &numbering));
    document_end(out);
    return NULL;
}
