#include "analysis/profile.h"

#include <inttypes.h>
#include <math.h>

#include "analysis/group.h"
#include "analysis/tally.h"
#include "analysis/time/exact_range.h"
#include "base/units.h"

static PRINTF_LIKE(2) void add_note(struct profile *profile, const char *format, ...)
{
    if (profile->note_count == PROFILE_MAX_NOTES)
        return;
    va_list arguments;
    va_start(arguments, format);
    profile->notes[profile->note_count++] = xvformat(format, arguments);
    va_end(arguments);
}

static struct profile *profile_from_tally(const struct tally *tally, size_t column, enum metric metric)
{
    const struct filter *filter = tally->filter;
    const struct recording *recording = filter->recording;
    struct profile *profile = xcalloc(1, sizeof *profile);
    *profile = (struct profile){.recording = recording,
                                .metric = metric,
                                .by_label = filter->selection.by_label,
                                .is_estimated = filter_is_estimated(filter, metric),
                                .since = recording->checkpoints[filter->first].time,
                                .until = recording->checkpoints[filter->last].time,
                                .peak_time = UNKNOWN};
    if (filter_is_exact_for(filter, metric)) {
        profile->since = filter_since(filter);
        profile->until = filter_until(filter);
    }
    size_t capacity = 0;
    for (size_t key = 0; key < tally->keys.count; key++) {
        if (!tally->cells.items[key * tally->width + column].value)
            continue;
        struct profile_entry entry = tally_entry(tally, key, column);
        entry.weight.variance = fmax(entry.weight.variance, 0);
        profile->entries = vec_reserve(profile->entries, &capacity, profile->entry_count + 1, sizeof entry);
        profile->entries[profile->entry_count++] = entry;
    }
    return profile;
}

static uint32_t process_of(const struct profile *profile, const struct profile_entry *entry)
{
    return profile->recording->threads[entry->thread].process;
}

/* Peaks do not add up, so only one process of each group counts; the selection's peak_scope says what the groups are.
 * This marks the process with the greatest height in each group, and sets `*largest` to the highest of all. */
static bool *choose_peaks(const struct filter *filter, const int64_t *heights, uint32_t *largest)
{
    const struct recording *recording = filter->recording;
    enum peak_scope scope = filter->selection.peak_scope;
    CLEANUP(group_keys_deinit) struct group_keys commands;
    group_keys_init(&commands, recording, GROUP_BY_COMMAND);
    CLEANUP(free) uint32_t *winners = xcalloc(recording->process_count, sizeof(uint32_t));
    *largest = 0;
    for (uint32_t id = 1; id < recording->process_count; id++) {
        if (!filter->processes[id] || !process_has(&recording->processes[id], METRIC_PEAK))
            continue;
        uint32_t contest = scope == PEAK_OF_LARGEST ? 0 : scope == PEAK_OF_EACH_PROCESS ? id : commands.first_named[id];
        if (!winners[contest] || heights[id] > heights[winners[contest]])
            winners[contest] = id;
        if (!*largest || heights[id] > heights[*largest])
            *largest = id;
    }
    bool *chosen = xcalloc(recording->process_count, sizeof(bool));
    for (uint32_t contest = 0; contest < recording->process_count; contest++)
        chosen[winners[contest]] = winners[contest] != 0;
    return chosen;
}

static void keep_largest_peaks(struct profile *profile, const struct filter *filter)
{
    const struct recording *recording = profile->recording;
    CLEANUP(free) int64_t *heights = xcalloc(recording->process_count, sizeof(int64_t));
    for (size_t i = 0; i < profile->entry_count; i++) {
        int64_t *height = &heights[process_of(profile, &profile->entries[i])];
        *height = wrapping_add(*height, profile->entries[i].weight.value);
    }
    CLEANUP(free) bool *chosen = choose_peaks(filter, heights, &profile->peak_process);
    size_t kept = 0;
    for (size_t i = 0; i < profile->entry_count; i++)
        if (chosen[process_of(profile, &profile->entries[i])])
            profile->entries[kept++] = profile->entries[i];
    profile->entry_count = kept;
    profile->peak_time = recording->processes[profile->peak_process].peak_time;
}

/* This holds each process's highest checkpoint in a range. */
struct heights {
    const struct filter *filter;
    int64_t *bytes;
    int64_t *checkpoints;
};

