/* speedscope's own format: a sampled profile for each thread, in order of time. */
#include <inttypes.h>

#include "analysis/standing_text.h"
#include "analysis/time/ordered.h"
#include "base/json.h"
#include "base/vec.h"
#include "export/export.h"
#include "export/numbering.h"

struct speedscope {
    struct json json;
    const struct profile *profile;
    sample_vec samples;
    struct numbering functions;
    VEC(uint32_t) path;
};

/* Weights cannot be negative, so what shrank in a thread is a profile of its own. */
static int compare_profiles(const struct sample *a, const struct sample *b)
{
    return a->thread != b->thread ? COMPARE(a->thread, b->thread) : COMPARE(a->weight < 0, b->weight < 0);
}

/* Puts what shrank last in each thread. Only a metric without times has any. */
static int compare_untimed(const void *left, const void *right)
{
    const struct sample *a = left, *b = right;
    int order = compare_profiles(a, b);
    return order ? order : COMPARE(a->stack, b->stack);
}

/* Successive samples of one stack become one. */
static void join_repeats(sample_vec *samples)
{
    size_t kept = 0;
    VEC_FOREACH (sample, samples) {
        struct sample *last = kept ? &samples->items[kept - 1] : NULL;
        if (last && last->stack == sample->stack && compare_profiles(last, sample) == 0)
            last->weight = wrapping_add(last->weight, sample->weight);
        else
            samples->items[kept++] = *sample;
    }
    samples->count = kept;
}

static const char *unit_name(enum metric metric)
{
    static const char *const names[] = {
        [METRIC_UNIT_NANOSECONDS] = "nanoseconds",
        [METRIC_UNIT_BYTES] = "bytes",
        [METRIC_UNIT_COUNT] = "none",
    };
    return names[metric_info(metric)->unit];
}

static char *profile_name(const struct profile *profile, const struct sample *sample)
{
    const struct thread *thread = &profile->recording->threads[sample->thread];
    const struct process *process = &profile->recording->processes[thread->process];
    const char *direction = sample->weight < 0 ? ", shrank" : "";
    return xformat("%s (tid %" PRId64 ") in %s (pid %" PRId64 "): %s%s%s%s", thread->name, thread->tid, process->name,
                   process->pid, metric_info(profile->metric)->name, direction,
                   profile->is_estimated ? ", estimated" : "", standing_mark(&profile->standing).text);
}

static void write_stack(struct speedscope *file, uint32_t stack)
{
    const struct recording *recording = file->profile->recording;
    for (; stack; stack = recording->stacks[stack].parent)
        VEC_PUSH(&file->path, number_of(&file->functions, stack_frame(recording, stack)->function));
    json_begin_array(&file->json, NULL);
    while (file->path.count)
        json_uint(&file->json, NULL, VEC_POP(&file->path) - 1);
    json_end_array(&file->json);
}

/* Gives the sum of the weights. */
static uint64_t write_profile(struct speedscope *file, const char *name, const struct sample *samples, size_t count)
{
    struct json *json = &file->json;
    json_begin_object(json, NULL);
    json_string(json, "type", "sampled");
    json_string(json, "name", name);
    json_string(json, "unit", unit_name(file->profile->metric));
    json_begin_array(json, "samples");
    for (size_t i = 0; i < count; i++)
        write_stack(file, samples[i].stack);
    json_end_array(json);

    uint64_t total = 0;
    json_begin_array(json, "weights");
    for (size_t i = 0; i < count; i++) {
        json_uint(json, NULL, magnitude(samples[i].weight));
        total += magnitude(samples[i].weight);
    }
    json_end_array(json);
    json_uint(json, "startValue", 0);
    json_uint(json, "endValue", total);
    json_end_object(json);
    return total;
}

static void write_profiles(struct speedscope *file)
{
    const struct profile *profile = file->profile;
    const struct sample *samples = file->samples.items;
    uint64_t heaviest_total = 0, heaviest = 0, index = 0;
    json_begin_array(&file->json, "profiles");
    for (size_t first = 0, end = 0; first < file->samples.count; first = end, index++) {
        while (end < file->samples.count && compare_profiles(&samples[first], &samples[end]) == 0)
            end++;
        CLEANUP(free) char *name = profile_name(profile, &samples[first]);
        uint64_t total = write_profile(file, name, &samples[first], end - first);
        if (total > heaviest_total) {
            heaviest_total = total;
            heaviest = index;
        }
    }
    if (!file->samples.count) {
        CLEANUP(free) char *doubt = standing_explain(&profile->standing);
        write_profile(file, doubt ? doubt : metric_info(profile->metric)->name, NULL, 0);
    }
    json_end_array(&file->json);
    json_uint(&file->json, "activeProfileIndex", heaviest);
}

static void write_frames(struct speedscope *file)
{
    const struct recording *recording = file->profile->recording;
    struct json *json = &file->json;
    json_begin_object(json, "shared");
    json_begin_array(json, "frames");
    for (uint32_t number = 1; number < file->functions.count; number++) {
        const struct function *function = &recording->functions[file->functions.ids[number]];
        json_begin_object(json, NULL);
        json_string(json, "name", function->name);
        if (function->file)
            json_string(json, "file", recording->files[function->file]);
        if (function->line)
            json_uint(json, "line", function->line);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

struct error *export_speedscope(const struct export_request *request, FILE *out)
{
    CLEANUP(profile_destroy) struct profile *profile = NULL;
    TRY(export_read_profile(request, &profile));
    CLEANUP(vec_deinit) sample_vec samples = {0};
    TRY(profile_in_time_order(profile, request->selection, &samples));
    if (metric_info(profile->metric)->is_signed || metric_info(profile->metric)->is_level)
        VEC_SORT(&samples, compare_untimed);
    join_repeats(&samples);

    struct speedscope file = {
        .json = {.out = out},
        .profile = profile,
        .samples = samples,
        .functions = numbering_for(request->recording->function_count),
    };
    json_begin_object(&file.json, NULL);
    json_string(&file.json, "$schema", "https://www.speedscope.app/file-format-schema.json");
    json_string(&file.json, "exporter", "sonde");
    json_string(&file.json, "name", recording_command(request->recording));
    write_profiles(&file);
    write_frames(&file);
    json_end_object(&file.json);
    numbering_deinit(&file.functions);
    vec_deinit(&file.path);
    return NULL;
}
