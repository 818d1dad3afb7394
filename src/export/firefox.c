/* The Firefox Profiler's processed format: threads with their samples, phases as markers, and memory as counters.
 *
 * It is written as version 55, in which each thread has tables of its own. Later profilers upgrade that as they load
 * it. A table is an object of columns and a length, rows are numbered from 0, and times are milliseconds. */
#include <inttypes.h>

#include "analysis/memory/ledger.h"
#include "analysis/standing_text.h"
#include "analysis/time/clock.h"
#include "analysis/time/ordered.h"
#include "analysis/time/trail.h"
#include "analysis/trace/phases.h"
#include "analysis/wall/waits.h"
#include "base/clock.h"
#include "base/json.h"
#include "export/code_kind.h"
#include "export/export.h"
#include "export/numbering.h"

enum {
    PROCESSED_VERSION = 55,
    GECKO_VERSION = 31,
    INTERVAL_MARKER = 1,
    LIBRARY_RESOURCE = 1,
};

static const struct {
    const char *name, *colour;
} categories[CODE_KIND_COUNT] = {
    [CODE_OWN] = {"Own code", "orange"},     [CODE_LIBRARY] = {"Libraries", "blue"},
    [CODE_SYSTEM] = {"System", "lightblue"}, [CODE_WAIT] = {"Waiting", "purple"},
    [CODE_MARKER] = {"Other", "grey"},
};

typedef VEC(struct memory_level) level_vec;

struct firefox {
    struct json json;
    const struct recording *recording;
    struct profile *profile;
    struct filter *filter;
    struct code_kinds kinds;
    sample_vec samples;
    struct repetitions repetitions; /* by thread */
    level_vec levels;               /* by process */
    uint32_t *main_threads;         /* by process: 1 + the index of its first thread in the file */

    /* These belong to the thread that is being written. */
    struct numbering stacks, frames, functions, modules;
    VEC(uint32_t) unnumbered;
    VEC(const char *) strings;
};

static void firefox_deinit(struct firefox *file)
{
    json_deinit(&file->json);
    profile_destroy(file->profile);
    filter_destroy(file->filter);
    code_kinds_deinit(&file->kinds);
    vec_deinit(&file->samples);
    repetitions_deinit(&file->repetitions);
    vec_deinit(&file->levels);
    free(file->main_threads);
    numbering_deinit(&file->stacks);
    numbering_deinit(&file->frames);
    numbering_deinit(&file->functions);
    numbering_deinit(&file->modules);
    vec_deinit(&file->unnumbered);
    vec_deinit(&file->strings);
}
DEFINE_DEINIT(firefox_deinit, struct firefox)

/* ---- Values and columns ---- */

/* Writes a column with one value for each `i` from `first` up to `end`. */
#define COLUMN(json, key, first, end, write)     \
    do {                                         \
        json_begin_array(json, key);             \
        for (size_t i = (first); i < (end); i++) \
            write;                               \
        json_end_array(json);                    \
    } while (0)

static void put_time(struct json *json, const char *key, int64_t time)
{
    if (time == UNKNOWN)
        json_null(json, key);
    else
        json_double(json, key, (double)time / NS_PER_MS);
}

/* Writes `number - offset`, or null for the number 0. */
static void put_optional(struct json *json, uint64_t number, uint64_t offset)
{
    if (number)
        json_uint(json, NULL, number - offset);
    else
        json_null(json, NULL);
}

static void put_id(struct json *json, const char *key, int64_t id)
{
    CLEANUP(free) char *text = xformat("%" PRId64, id);
    json_string(json, key, text);
}

/* Gives 1 + the index of the text among the thread's strings, or 0 if it is empty. */
static size_t add_string(struct firefox *file, const char *text)
{
    VEC_PUSH(&file->strings, text);
    return *text ? file->strings.count : 0;
}

static void put_string(struct firefox *file, const char *text)
{
    add_string(file, text);
    json_uint(&file->json, NULL, file->strings.count - 1);
}

static void begin_table(struct json *json, const char *key, size_t length)
{
    json_begin_object(json, key);
    json_uint(json, "length", length);
}

/* ---- A thread ---- */

/* The row of a stack. Those of its callers come before it. */
static uint32_t stack_row(struct firefox *file, uint32_t stack)
{
    for (uint32_t at = stack; at && !file->stacks.numbers[at]; at = file->recording->stacks[at].parent)
        VEC_PUSH(&file->unnumbered, at);
    while (file->unnumbered.count)
        number_of(&file->stacks, VEC_POP(&file->unnumbered));
    return file->stacks.numbers[stack] - 1;
}

