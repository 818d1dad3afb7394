/* What the commands that read a recording share: their options, and finding and opening the file. */
#pragma once

#include "analysis/profile.h"
#include "analysis/shape.h"
#include "base/files.h"
#include "cli/options.h"
#include "text/table.h"

/* A command lists the groups that make sense for it. */
extern const struct option_group metric_options;  /* -m */
extern const struct option_group range_options;   /* --since, --until */
extern const struct option_group process_options; /* --process, --thread */
extern const struct option_group phase_options;   /* --phase, --include-failed */
extern const struct option_group label_options;   /* --label */
extern const struct option_group stack_options;   /* --focus, --ignore */
extern const struct option_group shape_options;   /* --hide, --no-inline, --fold-recursion */
extern const struct option_group tidy_options;    /* --all-frames */
extern const struct option_group wait_options;    /* --wait-kind */
extern const struct option_group own_options;     /* --own, --own-path */

#define FILTER_OPTIONS \
    &range_options, &process_options, &phase_options, &label_options, &stack_options, &wait_options, &own_options
#define SELECTION_OPTIONS FILTER_OPTIONS, &shape_options

struct reading {
    struct recording *recording;
    struct selection selection;
    enum metric metric; /* -m, or the recording's default; it may not have been recorded */
    /* The selection and the recording borrow these. */
    const char **focus, **ignore, **hide;
    char *own_path;
};

/* Reads the options of the groups above, then opens `path`, or the newest recording here if it is NULL. Deinit
 * `reading` even after an error. */
struct error *reading_open(struct reading *reading, const struct invocation *invocation, const char *path);
void reading_deinit(struct reading *reading);
DEFINE_DEINIT(reading_deinit, struct reading)

/* Prepares the recording for a view for people, unless --all-frames was given; see selection_for_people(). */
struct error *reading_tidy(struct recording *recording, const struct invocation *invocation);

/* Reads the options of `shape_options`. The caller frees `*hide`, which the shape borrows. */
struct shape reading_shape(const struct invocation *invocation, const char ***hide);

/* Reads the profile, and prints its notes and the warnings that bear on it to stderr. */
struct error *reading_profile(const struct reading *reading, struct profile **out);

/* For commands that read no single profile: says on stderr if the range was snapped, or a pattern matches nothing. */
struct error *reading_explain_filters(const struct reading *reading);

/* Prints to stderr the warnings that bear on a metric, and why it is partial or unknown if it is. */
struct error *reading_warn(const struct reading *reading, enum metric metric);

/* Does the same for a profile that has been read already, and so has its standing. */
struct error *reading_warn_of(const struct reading *reading, const struct standing *standing);

/* Reads --sort. What a root or a field retains is its total, so for those metrics that is the default. */
bool reading_sorts_by_total(const struct invocation *invocation, enum metric metric);

/* Opens the file that `option` names, or stdout. --force replaces a file, but never a recording. */
struct error *reading_open_output(const struct invocation *invocation, const char *option, struct output_file *out);

/* Reads a time of --since or --until: a duration, with a minus if it counts back from the end, or a clock time. Without
 * a recording, a clock time is only checked. */
struct error *reading_parse_time(const struct recording *recording, const char *text, bool is_end, int64_t *out);

/* The paths of the recordings in a directory, newest first. */
typedef VEC(char *) recording_paths;
struct error *recordings_find(const char *directory, recording_paths *out);
void recording_paths_deinit(recording_paths *paths);
DEFINE_DEINIT(recording_paths_deinit, recording_paths)

/* The path of the newest recording here, for the caller to free. */
struct error *recordings_newest(char **out);

/* The report that ends `sonde run`, on stderr. */
struct error *report_print_short(const char *path);
