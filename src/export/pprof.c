/* Encodes samples as the Profile message of pprof's profile.proto. Ids run 1..N in table order, which Parca needs. */
#include "export/pprof.h"

#include <ctype.h>

#include "analysis/shape.h"
#include "analysis/standing_text.h"
#include "base/intern.h"
#include "base/utf8.h"
#include "export/gzip.h"
#include "export/numbering.h"
#include "export/pprof_samples.h"
#include "export/protobuf.h"

/* The field numbers of each message. */
/* clang-format off */
enum { PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION, PROFILE_FUNCTION, PROFILE_STRING,
       PROFILE_TIME = 9, PROFILE_DURATION, PROFILE_PERIOD_TYPE, PROFILE_PERIOD, PROFILE_COMMENT, PROFILE_DEFAULT_TYPE };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT, LABEL_NUMBER };
enum { MAPPING_ID = 1, MAPPING_START, MAPPING_LIMIT, MAPPING_FILE = 5, MAPPING_BUILD_ID, MAPPING_HAS_FUNCTIONS,
       MAPPING_HAS_FILES, MAPPING_HAS_LINES, MAPPING_HAS_INLINES };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYSTEM_NAME, FUNCTION_FILE, FUNCTION_START_LINE };
/* clang-format on */

struct encoder {
    const struct recording *recording;
    const struct pprof_samples *samples;
    const struct pprof_options *options;
    struct buffer *profile;
    struct buffer message, inner, text; /* scratch: a field of the profile, a field of that, and a string */
    struct interner strings;
    struct numbering frames, functions, modules; /* a location is numbered by its innermost frame */
    bool *has_lines;                             /* by module */
};

/* The frame and the function of [other] have the ids that follow the recording's own. */
static const struct function other_function = {.name = "[other]"};

static struct frame frame_at(const struct recording *recording, uint32_t id)
{
    return id < recording->frame_count ? recording->frames[id] : (struct frame){.function = recording->function_count};
}

static void put_string(struct encoder *encoder, struct buffer *message, unsigned field, const char *text)
{
    buffer_clear(&encoder->text);
    utf8_repair(&encoder->text, text ? text : "");
    proto_number(message, field, intern(&encoder->strings, buffer_text(&encoder->text)));
}

static void put_type(struct encoder *encoder, unsigned field, struct pprof_type type)
{
    put_string(encoder, &encoder->message, TYPE_NAME, type.name);
    put_string(encoder, &encoder->message, TYPE_UNIT, type.unit);
    proto_embed(encoder->profile, field, &encoder->message);
}

static void put_label(struct encoder *encoder, const char *key, const char *text, int64_t number)
{
    put_string(encoder, &encoder->inner, LABEL_KEY, key);
    put_string(encoder, &encoder->inner, LABEL_TEXT, text);
    proto_number(&encoder->inner, LABEL_NUMBER, (uint64_t)number);
    proto_embed(&encoder->message, SAMPLE_LABEL, &encoder->inner);
}

/* A key that Sonde itself uses gets a prefix. Servers take only letters, digits and underscores in a key, and keep
 * some names for themselves. */
static char *exported_key(const struct encoder *encoder, const char *key)
{
    static const char *const taken[] = {"thread", "tid", "process", "pid", "phase", "bytes", "service_name"};
    bool is_for_server = encoder->options->merges_threads;
    bool is_taken = is_for_server && !isalpha((unsigned char)*key);
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        is_taken |= strcmp(key, taken[i]) == 0;
    char *name = xformat("%s%s", is_taken ? "label_" : "", key);
    for (char *at = name; is_for_server && *at; at++)
        *at = isalnum((unsigned char)*at) ? *at : '_';
    return name;
}

static void put_labels(struct encoder *encoder, const struct pprof_sample *sample)
{
    const struct recording *recording = encoder->recording;
    if (sample->thread) {
        const struct thread *thread = &recording->threads[sample->thread];
        put_label(encoder, "thread", thread->name, 0);
        put_label(encoder, "tid", NULL, thread->tid);
        put_label(encoder, "process", recording->processes[thread->process].name, 0);
        put_label(encoder, "pid", NULL, recording->processes[thread->process].pid);
    }
    if (sample->phase)
        put_label(encoder, "phase", recording->phases[sample->phase].name, 0);
    const struct label_set *set = &recording->label_sets[sample->labels];
    for (const struct label *label = recording->labels + set->first;
         label < recording->labels + set->first + set->count; label++) {
        CLEANUP(free) char *key = exported_key(encoder, label->key);
        put_label(encoder, key, label->value, 0);
    }
}

/* An inlined frame shares a location with its caller, unless shaping may have taken that caller away. */
static bool shares_location(const struct recording *recording, const struct frame *frame)
{
    return frame->is_inlined && !recording_is_shaped(recording);
}