static void note_height(const struct stored_reading *reading, void *context)
{
    const struct heights *heights = context;
    const struct recording *recording = heights->filter->recording;
    const struct checkpoint *start = &recording->checkpoints[heights->filter->first];
    uint64_t id = reading->process;
    int64_t live = reading->figures[READING_LIVE] == UNKNOWN ? 0 : reading->figures[READING_LIVE];
    if (id >= recording->process_count)
        return;
    int64_t ended = recording->processes[id].ended;
    if (reading->checkpoint <= start->id && ended != UNKNOWN && ended < start->time)
        return;
    if (reading->checkpoint <= start->id || live > heights->bytes[id]) {
        heights->bytes[id] = live;
        heights->checkpoints[id] = MAX(reading->checkpoint, start->id);
    }
}

/* Appends what the `chosen` processes that peak at checkpoint `id` held there. */
static struct error *add_live_at(struct profile *profile, const struct heights *heights, bool *chosen, int64_t id)
{
    const struct recording *recording = profile->recording;
    CLEANUP(tally_deinit) struct tally tally;
    tally_init(&tally, heights->filter, &(enum metric){METRIC_LIVE}, 1);
    TRY(tally_add(&tally, 0, MIN(recording_checkpoint_index(recording, id), heights->filter->last)));
    CLEANUP(profile_destroy) struct profile *live = profile_from_tally(&tally, 0, METRIC_LIVE);
    profile->entries =
        xreallocarray(profile->entries, profile->entry_count + live->entry_count + 1, sizeof *profile->entries);
    for (size_t i = 0; i < live->entry_count; i++) {
        uint32_t process = process_of(live, &live->entries[i]);
        if (chosen[process] && heights->checkpoints[process] == id)
            profile->entries[profile->entry_count++] = live->entries[i];
    }
    for (uint32_t process = 1; process < recording->process_count; process++)
        chosen[process] &= heights->checkpoints[process] != id;
    return NULL;
}

/* Reads the peak inside a time range as the live heap at its highest checkpoint. The true peak, which may lie between
 * checkpoints, is stored only for the whole recording. */
static struct error *read_peak_in_range(const struct filter *filter, struct profile **out)
{
    const struct recording *recording = filter->recording;
    CLEANUP(free) int64_t *bytes = xcalloc(recording->process_count, sizeof(int64_t));
    CLEANUP(free) int64_t *checkpoints = xcalloc(recording->process_count, sizeof(int64_t));
    struct heights heights = {filter, bytes, checkpoints};
    TRY(read_readings(recording->reader, recording->checkpoints[filter->last].id, note_height, &heights));

    struct profile *profile = *out = profile_from_tally(&(struct tally){.filter = filter}, 0, METRIC_PEAK);
    CLEANUP(free) bool *chosen = choose_peaks(filter, bytes, &profile->peak_process);
    uint32_t highest = recording_checkpoint_index(recording, checkpoints[profile->peak_process]);
    profile->peak_time = recording->checkpoints[MAX(filter->first, MIN(highest, filter->last))].time;
    for (uint32_t id = 1; id < recording->process_count; id++)
        if (chosen[id] && bytes[id] > 0)
            TRY(add_live_at(profile, &heights, chosen, checkpoints[id]));
    add_note(profile, "inside a time range, the peak is that of the highest checkpoint, at %s",
             format_duration(profile->peak_time).text);
    return NULL;
}

/* The variance of growth is not stored, but two stored sums are each at least as large, and this takes the lower. One
 * is the variance of allocated and freed, which also counts blocks that come and go inside the range. The other is that
 * of live at both ends, which also counts blocks that are live throughout. */
static struct error *bound_growth_variance(struct profile *profile, const struct filter *filter)
{
    CLEANUP(tally_deinit) struct tally ends;
    tally_init(&ends, filter, &(enum metric){METRIC_LIVE}, 1);
    TRY(tally_add(&ends, 0, filter->first));
    TRY(tally_add(&ends, 0, filter->last));
    for (size_t i = 0; i < profile->entry_count; i++) {
        struct profile_entry *entry = &profile->entries[i];
        size_t key = tally_find(&ends, (struct tally_key){entry->thread, entry->phase, entry->stack, entry->labels});
        entry->weight.variance = fmin(entry->weight.variance, fmax(ends.cells.items[key].spread, 0));
    }
    return NULL;
}

