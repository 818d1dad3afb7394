/* What the commands that read a recording share: their options, and finding and opening the file. */
#pragma once

#include "analysis/profile.h"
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
extern const struct option_group wait_options;    /* --wait-kind */
extern const struct option_group own_options;     /* --own, --own-path */

#define SELECTION_OPTIONS \
    &range_options, &process_options, &phase_options, &label_options, &stack_options, &wait_options, &own_options

struct reading {
    struct recording *recording;
    struct selection selection;
    enum metric metric;              /* -m, or the recording's default; it may not have been recorded */
    char *focus, *ignore, *own_path; /* what the selection borrows: a repeated option, joined */
};

/* Reads the options of the groups above, then opens `path`, or the newest recording here if it is NULL. Deinit
 * `reading` even after an error. */
struct error *reading_open(struct reading *reading, const struct invocation *invocation, const char *path);
void reading_deinit(struct reading *reading);
DEFINE_DEINIT(reading_deinit, struct reading)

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