static void put_sample(struct encoder *encoder, const struct pprof_sample *sample)
{
    const struct recording *recording = encoder->recording;
    if (!sample->stack)
        buffer_put_varint(&encoder->inner, number_of(&encoder->frames, recording->frame_count));
    bool is_covered = false; /* by the location of the frame that was inlined into this one */
    for (uint32_t stack = sample->stack; stack; stack = recording->stacks[stack].parent) {
        if (!is_covered)
            buffer_put_varint(&encoder->inner, number_of(&encoder->frames, recording->stacks[stack].frame));
        is_covered = shares_location(recording, stack_frame(recording, stack));
    }
    proto_embed(&encoder->message, SAMPLE_LOCATIONS, &encoder->inner);
    for (size_t type = 0; type < encoder->samples->type_count; type++)
        buffer_put_varint(&encoder->inner, (uint64_t)sample->values[type]);
    proto_embed(&encoder->message, SAMPLE_VALUES, &encoder->inner);
    put_labels(encoder, sample);
    proto_embed(encoder->profile, PROFILE_SAMPLE, &encoder->message);
}

static void put_location(struct encoder *encoder, uint32_t number)
{
    uint32_t id = encoder->frames.ids[number];
    struct frame frame = frame_at(encoder->recording, id);
    proto_number(&encoder->message, LOCATION_ID, number);
    if (frame.module) {
        uint64_t bias = encoder->recording->modules[frame.module].bias;
        proto_number(&encoder->message, LOCATION_MAPPING, number_of(&encoder->modules, frame.module));
        proto_number(&encoder->message, LOCATION_ADDRESS, bias + frame.address);
        encoder->has_lines[frame.module] |= frame.line != 0;
    }
    do {
        frame = frame_at(encoder->recording, id++);
        proto_number(&encoder->inner, LINE_FUNCTION, number_of(&encoder->functions, frame.function));
        proto_number(&encoder->inner, LINE_NUMBER, frame.line);
        proto_embed(&encoder->message, LOCATION_LINE, &encoder->inner);
    } while (shares_location(encoder->recording, &frame));
    proto_embed(encoder->profile, PROFILE_LOCATION, &encoder->message);
}

static void put_function(struct encoder *encoder, uint32_t number)
{
    const struct recording *recording = encoder->recording;
    uint32_t id = encoder->functions.ids[number];
    const struct function *function = id < recording->function_count ? &recording->functions[id] : &other_function;
    proto_number(&encoder->message, FUNCTION_ID, number);
    put_string(encoder, &encoder->message, FUNCTION_NAME, function->name);
    /* Never the name again: pprof would then strip its template arguments. */
    put_string(encoder, &encoder->message, FUNCTION_SYSTEM_NAME, function->linkage);
    put_string(encoder, &encoder->message, FUNCTION_FILE, recording->files[function->file]);
    proto_number(&encoder->message, FUNCTION_START_LINE, function->line);
    proto_embed(encoder->profile, PROFILE_FUNCTION, &encoder->message);
}

static void put_mapping(struct encoder *encoder, uint32_t number)
{
    uint32_t id = encoder->modules.ids[number];
    const struct module *module = &encoder->recording->modules[id];
    proto_number(&encoder->message, MAPPING_ID, number);
    proto_number(&encoder->message, MAPPING_START, module->bias);
    proto_number(&encoder->message, MAPPING_LIMIT, module->bias + module->size);
    put_string(encoder, &encoder->message, MAPPING_FILE, module->path);
    put_string(encoder, &encoder->message, MAPPING_BUILD_ID, module->build_id);
    proto_number(&encoder->message, MAPPING_HAS_FUNCTIONS, true);
    proto_number(&encoder->message, MAPPING_HAS_FILES, encoder->has_lines[id]);
    proto_number(&encoder->message, MAPPING_HAS_LINES, encoder->has_lines[id]);
    proto_number(&encoder->message, MAPPING_HAS_INLINES, encoder->has_lines[id]);
    proto_embed(encoder->profile, PROFILE_MAPPING, &encoder->message);
}

/* The first executable that a location lies in, or 0. Readers take the first mapping for the main program. */
static uint32_t main_module(const struct encoder *encoder)
{
    uint32_t first = 0;
    for (uint32_t number = 1; number < encoder->frames.count; number++) {
        uint32_t module = frame_at(encoder->recording, encoder->frames.ids[number]).module;
        if (encoder->recording->modules[module].is_executable && (!first || module < first))
            first = module;
    }
    return first;
}