static void write_samples(struct firefox *file, const struct sample *samples, size_t count)
{
    static const char *const weight_types[] = {
        [METRIC_UNIT_NANOSECONDS] = "tracing-ms", [METRIC_UNIT_BYTES] = "bytes", [METRIC_UNIT_COUNT] = "samples"};
    struct json *json = &file->json;
    enum metric metric = file->profile->metric;
    enum metric_unit unit = metric_info(metric)->unit;
    /* The profiler ignores the CPU time of a thread's first sample, so an empty one comes before it. */
    CLEANUP(vec_deinit) sample_vec padded = {0};
    if (metric == METRIC_CPU && count) {
        VEC_PUSH(&padded, (struct sample){.time = MAX(samples->time - samples->weight, 0)});
        samples_append(samples, count++, &padded);
        samples = padded.items;
    }
    begin_table(json, "samples", count);
    json_string(json, "weightType", weight_types[unit]);
    COLUMN(json, "stack", 0, count,
           put_optional(json, samples[i].weight ? stack_row(file, samples[i].stack) + 1 : 0, 1));
    /* A wall sample is a stretch, which the profiler draws from its time on. */
    bool is_wall = metric_info(metric)->source == SOURCE_WALL;
    int64_t time = 0;
    json_begin_array(json, "time");
    for (size_t i = 0; i < count; i++) {
        time = MAX(time, samples[i].time - (is_wall && samples[i].count ? samples[i].weight : 0));
        put_time(json, NULL, time);
    }
    json_end_array(json);
    if (unit == METRIC_UNIT_NANOSECONDS)
        COLUMN(json, "weight", 0, count, put_time(json, NULL, samples[i].weight));
    else
        COLUMN(json, "weight", 0, count, json_int(json, NULL, samples[i].weight));
    if (metric == METRIC_CPU)
        COLUMN(json, "threadCPUDelta", 0, count, json_int(json, NULL, samples[i].weight / NS_PER_US));
    json_end_object(json);
}

static void write_stacks(struct firefox *file)
{
    struct json *json = &file->json;
    const struct stack *stacks = file->recording->stacks;
    const uint32_t *ids = file->stacks.ids;
    size_t end = file->stacks.count;
    begin_table(json, "stackTable", end - 1);
    COLUMN(json, "frame", 1, end, json_uint(json, NULL, number_of(&file->frames, stacks[ids[i]].frame) - 1));
    COLUMN(json, "prefix", 1, end, put_optional(json, file->stacks.numbers[stacks[ids[i]].parent], 1));
    json_end_object(json);
}

static uint32_t inline_depth(const struct recording *recording, uint32_t frame)
{
    uint32_t depth = 0;
    while (frame + depth + 1 < recording->frame_count && recording->frames[frame + depth].is_inlined)
        depth++;
    return depth;
}

static void write_frames(struct firefox *file)
{
    struct json *json = &file->json;
    const struct frame *frames = file->recording->frames;
    const uint32_t *ids = file->frames.ids;
    size_t end = file->frames.count;
    begin_table(json, "frameTable", end - 1);
    COLUMN(json, "func", 1, end, json_uint(json, NULL, number_of(&file->functions, frames[ids[i]].function) - 1));
    COLUMN(json, "category", 1, end, json_uint(json, NULL, file->kinds.of_function[frames[ids[i]].function]));
    COLUMN(json, "line", 1, end, put_optional(json, frames[ids[i]].line, 0));
    COLUMN(json, "inlineDepth", 1, end, json_uint(json, NULL, inline_depth(file->recording, ids[i])));
    COLUMN(json, "address", 1, end, json_int(json, NULL, -1));
    COLUMN(json, "subcategory", 1, end, json_uint(json, NULL, 0));
    COLUMN(json, "innerWindowID", 1, end, json_uint(json, NULL, 0));
    COLUMN(json, "nativeSymbol", 1, end, json_null(json, NULL));
    COLUMN(json, "column", 1, end, json_null(json, NULL));
    json_end_object(json);
}