static void set_failed_apart(struct profile *profile, const struct filter *filter)
{
    const struct recording *recording = profile->recording;
    CLEANUP(free) bool *seen = xcalloc(recording->phase_count, sizeof(bool));
    profile->failed_included = counts_failed_phases(filter, profile->metric);
    size_t kept = 0;
    for (size_t i = 0; i < profile->entry_count; i++) {
        const struct profile_entry *entry = &profile->entries[i];
        bool failed = recording->phases[entry->phase].failure != NULL;
        if (failed) {
            profile->failed_repetitions += !seen[entry->phase];
            profile->failed_value = wrapping_add(profile->failed_value, entry->weight.value);
            seen[entry->phase] = true;
        }
        if (!failed || profile->failed_included)
            profile->entries[kept++] = *entry;
    }
    profile->entry_count = kept;
    uint32_t count = profile->failed_repetitions;
    if (count && profile->failed_included)
        add_note(profile, "%s includes %u failed phase repetition%s", metric_info(profile->metric)->name, count,
                 count == 1 ? "" : "s");
    else if (count)
        add_note(profile, "%u failed phase repetition%s left out; --include-failed counts %s", count,
                 count == 1 ? " is" : "s are", count == 1 ? "it" : "them");
}

static void add_up(struct profile *profile, const struct filter *filter)
{
    bool of_largest = profile->metric == METRIC_PEAK;
    for (size_t i = 0; i < profile->entry_count; i++) {
        const struct profile_entry *entry = &profile->entries[i];
        if (!of_largest || process_of(profile, entry) == profile->peak_process)
            estimate_add(&profile->total, entry->weight);
        profile->samples = wrapping_add(profile->samples, entry->samples);
    }
    profile->whole = profile->total.value;
    if (metric_info(profile->metric)->is_signed) {
        CLEANUP(free) struct estimate *weights = profile_by_stack(profile);
        profile->whole = 0;
        for (uint32_t id = 1; id < profile->recording->stack_count; id++)
            profile->whole = wrapping_add(profile->whole, (int64_t)magnitude(weights[id].value));
    }
    if (filter->selection.charge == CHARGE_OWN) {
        size_t size = profile->recording->frame_count * sizeof(bool);
        profile->own_frames = memcpy(xmalloc(size), filter->own_frames, size);
    }
}

static void explain_range(struct profile *profile, const struct filter *filter)
{
    const struct selection *selection = &filter->selection;
    bool is_exact = filter_is_exact_for(filter, profile->metric);
    CLEANUP(free) char *snapping = is_exact ? NULL : filter_describe_snapping(filter);
    if (is_exact && filter->grain)
        add_note(profile, "the samples there were thinned, so each end of the range may be off by %s",
                 format_duration(filter->grain).text);
    if (snapping)
        add_note(profile, "%s", snapping);
    if (selection->since && metric_info(profile->metric)->is_level && profile->metric != METRIC_PEAK)
        add_note(profile, "the start of the range does not change %s, which is the state at its end%s",
                 metric_info(profile->metric)->name, profile->metric == METRIC_LIVE ? "; see -m growth" : "");
}

static void explain_filters(struct profile *profile, const struct filter *filter)
{
    const struct selection *selection = &filter->selection;
    CLEANUP(free) char *unmatched = filter_describe_unmatched(filter);
    if (unmatched)
        add_note(profile, "%s", unmatched);
    if (selection->charge == CHARGE_OWN && !memchr(filter->own_frames, true, filter->recording->frame_count))
        add_note(profile, "no frame is in your own source; say where that is with --own-path DIR");
    bool is_narrowed = selection->process || !filter_keeps_whole_processes(filter);
    if (!profile->entry_count && is_narrowed && !filter->focus_unmatched && !filter->wait_kind_unmatched)
        add_note(profile, "no stack with any %s matches the filters", metric_info(profile->metric)->name);
}

static struct error *finish(struct profile *profile, const struct filter *filter)
{
    if (profile->metric == METRIC_PEAK && filter->is_whole_time)
        keep_largest_peaks(profile, filter);
    if (profile->metric == METRIC_GROWTH && profile->is_estimated)
        TRY(bound_growth_variance(profile, filter));
    set_failed_apart(profile, filter);
    add_up(profile, filter);
    size_t earlier_notes = profile->note_count;
    explain_range(profile, filter);
    profile->range_notes = (1U << profile->note_count) - (1U << earlier_notes);
    explain_filters(profile, filter);
    return standing_assign(profile, filter);
}

static bool misses_leak_scan(const struct filter *filter, enum metric metric)
{
    return source_is_of_scan(metric_info(metric)->source) && filter_ends_before_scan(filter);
}

