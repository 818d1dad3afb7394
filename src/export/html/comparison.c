/* The page for two profiles: their flame graph and their table of functions, before and after. */
#include "export/comparison.h"

#include "export/code_kind.h"
#include "export/flame.h"
#include "export/html/document.h"
#include "export/html/series.h"

static struct error *write_side(FILE *out, const struct flame *flame, enum side side)
{
    size_t count = 0;
    VEC_FOREACH (node, &flame->nodes)
        count += node->self[side] != 0;
    CLEANUP(series_deinit) struct series series = series_begin(count, 1, false);
    series_begin_step(&series, count);
    for (uint32_t id = 1; id < flame->nodes.count; id++)
        if (flame->nodes.items[id].self[side])
            series_add(&series, id, 0, (struct estimate){.value = flame->nodes.items[id].self[side]});
    return document_block(out, side == BEFORE ? "before" : "after", &series.data);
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
    const struct profile *profiles[SIDE_COUNT] = {comparison->before.profile, comparison->after.profile};
    const struct metric_info *info = metric_info(profiles[AFTER]->metric);
    CLEANUP(free) char *title = comparison->per ? xformat("%s %s", info->title, comparison->per) : xstrdup(info->title);
    json_string(json, "metric", info->name);
    json_begin_array(json, "metrics");
    json_begin_object(json, NULL);
    json_metric_members(json, profiles[AFTER]->metric, title, false);
    json_end_object(json);
    json_end_array(json);

    json_begin_array(json, "notes");
    if (profiles[BEFORE]->is_estimated || profiles[AFTER]->is_estimated)
        json_string(json, NULL, "Estimated from samples: a small difference may be noise.");
    for (int side = 0; side < SIDE_COUNT; side++)
        for (size_t i = 0; i < profiles[side]->note_count; i++)
            json_string(json, NULL, profiles[side]->notes[i]);
    json_end_array(json);
}

static void describe_side(struct json *json, const char *key, const struct comparison_side *side)
{
    json_begin_object(json, key);
    json_string(json, "label", side->label);
    json_double(json, "scale", side->scale);
    json_end_object(json);
}

static void write_report(FILE *out, const struct comparison *comparison, const char *title, const struct flame *flame)
{
    struct json json = {.out = out};
    document_begin_report(&json);
    json_string(&json, "command", title);
    json_begin_array(&json, "subtitle");
    json_string(&json, NULL, recording_command(comparison->after.profile->recording));
    json_end_array(&json);
    json_begin_object(&json, "comparison");
    describe_side(&json, "before", &comparison->before);
    describe_side(&json, "after", &comparison->after);
    json_end_object(&json);
    json_begin_array(&json, "times");
    json_int(&json, NULL, 0);
    json_end_array(&json);
    json_uint(&json, "foreignStack", 0);
    write_metric(&json, comparison);
    write_names(&json, flame);
    document_end_report(&json);
}

struct error *comparison_write_html(const struct comparison *comparison, FILE *out)
{
    CLEANUP(flame_deinit) struct flame flame = {0};
    flame_init(&flame);
    flame_match(&flame, comparison->before.profile->recording, comparison->after.profile->recording);
    flame_add(&flame, comparison->after.profile, AFTER);
    flame_add(&flame, comparison->before.profile, BEFORE);

    CLEANUP(free) char *title = xformat("%s → %s", comparison->before.label, comparison->after.label);
    document_begin(out, title);
    write_report(out, comparison, title, &flame);
    TRY(write_stacks(out, &flame));
    TRY(write_side(out, &flame, BEFORE));
    TRY(write_side(out, &flame, AFTER));
    document_end(out);
    return NULL;
}