static void write_functions(struct firefox *file)
{
    struct json *json = &file->json;
    const struct recording *recording = file->recording;
    const struct function *functions = recording->functions;
    const uint32_t *ids = file->functions.ids;
    size_t end = file->functions.count;
    begin_table(json, "funcTable", end - 1);
    COLUMN(json, "name", 1, end, put_string(file, functions[ids[i]].name));
    COLUMN(json, "resource", 1, end,
           json_int(json, NULL, (int64_t)number_of(&file->modules, functions[ids[i]].module) - 1));
    COLUMN(json, "fileName", 1, end, put_optional(json, add_string(file, recording->files[functions[ids[i]].file]), 1));
    COLUMN(json, "lineNumber", 1, end, put_optional(json, functions[ids[i]].line, 0));
    COLUMN(json, "columnNumber", 1, end, json_null(json, NULL));
    COLUMN(json, "isJS", 1, end, json_bool(json, NULL, false));
    COLUMN(json, "relevantForJS", 1, end, json_bool(json, NULL, false));
    json_end_object(json);
}

static void write_modules(struct firefox *file)
{
    struct json *json = &file->json;
    const uint32_t *ids = file->modules.ids;
    size_t end = file->modules.count;
    begin_table(json, "resourceTable", end - 1);
    COLUMN(json, "name", 1, end, put_string(file, file->recording->modules[ids[i]].name));
    COLUMN(json, "lib", 1, end, json_uint(json, NULL, ids[i] - 1));
    COLUMN(json, "type", 1, end, json_uint(json, NULL, LIBRARY_RESOURCE));
    COLUMN(json, "host", 1, end, json_null(json, NULL));
    json_end_object(json);

    static const char *const columns[] = {"libIndex", "address", "name", "functionSize"};
    begin_table(json, "nativeSymbols", 0);
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        json_begin_array(json, columns[i]);
        json_end_array(json);
    }
    json_end_object(json);
}

static void put_phase_data(struct json *json, const struct phase *phase, enum verdict verdict)
{
    json_begin_object(json, NULL);
    json_string(json, "type", "Phase");
    json_int(json, "repetition", phase->repetition);
    json_string(json, "verdict", verdict_name(verdict));
    if (phase->failure)
        json_string(json, "failure", phase->failure);
    json_end_object(json);
}

static void write_phases(struct firefox *file, const struct repetition *items, size_t count)
{
    struct json *json = &file->json;
    const struct phase *phases = file->recording->phases;
    int64_t end = file->recording->duration;
    begin_table(json, "markers", count);
    COLUMN(json, "name", 0, count, put_string(file, phases[items[i].id].name));
    COLUMN(json, "startTime", 0, count, put_time(json, NULL, MAX(phases[items[i].id].started, 0)));
    COLUMN(json, "endTime", 0, count,
           put_time(json, NULL, phases[items[i].id].ended == UNKNOWN ? end : phases[items[i].id].ended));
    COLUMN(json, "phase", 0, count, json_uint(json, NULL, INTERVAL_MARKER));
    COLUMN(json, "category", 0, count, json_uint(json, NULL, CODE_OWN));
    COLUMN(json, "data", 0, count, put_phase_data(json, &phases[items[i].id], items[i].verdict));
    json_end_object(json);
}

static void write_identity(struct firefox *file, uint32_t id)
{
    struct json *json = &file->json;
    const struct thread *thread = &file->recording->threads[id];
    const struct process *process = &file->recording->processes[thread->process];
    json_string(json, "name", thread->name);
    json_int(json, "tid", thread->tid);
    json_bool(json, "isMainThread", thread_is_main(file->recording, id));
    put_time(json, "registerTime", MAX(MAX(thread->started, process->started), 0));
    put_time(json, "unregisterTime", thread->ended != UNKNOWN ? thread->ended : process->ended);
    put_id(json, "pid", process->pid);
    json_string(json, "processName", process->name);
    json_string(json, "processType", "default");
    put_time(json, "processStartupTime", MAX(process->started, 0));
    put_time(json, "processShutdownTime", process->ended);
    json_begin_array(json, "pausedRanges");
    json_end_array(json);
}

static void finish_thread(struct firefox *file)
{
    COLUMN(&file->json, "stringArray", 0, file->strings.count, json_string(&file->json, NULL, file->strings.items[i]));
    file->strings.count = 0;
    numbering_clear(&file->stacks);
    numbering_clear(&file->frames);
    numbering_clear(&file->functions);
    numbering_clear(&file->modules);
}

