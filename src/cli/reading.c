#include "cli/reading.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "analysis/group.h"
#include "analysis/labels/labels.h"
#include "analysis/names/run_names.h"
#include "analysis/notice_effects.h"
#include "analysis/standing_text.h"
#include "analysis/time/clock.h"
#include "analysis/trust.h"
#include "analysis/wall/waits.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#define METRIC_NAME(id, source, unit, name, ...) name,
#define METRIC_IN_HELP(id, source, unit, name, ...) " " name ","

static const char *const metric_names[] = {STORE_SOURCES(SKIP_ROW, SKIP_ROW, METRIC_NAME) NULL};
static const char metric_help[] =
    "What to measure:" STORE_SOURCES(SKIP_ROW, SKIP_ROW, METRIC_IN_HELP) " or another that the recording defines "
                                                                         "(default cpu if recorded, else peak)";

const struct option_group metric_options = {
    "Options", (const struct option_spec[]){
                   {"metric", 'm', OPTION_TEXT, "METRIC", metric_help, .choices = metric_names},
                   {0},
               }};

const struct option_group range_options = {
    "Filters", (const struct option_spec[]){
                   {"since", 0, OPTION_TEXT, "TIME",
                    "Begin at this time: 30s, -30s from the end, or a clock time such as 14:03:07.250"},
                   {"until", 0, OPTION_TEXT, "TIME",
                    "End at this time. Exact for cpu, wall and wait; other metrics snap to checkpoints"},
                   {0},
               }};

const struct option_group process_options = {"Filters",
                                             (const struct option_spec[]){
                                                 {"process", 0, OPTION_TEXT, "PID|GLOB", "Only these processes"},
                                                 {"thread", 0, OPTION_TEXT, "TID|GLOB", "Only these threads"},
                                                 {0},
                                             }};

const struct option_group phase_options = {
    "Filters", (const struct option_spec[]){
                   {"phase", 0, OPTION_TEXT, "GLOB", "Only what happened inside these phases"},
                   {"include-failed", 0, OPTION_FLAG, NULL, "Count phase repetitions that failed"},
                   {0},
               }};

const struct option_group label_options = {
    "Filters", (const struct option_spec[]){
                   {"label", 0, OPTION_TEXT, "KEY=GLOB",
                    "Only work with such a label, or without it if GLOB is empty; may be repeated"},
                   {0},
               }};

const struct option_group stack_options = {
    "Filters", (const struct option_spec[]){
                   {"focus", 0, OPTION_TEXT, "REGEX",
                    "Keep the stacks that have such a function; a name copied from any view works too"},
                   {"ignore", 0, OPTION_TEXT, "REGEX", "Drop the stacks that have such a function"},
                   {0},
               }};

const struct option_group shape_options = {
    "Frames",
    (const struct option_spec[]){
        {"hide", 0, OPTION_TEXT, "REGEX",
         "Leave such functions out, and give their cost to their callers; may be repeated"},
        {"no-inline", 0, OPTION_FLAG, NULL, "Count an inlined function as part of the one that holds its code"},
        {"fold-recursion", 0, OPTION_FLAG, NULL, "Show a cycle of calls as one level"},
        {0},
    }};

const struct option_group tidy_options = {
    "Frames", (const struct option_spec[]){
                  {"all-frames", 0, OPTION_FLAG, NULL,
                   "Show start-up code, allocator wrappers and library internals too, as JSON and CSV do"},
                  {0},
              }};

const struct option_group wait_options = {
    "Filters",
    (const struct option_spec[]){
        {"wait-kind", 0, OPTION_TEXT, "KIND", "Only waits of one kind, such as lock, sleep, file or network"},
        {0},
    }};

const struct option_group own_options = {
    "Filters", (const struct option_spec[]){
                   {"own", 0, OPTION_FLAG, NULL, "Charge each stack to its innermost frame in your own source"},
                   {"own-path", 0, OPTION_PATH, "DIR[:DIR]", "Say where your own source is; implies --own",
                    .completes = COMPLETE_DIRECTORY},
                   {0},
               }};

struct found {
    char *path;
    int64_t modified;
};

static int compare_found(const void *left, const void *right)
{
    const struct found *a = left;
    const struct found *b = right;
    return a->modified != b->modified ? COMPARE(b->modified, a->modified) : strcmp(b->path, a->path);
}

struct error *recordings_find(const char *directory, recording_paths *out)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return error_errno(STATUS_FAILED, "cannot list %s", directory);
    CLEANUP(vec_deinit) VEC(struct found) files = {0};
    const char *separator = text_ends_with(directory, "/") ? "" : "/";
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;
        if (!text_ends_with(entry->d_name, ".sonde") || fstatat(dirfd(listing), entry->d_name, &status, 0) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        char *path = text_equal(directory, ".") ? xstrdup(entry->d_name)
                                                : xformat("%s%s%s", directory, separator, entry->d_name);
        VEC_PUSH(&files, {path, status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec});
    }
    closedir(listing);
    VEC_SORT(&files, compare_found);
    VEC_FOREACH (file, &files)
        VEC_PUSH(out, file->path);
    return NULL;
}