static void put_period(struct encoder *encoder)
{
    enum source source = metric_info(encoder->samples->profile->metric)->source;
    struct pprof_type type = encoder->samples->types[encoder->samples->default_type];
    put_type(encoder, PROFILE_PERIOD_TYPE, source == SOURCE_HEAP ? (struct pprof_type){"space", "bytes"} : type);
    proto_number(encoder->profile, PROFILE_PERIOD, (uint64_t)encoder->samples->period);
}

static void put_description(struct encoder *encoder, const struct pprof_options *options)
{
    const struct recording *recording = encoder->recording;
    const struct pprof_samples *samples = encoder->samples;
    const struct profile *profile = samples->profile;
    for (size_t type = 0; type < samples->type_count; type++)
        put_type(encoder, PROFILE_SAMPLE_TYPE, samples->types[type]);
    put_string(encoder, encoder->profile, PROFILE_DEFAULT_TYPE, samples->types[samples->default_type].name);
    put_period(encoder);
    const struct run *latest = &recording->runs[recording->run_count - 1];
    int64_t since = options->is_live ? MAX(profile->since, MIN(latest->started, profile->until)) : profile->since;
    if (recording->run_count > 1) {
        uint64_t origin = (uint64_t)recording->runs[1].unix_time - (uint64_t)recording->runs[1].started;
        int64_t time = options->is_snapshot ? profile->until : since;
        proto_number(encoder->profile, PROFILE_TIME, origin + (uint64_t)time);
    }
    if (!options->is_snapshot)
        proto_number(encoder->profile, PROFILE_DURATION, (uint64_t)profile->until - (uint64_t)since);
    if (profile->is_estimated)
        put_string(encoder, encoder->profile, PROFILE_COMMENT, "Estimated from a sampled heap.");
    CLEANUP(free) char *comment = standing_comment(&profile->standing);
    if (comment && (standing_is_flawed(&profile->standing) || !profile->is_estimated))
        put_string(encoder, encoder->profile, PROFILE_COMMENT, comment);
}

static void put_tables(struct encoder *encoder)
{
    VEC_FOREACH (sample, &encoder->samples->list)
        put_sample(encoder, sample);
    number_of(&encoder->modules, main_module(encoder));
    for (uint32_t number = 1; number < encoder->frames.count; number++)
        put_location(encoder, number);
    for (uint32_t number = 1; number < encoder->functions.count; number++)
        put_function(encoder, number);
    for (uint32_t number = 1; number < encoder->modules.count; number++)
        put_mapping(encoder, number);
    VEC_FOREACH (string, &encoder->strings.strings)
        proto_bytes(encoder->profile, PROFILE_STRING, string->text, string->length);
}

static void encode(const struct pprof_samples *samples, const struct pprof_options *options, struct buffer *out)
{
    const struct recording *recording = samples->profile->recording;
    CLEANUP(free) bool *has_lines = xcalloc(recording->module_count, sizeof *has_lines);
    struct encoder encoder = {
        .recording = recording,
        .samples = samples,
        .options = options,
        .profile = out,
        .frames = numbering_for(recording->frame_count + 1),
        .functions = numbering_for(recording->function_count + 1),
        .modules = numbering_for(recording->module_count),
        .has_lines = has_lines,
    };
    buffer_clear(out);
    intern(&encoder.strings, "");
    put_description(&encoder, options);
    put_tables(&encoder);

    buffer_deinit(&encoder.message);
    buffer_deinit(&encoder.inner);
    buffer_deinit(&encoder.text);
    interner_deinit(&encoder.strings);
    numbering_deinit(&encoder.frames);
    numbering_deinit(&encoder.functions);
    numbering_deinit(&encoder.modules);
}

struct error *pprof_write(const struct export_request *request, const struct pprof_options *options, FILE *out)
{
    CLEANUP(pprof_samples_deinit) struct pprof_samples samples = {0};
    TRY(pprof_samples_read(&samples, request, options));
    if (options->max_samples)
        pprof_samples_limit(&samples, options->max_samples);

    CLEANUP(buffer_deinit) struct buffer message = {0};
    encode(&samples, options, &message);
    while (options->max_bytes && message.length > options->max_bytes && samples.list.count > 1) {
        /* A tenth less than what would fit if all samples were equally long. */
        size_t fitting = samples.list.count * options->max_bytes / message.length * 9 / 10;
        pprof_samples_limit(&samples, MAX(fitting, 1));
        encode(&samples, options, &message);
    }
    CLEANUP(buffer_deinit) struct buffer compressed = {0};
    TRY(gzip_append(&compressed, &message));
    fwrite(compressed.data, 1, compressed.length, out);
    return NULL;
}

struct error *export_pprof(const struct export_request *request, FILE *out)
{
    return pprof_write(request, &(struct pprof_options){0}, out);
}