static int by_thread(const void *left, const void *right, void *phases)
{
    uint32_t a = ((const struct repetition *)left)->id, b = ((const struct repetition *)right)->id;
    const struct phase *all = phases;
    return all[a].thread != all[b].thread ? COMPARE(all[a].thread, all[b].thread) : COMPARE(a, b);
}

static void write_threads(struct firefox *file)
{
    const struct recording *recording = file->recording;
    const struct sample *samples = file->samples.items;
    struct repetition *repetitions = file->repetitions.items;
    qsort_r(repetitions, file->repetitions.count, sizeof *repetitions, by_thread, recording->phases);
    json_begin_array(&file->json, "threads");
    size_t sample = 0, repetition = 0;
    for (uint32_t id = 1, written = 0; id < recording->thread_count; id++) {
        size_t first_sample = sample, first_repetition = repetition;
        while (sample < file->samples.count && samples[sample].thread <= id)
            sample++;
        while (repetition < file->repetitions.count && recording->phases[repetitions[repetition].id].thread <= id)
            repetition++;
        if (!file->filter->threads[id])
            continue;
        uint32_t *main_thread = &file->main_threads[recording->threads[id].process];
        written++;
        *main_thread = *main_thread ? *main_thread : written;
        json_begin_object(&file->json, NULL);
        write_identity(file, id);
        write_samples(file, samples + first_sample, sample - first_sample);
        write_phases(file, repetitions + first_repetition, repetition - first_repetition);
        write_stacks(file);
        write_frames(file);
        write_functions(file);
        write_modules(file);
        finish_thread(file);
        json_end_object(&file->json);
    }
    json_end_array(&file->json);
}

/* ---- Counters ---- */

/* A counter holds changes, which the profiler adds up. */
static void write_counter(struct firefox *file, const char *name, const struct memory_level *levels, size_t count,
                          bool is_heap)
{
    struct json *json = &file->json;
    const struct process *process = &file->recording->processes[levels->process];
    if (!name || !file->main_threads[levels->process])
        return;
    json_begin_object(json, NULL);
    json_string(json, "name", name);
    json_string(json, "category", "Memory");
    json_string(json, "description", name);
    put_id(json, "pid", process->pid);
    json_uint(json, "mainThreadIndex", file->main_threads[levels->process] - 1);
    /* The profiler measures from the first sample, so that is one of no bytes. */
    begin_table(json, "samples", count + 1);
    int64_t start = MIN(MAX(process->started, 0), levels->time), before = 0;
    COLUMN(json, "time", 0, count + 1, put_time(json, NULL, i ? levels[i - 1].time : start));
    json_begin_array(json, "count");
    json_int(json, NULL, 0);
    for (const struct memory_level *level = levels; level < levels + count; level++) {
        int64_t bytes = is_heap ? level->live : level->rss;
        json_int(json, NULL, bytes < 0 ? 0 : bytes - before);
        before = bytes < 0 ? before : bytes;
    }
    json_end_array(json);
    json_end_object(json);
    json_end_object(json);
}

static struct error *keep_level(const struct memory_level *level, void *levels)
{
    VEC_PUSH((level_vec *)levels, *level);
    return NULL;
}

static int by_process_and_time(const void *left, const void *right)
{
    const struct memory_level *a = left, *b = right;
    return a->process != b->process ? COMPARE(a->process, b->process) : COMPARE(a->time, b->time);
}

static void write_counters(struct firefox *file)
{
    CLEANUP(free) const char **heap_names = export_name_heap_counters(file->filter);
    const struct memory_level *levels = file->levels.items;
    VEC_SORT(&file->levels, by_process_and_time);
    json_begin_array(&file->json, "counters");
    for (size_t first = 0, end = 0; first < file->levels.count; first = end) {
        bool has_rss = false;
        for (; end < file->levels.count && levels[end].process == levels[first].process; end++)
            has_rss |= levels[end].rss > 0;
        write_counter(file, heap_names[levels[first].process], levels + first, end - first, true);
        write_counter(file, has_rss ? "resident" : NULL, levels + first, end - first, false);
    }
    json_end_array(&file->json);
}

/* ---- The profile ---- */

