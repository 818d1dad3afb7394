#include "record/trace/function_plans.h"

#include <fcntl.h>
#include <pthread.h>

#include "base/files.h"
#include "base/installation.h"
#include "base/text.h"
#include "base/units.h"
#include "patch/decoder.h"
#include "patch/tracing/selection.h"
#include "record/attach/control_socket.h"
#include "record/patch/module_file.h"
#include "region/plans.h"
#include "store/write_trace.h"
#include "unwind/maps.h"

enum {
    MOST_MAPS_SIZE = 64 << 20
};

struct planned_file {
    struct trace_selection *selection;
    bool was_sent, was_found_late;
};

struct function_plans {
    VEC(struct trace_glob) globs;
    struct debug_search search;
    struct interner runtime_uses;
    struct trace_request request;
    VEC(struct planned_file) files;
    struct map file_of_identity;

    pthread_mutex_t lock; /* It covers `unsaved`. */
    VEC(const struct trace_selection *) unsaved;
    bool *has_matched; /* for each glob; the main thread's */
};

static struct error *read_runtime_uses(struct function_plans *plans)
{
    CLEANUP(runtime_location_deinit) struct runtime_location runtime = {0};
    TRY(runtime_location_init(&runtime));
    CLEANUP(elf_file_close) struct elf_file *file = elf_file_open(runtime.library);
    if (!file)
        return error_new(STATUS_FAILED, "cannot read %s", runtime.library);
    if (file->machine != EM_X86_64)
        return error_hint(error_new(STATUS_FAILED, "--trace-function works only on x86-64"),
                          "Build the program with -finstrument-functions, and use --trace.");
    module_list_imports(file, &plans->runtime_uses);
    struct decoder *decoder = NULL;
    TRY(decoder_create(file->machine, &decoder));
    decoder_destroy(decoder);
    return NULL;
}

struct error *function_plans_create(const char *const *globs, size_t count, const struct record_settings *settings,
                                    struct function_plans **out)
{
    struct function_plans *plans = *out = xcalloc(1, sizeof *plans);
    pthread_mutex_init(&plans->lock, NULL);
    debug_search_init(&plans->search,
                      &(struct symbols_options){settings->debug_dirs, settings->debug_dir_count, settings->debuginfod});
    plans->has_matched = xcalloc(count, sizeof *plans->has_matched);
    for (size_t i = 0; i < count; i++)
        TRY(trace_glob_init(VEC_ADD(&plans->globs), globs[i]));
    plans->request =
        (struct trace_request){plans->globs.items, count, &plans->search, cache_create(), &plans->runtime_uses};
    return read_runtime_uses(plans);
}

void function_plans_destroy(struct function_plans *plans)
{
    if (!plans)
        return;
    VEC_FOREACH (glob, &plans->globs)
        trace_glob_deinit(glob);
    VEC_FOREACH (file, &plans->files)
        trace_selection_destroy(file->selection);
    free(plans->has_matched);
    vec_deinit(&plans->globs);
    vec_deinit(&plans->files);
    vec_deinit(&plans->unsaved);
    map_deinit(&plans->file_of_identity);
    interner_deinit(&plans->runtime_uses);
    debug_search_deinit(&plans->search);
    cache_destroy(plans->request.cache);
    free(plans);
}

const struct trace_request *function_plans_request(const struct function_plans *plans)
{
    return &plans->request;
}

/* ---- Planning and sending ---- */

static struct error *find_file(struct function_plans *plans, int fd, size_t *out)
{
    uint64_t identity, index = plans->files.count;
    if (!module_file_identify(fd, &identity))
        return error_new(STATUS_FAILED, "a module is not a regular file");
    if (!map_get(&plans->file_of_identity, identity, &index)) {
        CLEANUP(elf_file_close) struct elf_file *file = module_file_open(fd);
        if (!file || file->machine != EM_X86_64)
            return error_new(STATUS_FAILED, "a module is not an ELF file for x86-64");
        struct trace_selection *selection;
        TRY(trace_selection_create(&plans->request, file, false, &selection));
        map_put(&plans->file_of_identity, identity, index);
        VEC_PUSH(&plans->files, (struct planned_file){selection});
    }
    *out = index;
    return NULL;
}

struct error *function_plans_get(struct function_plans *plans, int fd, const struct trace_selection **out)
{
    size_t index = 0;
    TRY(find_file(plans, fd, &index));
    *out = plans->files.items[index].selection;
    return NULL;
}

/* After an error nothing is sent, which the runtime reports. */
void function_plans_deliver(struct function_plans *plans, int fd, plan_sender *send_message, void *context)
{
    size_t index = 0;
    CLEANUP(error_free) struct error *error = find_file(plans, fd, &index);
    if (error)
        return;
    struct planned_file *file = &plans->files.items[index];
    const struct trace_selection *selection = file->selection;
    if (!file->was_sent) {
        pthread_mutex_lock(&plans->lock);
        VEC_PUSH(&plans->unsaved, selection);
        pthread_mutex_unlock(&plans->lock);
    }
    file->was_sent = true;
    CLEANUP(free) struct region_trace_plan *message = xcalloc(1, sizeof *message);
    message->kind = REGION_PLAN_TRACE;
    message->total = (uint32_t)selection->patches.count;
    do {
        message->first += message->count;
        message->count = MIN(message->total - message->first, REGION_TRACED_IN_MESSAGE);
        for (uint32_t i = 0; i < message->count; i++)
            message->functions[i] = selection->patches.items[message->first + i];
    } while (send_message(message, region_trace_plan_size(message), context) &&
             message->first + message->count < message->total);
}