void recording_paths_deinit(recording_paths *paths)
{
    VEC_FOREACH (path, paths)
        free(*path);
    vec_deinit(paths);
}

struct error *recordings_newest(char **out)
{
    CLEANUP(recording_paths_deinit) recording_paths paths = {0};
    TRY(recordings_find(".", &paths));
    if (!paths.count)
        return error_hint(error_new(STATUS_NOT_RECORDING, "there is no recording (*.sonde) in this folder"),
                          "Name one, or make one with: sonde run -- PROGRAM");
    if (paths.count > 1)
        print_note("reading %s, the newest recording here", paths.items[0]);
    *out = TAKE(paths.items[0]);
    return NULL;
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return a && b && stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

struct error *reading_open_output(const struct invocation *invocation, const char *option, struct output_file *out)
{
    const char *path = option_text(invocation, option, NULL);
    bool is_input = is_same_file(path, option_text(invocation, "base", NULL));
    for (int i = 0; i < invocation->operand_count; i++)
        is_input |= is_same_file(path, invocation->operands[i]);
    if (is_input || (path && text_ends_with(path, ".sonde") && is_same_file(path, path)))
        return error_hint(error_new(STATUS_USAGE, "%s is a recording", path), "Give another name to --%s.", option);
    return output_file_open(out, path, 0666, option_given(invocation, "force"));
}

struct error *reading_parse_time(const struct recording *recording, const char *text, bool is_end, int64_t *out)
{
    if (looks_like_clock_time(text)) {
        struct clock_time clock;
        TRY(parse_clock_time(text, &clock));
        return recording ? recording_find_clock_time(recording, &clock, is_end, out) : NULL;
    }
    bool from_end = *text == '-';
    TRY(parse_duration(text + from_end, out));
    if (from_end)
        *out = -MAX(*out, 1); /* -0 is the end, not the start */
    return NULL;
}

/* The values of a repeated option as one list, or NULL. */
static char *join_values(const struct invocation *invocation, const char *name, const char *separator)
{
    if (!option_given(invocation, name))
        return NULL;
    struct buffer joined = {0};
    const char *text;
    for (size_t at = 0, count = 0; (text = option_next(invocation, name, &at)); count++)
        buffer_printf(&joined, "%s%s", count ? separator : "", text);
    return buffer_take(&joined);
}

/* The values of a repeated option as an array that ends with NULL, or NULL if there are none. */
static const char **list_values(const struct invocation *invocation, const char *name)
{
    VEC(const char *) values = {0};
    const char *text;
    for (size_t at = 0; (text = option_next(invocation, name, &at));)
        VEC_PUSH(&values, text);
    if (values.count)
        VEC_PUSH(&values, NULL);
    return values.items;
}

struct shape reading_shape(const struct invocation *invocation, const char ***hide)
{
    *hide = list_values(invocation, "hide");
    return (struct shape){*hide, option_given(invocation, "no-inline"), option_given(invocation, "fold-recursion")};
}

struct error *reading_tidy(struct recording *recording, const struct invocation *invocation)
{
    recording_use_run_names(recording);
    struct shape shape = *recording_shape(recording);
    shape.tidies = !option_given(invocation, "all-frames");
    return shape.tidies ? recording_reshape(recording, &shape) : NULL;
}

static struct error *read_single(const struct invocation *invocation, const char *name, const char **out)
{
    size_t at = 0;
    *out = option_next(invocation, name, &at);
    if (*out && option_next(invocation, name, &at))
        return error_hint(error_new(STATUS_USAGE, "--%s can be given only once", name),
                          "A glob such as 'work*' selects several.");
    return NULL;
}

/* This runs twice: to check the options before any file is opened, and then to place clock times in the recording. */
static struct error *read_range(struct reading *reading, const struct invocation *invocation)
{
    struct selection *selection = &reading->selection;
    const char *since = option_text(invocation, "since", "0"), *until = option_text(invocation, "until", "0");
    selection->has_until = option_given(invocation, "until");
    TRY(error_wrap(reading_parse_time(reading->recording, since, false, &selection->since), "--since"));
    return error_wrap(reading_parse_time(reading->recording, until, true, &selection->until), "--until");
}

static struct error *read_selection(struct reading *reading, const struct invocation *invocation)
{
    struct selection *selection = &reading->selection;
    TRY(read_range(reading, invocation));
    TRY(read_single(invocation, "process", &selection->process));
    TRY(read_single(invocation, "thread", &selection->thread));
    TRY(read_single(invocation, "phase", &selection->phase));
    const char *label;
    for (size_t at = 0; (label = option_next(invocation, "label", &at));)
        TRY(error_wrap(selection_add_label(selection, label), "--label"));
    selection->by_label = group_by_label_key(option_text(invocation, "by", ""));
    if (option_given(invocation, "wait-kind"))
        TRY(wait_kind_parse(option_text(invocation, "wait-kind", NULL), &selection->wait_kind));
    selection->focus = reading->focus = list_values(invocation, "focus");
    selection->ignore = reading->ignore = list_values(invocation, "ignore");
    selection->own_path = reading->own_path = join_values(invocation, "own-path", ":");
    selection->charge = selection->own_path || option_given(invocation, "own") ? CHARGE_OWN : CHARGE_LEAF;
    selection->include_failed = option_given(invocation, "include-failed");
    return NULL;
}

/* Makes known the metrics that a recording defines. A file that cannot be read is reported later, when it is opened. */
static void learn_metrics(const char *path)
{
    CLEANUP(free) char *newest = NULL;
    CLEANUP(recording_close) struct recording *recording = NULL;
    CLEANUP(error_free) struct error *error = path ? NULL : recordings_newest(&newest);
    if (!error)
        error_free(recording_open_outline(path ? path : newest, &recording));
}

struct error *reading_open(struct reading *reading, const struct invocation *invocation, const char *path)
{
    *reading = (struct reading){0};
    TRY(read_selection(reading, invocation));
    const char *metric = option_text(invocation, "metric", reading->selection.wait_kind ? "wait" : NULL);
    if (metric && metric_named(metric) == METRIC_NONE)
        learn_metrics(path);
    if (metric)
        TRY(metric_parse(metric, &reading->metric));
    if (reading->selection.wait_kind && metric_info(reading->metric)->source != SOURCE_WALL)
        return error_hint(error_new(STATUS_USAGE, "--wait-kind does not apply to %s", metric),
                          "Use it with -m wait or -m wall.");
    CLEANUP(free) char *newest = NULL;
    if (!path)
        TRY(recordings_newest(&newest));
    TRY(recording_open(path ? path : newest, &reading->recording));
    struct shape shape = reading_shape(invocation, &reading->hide);
    TRY(recording_reshape(reading->recording, &shape));
    reading->selection.shape = recording_shape(reading->recording);
    TRY(read_range(reading, invocation));
    if (!metric)
        reading->metric = recording_default_metric(reading->recording);
    return NULL;
}

void reading_deinit(struct reading *reading)
{
    recording_close(reading->recording);
    free((void *)reading->focus);
    free((void *)reading->ignore);
    free((void *)reading->hide);
    free(reading->own_path);
}

/* Prints each warning that bears on a metric, and then the reason for its standing if no warning has given that. */
struct error *reading_warn_of(const struct reading *reading, const struct standing *standing)
{
    struct selection processes = {.process = reading->selection.process, .process_id = reading->selection.process_id};
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(reading->recording, &processes, &filter));
    CLEANUP(trust_destroy) struct trust *trust = trust_assess_losses(filter);
    bool is_explained = !standing_is_flawed(standing) || text_equal(standing->cause, "not-recorded");
    for (size_t i = 0; i < trust->item_count; i++) {
        const struct trust_item *item = &trust->items[i];
        if (item->is_warning && source_bears_on(item->affects, standing->metric)) {
            print_warning("%s%s%s", item->message, item->remedy ? "; " : "", item->remedy ? item->remedy : "");
            is_explained = is_explained || text_equal(item->kind, standing->cause);
        } else if (text_equal(item->kind, "in-progress")) {
            print_note("%s", item->message);
        }
    }
    CLEANUP(free) char *explanation = is_explained ? NULL : standing_explain(standing);
    if (explanation)
        (standing->is_warning ? print_warning : print_note)("%s", explanation);
    return NULL;
}