static void write_schemas(struct json *json)
{
    json_begin_array(json, "categories");
    for (size_t kind = 0; kind < COUNT_OF(categories); kind++) {
        json_begin_object(json, NULL);
        json_string(json, "name", categories[kind].name);
        json_string(json, "color", categories[kind].colour);
        COLUMN(json, "subcategories", 0, 1, json_string(json, NULL, "Other"));
        json_end_object(json);
    }
    json_end_array(json);

    static const char *const places[] = {"marker-chart", "marker-table", "timeline-overview"};
    static const char *const fields[][2] = {{"repetition", "integer"}, {"verdict", "string"}, {"failure", "string"}};
    json_begin_array(json, "markerSchema");
    json_begin_object(json, NULL);
    json_string(json, "name", "Phase");
    COLUMN(json, "display", 0, COUNT_OF(places), json_string(json, NULL, places[i]));
    json_begin_array(json, "fields");
    for (size_t field = 0; field < COUNT_OF(fields); field++) {
        json_begin_object(json, NULL);
        json_string(json, "key", fields[field][0]);
        json_string(json, "label", fields[field][0]);
        json_string(json, "format", fields[field][1]);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
    json_end_array(json);
}

static void write_meta(struct firefox *file)
{
    struct json *json = &file->json;
    const struct recording *recording = file->recording;
    const struct profile *profile = file->profile;
    CLEANUP(free)
    char *title = xformat("%s: %s%s%s", recording_command(recording), metric_info(profile->metric)->name,
                          profile->is_estimated ? ", estimated" : "", standing_mark(&profile->standing).text);
    json_begin_object(json, "meta");
    json_uint(json, "version", GECKO_VERSION);
    json_uint(json, "preprocessedProfileVersion", PROCESSED_VERSION);
    json_string(json, "product", title);
    json_string(json, "importedFrom", "Sonde");
    put_time(json, "startTime", recording_unix_time(recording, 0));
    put_time(json, "profilingStartTime", profile->since);
    put_time(json, "profilingEndTime", profile->until);
    put_time(json, "interval",
             profile->samples > 0 ? MAX(profile->total.value / profile->samples, NS_PER_US) : NS_PER_MS);
    json_uint(json, "processType", 0);
    json_uint(json, "stackwalk", 1);
    json_bool(json, "symbolicated", true);
    json_bool(json, "symbolicationNotSupported", true);
    json_bool(json, "usesOnlyOneStackType", true);
    json_bool(json, "sourceCodeIsNotOnSearchfox", true);
    json_begin_object(json, "sampleUnits");
    json_string(json, "time", "ms");
    json_string(json, "eventDelay", "ms");
    json_string(json, "threadCPUDelta", "µs");
    json_end_object(json);
    write_schemas(json);
    json_end_object(json);
}

static void write_libraries(struct firefox *file)
{
    struct json *json = &file->json;
    json_begin_array(json, "libs");
    for (uint32_t id = 1; id < file->recording->module_count; id++) {
        const struct module *module = &file->recording->modules[id];
        json_begin_object(json, NULL);
        json_string(json, "name", module->name);
        json_string(json, "debugName", module->name);
        json_string(json, "path", module->path);
        json_string(json, "debugPath", module->path);
        json_string(json, "codeId", module->build_id);
        json_string(json, "breakpadId", "");
        json_string(json, "arch", "");
        json_end_object(json);
    }
    json_end_array(json);
}

struct error *export_firefox(const struct export_request *request, FILE *out)
{
    const struct recording *recording = request->recording;
    CLEANUP(firefox_deinit)
    struct firefox file = {.json = {.out = out},
                           .recording = recording,
                           .main_threads = xcalloc(recording->process_count, sizeof(uint32_t)),
                           .stacks = numbering_for(recording->stack_count),
                           .frames = numbering_for(recording->frame_count),
                           .functions = numbering_for(recording->function_count),
                           .modules = numbering_for(recording->module_count)};
    TRY(export_read_profile(request, &file.profile));
    TRY(filter_create(recording, request->selection, &file.filter));
    TRY(profile_in_time_order(file.profile, request->selection, &file.samples));
    TRY(code_kinds_init(&file.kinds, recording, request->selection));
    TRY(repetitions_read(recording, &file.filter->selection, &file.repetitions));
    TRY(memory_levels_read(file.filter, keep_level, &file.levels));
    if (request->note &&
        metric_sample_count(recording, request->metric, file.profile->since, file.profile->until) == UNKNOWN)
        request->note("not all of this metric has a time in the recording, so the profiler's timeline is not to scale");

    json_begin_object(&file.json, NULL);
    write_meta(&file);
    write_libraries(&file);
    write_threads(&file);
    write_counters(&file);
    json_end_object(&file.json);
    return NULL;
}