/* ---- Saving ---- */

static void save_function(struct recorder *recorder, const char *module, const struct chosen_function *function)
{
    struct trace_choice choice = {module, function->name, function->symbol, function->address};
    CLEANUP(free) char *shared = NULL;
    if (function->refusal) {
        choice.outcome = CHOICE_REFUSED;
        choice.reason = function->refusal;
    } else if (function->namesake) {
        choice.outcome = CHOICE_SHARED;
        choice.reason = shared =
            xformat("it has the same code as %s, and their calls are counted as one function's%s", function->namesake,
                    function->is_inlined ? ", except where they were inlined" : "");
    } else if (function->is_inlined) {
        choice.outcome = CHOICE_PARTIAL;
        choice.reason = "it was inlined in some places, and those calls are not counted";
    }
    store_add_trace_choice(recorder_store(recorder), &choice);
}

static void save_selection(struct function_plans *plans, struct recorder *recorder,
                           const struct trace_selection *selection)
{
    size_t inexact = 0;
    VEC_FOREACH (function, &selection->functions) {
        save_function(recorder, selection->path, function);
        inexact += function->refusal || function->namesake || function->is_inlined;
    }
    if (inexact)
        recorder_notice(recorder, NULL,
                        &(struct store_notice){"inexact-functions", "calls", "`sonde calls --patched` lists them"},
                        "--trace-function could not count exactly the calls of %s function%s of %s",
                        format_count((int64_t)inexact).text, inexact == 1 ? "" : "s", path_basename(selection->path));
    for (size_t i = 0; i < plans->globs.count; i++)
        plans->has_matched[i] |= selection->results[i].has_match;
    if (selection->functions.count && !selection->knows_inlining && !selection->is_too_large)
        recorder_notice(
            recorder, NULL,
            &(struct store_notice){"unknown-inlining", "calls", "build it with -g, or install its debug package"},
            "calls that were inlined are not counted, and %s has no debug information to tell if there are any",
            path_basename(selection->path));
}

void function_plans_save(struct function_plans *plans, struct recorder *recorder, bool last)
{
    pthread_mutex_lock(&plans->lock);
    __typeof__(plans->unsaved) selections = plans->unsaved;
    memset(&plans->unsaved, 0, sizeof plans->unsaved);
    pthread_mutex_unlock(&plans->lock);
    VEC_FOREACH (selection, &selections)
        save_selection(plans, recorder, *selection);
    vec_deinit(&selections);
    for (size_t i = 0; last && i < plans->globs.count; i++)
        if (!plans->has_matched[i])
            recorder_notice(
                recorder, NULL,
                &(struct store_notice){"unmatched-function", "calls", "use a name that `sonde top` shows", true},
                "no function with a symbol matched --trace-function '%s'", plans->globs.items[i].typed);
}

static void check_late_module(struct function_plans *plans, struct image *image, const char *path)
{
    CLEANUP(free) char *visible = xformat("/proc/%d/root%s", (int)image_pid(image), path);
    CLEANUP(close) int fd = open(visible, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    size_t index = 0;
    CLEANUP(error_free) struct error *error = find_file(plans, fd, &index);
    struct planned_file *file = error ? NULL : &plans->files.items[index];
    if (!file || file->was_sent || file->was_found_late || !file->selection->functions.count)
        return;
    file->was_found_late = true;
    recorder_notice(image_recorder(image), image, &(struct store_notice){"late-library", "calls", "attach again", true},
                    "%s was loaded after the injection, so the calls of its matching functions are not counted",
                    path_basename(path));
}

void function_plans_check_late_modules(struct function_plans *plans, struct image *image)
{
    CLEANUP(free) char *path = xformat("/proc/%d/maps", (int)image_pid(image));
    CLEANUP(buffer_deinit) struct buffer maps = {0};
    error_free(file_read(path, MOST_MAPS_SIZE, &maps));
    char *text = maps.data;
    for (struct maps_entry entry; maps_next(&text, &entry);)
        if (entry.executable && entry.path[0] == '/' && !text_starts_with(path_basename(entry.path), "libsonde.so"))
            check_late_module(plans, image, entry.path);
}

void function_plans_report_failure(struct image *image, const struct region_unpatched *failure)
{
    struct recorder *recorder = image_recorder(image);
    struct function_plans *plans = recorder_settings(recorder)->trace.functions;
    if (!plans || (failure->holder && failure->holder != control_socket_id(recorder)))
        return;
    function_plans_save(plans, recorder, false);
    const char *path = image_module_path(image, (region_ref)failure->module);
    struct symbols_location location = image_symbols(image, (region_ref)failure->module, failure->function);
    const char *name =
        failure->function && location.count ? location.frames[location.count - 1].function.name : "functions";
    CLEANUP(free) char *reason = xformat("%.*s", (int)sizeof failure->reason, failure->reason);
    if (failure->function &&
        store_refuse_trace_choice(recorder_store(recorder), failure->function - failure->bias, name, reason))
        return;
    recorder_notice(recorder, image, &(struct store_notice){"unpatched-function", "calls", NULL, true},
                    "%s of %s could not be patched: %s", name, path ? path_basename(path) : "a module", reason);
}