struct error *reading_warn(const struct reading *reading, enum metric metric)
{
    struct standing standing;
    TRY(standing_read(reading->recording, &reading->selection, metric, &standing));
    return reading_warn_of(reading, &standing);
}

struct error *reading_explain_filters(const struct reading *reading)
{
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(reading->recording, &reading->selection, &filter));
    CLEANUP(free) char *snapping = filter_describe_snapping(filter);
    CLEANUP(free) char *unmatched = filter_describe_unmatched(filter);
    if (snapping)
        print_note("%s", snapping);
    if (unmatched)
        print_note("%s", unmatched);
    return NULL;
}

struct error *reading_profile(const struct reading *reading, struct profile **out)
{
    CLEANUP(profile_destroy) struct profile *profile = NULL;
    TRY(profile_read(reading->recording, &reading->selection, reading->metric, &profile));
    TRY(reading_warn_of(reading, &profile->standing));
    for (size_t i = 0; i < profile->note_count; i++)
        print_note("%s", profile->notes[i]);
    *out = TAKE(profile);
    return NULL;
}

bool reading_sorts_by_total(const struct invocation *invocation, enum metric metric)
{
    return option_given(invocation, "sort") ? option_is(invocation, "sort", "total")
                                            : metric_info(metric)->source == SOURCE_RETAINED;
}
