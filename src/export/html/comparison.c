/* The page for a comparison: its flame graph and its table of functions, before and after. */
#include "export/comparison.h"

#include "export/code_kind.h"
#include "export/flame.h"
#include "export/html/document.h"
#include "export/html/series.h"

/* Each run is a block of its own, such as "before-0", since the page works out the spread of whatever it sums. */
static struct error *write_run(FILE *out, struct flame *flame, const struct profile *profile, enum side side,
                               size_t run)
{
    CLEANUP(free) struct estimate *weights = flame_add(flame, profile);
    size_t count = 0;
    for (uint32_t id = 1; id < flame->nodes.count; id++)
        count += weights[id].value || weights[id].variance;
    CLEANUP(series_deinit) struct series series = series_begin(count, 1, profile->total.variance > 0);
    series_begin_step(&series, count);
    for (uint32_t id = 1; id < flame->nodes.count; id++)
        if (weights[id].value || weights[id].variance)
            series_add(&series, id, 0, weights[id]);
    CLEANUP(free) char *name = xformat("%s-%zu", side == BEFORE ? "before" : "after", run);
    return document_block(out, name, &series.data);
}

/* Lines do not match across builds, so each name is one function with one site. */
static struct error *write_stacks(FILE *out, const struct flame *flame)
{
    CLEANUP(buffer_deinit) struct buffer block = {0};
    buffer_put_varint(&block, flame->nodes.count);
    for (uint32_t id = 1; id < flame->nodes.count; id++) {
        buffer_put_varint(&block, id - flame->nodes.items[id].parent);
        buffer_put_varint(&block, flame->nodes.items[id].name);
    }
    buffer_put_varint(&block, flame->functions.count);
    for (uint32_t name = 1; name < flame->functions.count; name++) {
        const uint32_t site[] = {name, 0, 0, false}; /* function, file, line, own */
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

static void write_names(struct json *json, const struct flame *flame)
{
    CLEANUP(interner_deinit) struct interner modules = {0}, files = {0};
    intern(&modules, "");
    intern(&files, "");
    json_begin_array(json, "functions");
    json_function(json, &(struct function){0}, CODE_MARKER);
    for (size_t name = 1; name < flame->functions.count; name++) {
        const struct recording *recording = flame->functions.items[name].recording;
        struct function function = recording->functions[flame->functions.items[name].id];
        function.name = interner_text(&flame->names, (uint32_t)name);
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

static void write_report(FILE *out, const struct comparison *comparison, const char *title, const struct flame *flame)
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
    write_names(&json, flame);
    document_end_report(&json);
}

struct error *comparison_write_html(const struct comparison *comparison, FILE *out)
{
    CLEANUP(flame_deinit) struct flame flame = {0};
    flame_init(&flame, &comparison->matching);
    CLEANUP(free) char *title = xformat("%s → %s", comparison->sides[BEFORE].label, comparison->sides[AFTER].label);
    document_begin(out, title);
    /* The later side comes first, so that a function is described as it is now. */
    for (int side = AFTER; side >= BEFORE; side--)
        for (size_t run = 0; run < comparison->sides[side].run_count; run++)
            TRY(write_run(out, &flame, comparison->sides[side].runs[run].profile, (enum side)side, run));
    write_report(out, comparison, title, &flame);
    TRY(write_stacks(out, &flame));
    document_end(out);
    return NULL;
}