/* Reads, in one pass, the wanted metrics whose sums begin at the checkpoint `first`. */
static struct error *read_from(const struct filter *filter, uint32_t first, const bool *wanted, struct profile **out)
{
    enum metric metrics[METRIC_LIMIT];
    size_t count = 0;
    for (enum metric metric = 0; metric < metric_count(); metric++) {
        uint32_t start = metric_info(metric)->is_level ? 0 : filter->first;
        if (wanted[metric] && !out[metric] && start == first && filter_has(filter, metric) &&
            !misses_leak_scan(filter, metric))
            metrics[count++] = metric;
    }
    if (!count)
        return NULL;
    CLEANUP(tally_deinit) struct tally tally;
    tally_init(&tally, filter, metrics, count);
    TRY(tally_add(&tally, first, filter->last));
    for (size_t column = 0; column < count; column++)
        out[metrics[column]] = profile_from_tally(&tally, column, metrics[column]);
    return NULL;
}

/* Reads the wanted metrics of a source whose samples have their time, if the range needs those. */
static struct error *read_exactly(const struct filter *filter, enum source source, const bool *wanted,
                                  struct profile **out)
{
    enum metric metrics[METRIC_LIMIT];
    size_t count = 0;
    for (enum metric metric = 0; metric < metric_count(); metric++)
        if (wanted[metric] && metric_info(metric)->source == source && filter_is_exact_for(filter, metric) &&
            filter_has(filter, metric))
            metrics[count++] = metric;
    if (!count)
        return NULL;
    CLEANUP(tally_deinit) struct tally tally;
    tally_init(&tally, filter, metrics, count);
    TRY(exact_range_add(&tally, filter_since(filter), filter_until(filter)));
    for (size_t column = 0; column < count; column++)
        out[metrics[column]] = profile_from_tally(&tally, column, metrics[column]);
    return NULL;
}

static struct error *read_all(const struct filter *filter, const bool *wanted, struct profile **out)
{
    if (wanted[METRIC_PEAK] && !filter->is_whole_time && filter_has(filter, METRIC_PEAK))
        TRY(read_peak_in_range(filter, &out[METRIC_PEAK]));
    TRY(read_exactly(filter, SOURCE_CPU, wanted, out));
    TRY(read_exactly(filter, SOURCE_WALL, wanted, out));
    TRY(read_from(filter, 0, wanted, out));
    TRY(read_from(filter, filter->first, wanted, out));
    for (enum metric metric = 0; metric < metric_count(); metric++)
        if (out[metric])
            TRY(finish(out[metric], filter));
    return NULL;
}

struct error *profile_read_many(const struct filter *filter, const bool *wanted, struct profile **out)
{
    for (enum metric metric = 0; metric < METRIC_LIMIT; metric++)
        out[metric] = NULL;
    TRY(reader_begin(filter->recording->reader));
    struct error *error = read_all(filter, wanted, out);
    reader_end(filter->recording->reader);
    for (enum metric metric = 0; error && metric < metric_count(); metric++)
        profile_destroy(TAKE(out[metric]));
    return error;
}

struct error *profile_read(const struct recording *recording, const struct selection *selection, enum metric metric,
                           struct profile **out)
{
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(recording, selection, &filter));
    TRY(filter_require(filter, metric));
    if (misses_leak_scan(filter, metric) && metric != METRIC_LEAKED)
        return error_hint(error_new(STATUS_FAILED, "%s describes the latest scan, which may be after --until",
                                    metric_info(metric)->name),
                          "To keep an earlier scan, save it then with `sonde ctl PID dump FILE.sonde`.");
    if (misses_leak_scan(filter, metric))
        return error_hint(error_new(STATUS_FAILED, "leaks are found when the program exits, which is after --until"),
                          "-m live shows what was not yet freed at that time.");
    bool wanted[METRIC_LIMIT] = {false};
    struct profile *profiles[METRIC_LIMIT];
    wanted[metric] = true;
    TRY(profile_read_many(filter, wanted, profiles));
    *out = profiles[metric];
    return NULL;
}

void profile_destroy(struct profile *profile)
{
    if (!profile)
        return;
    for (size_t i = 0; i < profile->note_count; i++)
        free(profile->notes[i]);
    free(profile->entries);
    free(profile->own_frames);
    free(profile);
}

struct estimate *profile_by_stack(const struct profile *profile)
{
    struct estimate *weights = xcalloc(profile->recording->stack_count, sizeof *weights);
    for (size_t i = 0; i < profile->entry_count; i++)
        estimate_add(&weights[profile->entries[i].stack], profile->entries[i].weight);
    return weights;
}

bool *stacks_through(const struct recording *recording, const bool *functions)
{
    bool *through = xcalloc(recording->stack_count, sizeof(bool));
    for (uint32_t id = 1; id < recording->stack_count; id++)
        through[id] = through[recording->stacks[id].parent] || functions[stack_frame(recording, id)->function];
    return through;
}
