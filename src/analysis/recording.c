#include "analysis/recording.h"

#include "analysis/recording_index.h"
#include "analysis/selection.h"
#include "base/text.h"
#include "store/read_sources.h"

/* Lets the recording's members point at the outline's arrays, which move as they grow. */
static void publish_outline(struct recording *recording)
{
    const struct outline *outline = &recording->index->outline;
#define PUBLISH(array, length) \
    (recording->array = outline->array.items, recording->length = (uint32_t)outline->array.count)
    PUBLISH(runs, run_count);
    PUBLISH(provenance, provenance_count);
    PUBLISH(processes, process_count);
    PUBLISH(threads, thread_count);
    PUBLISH(phases, phase_count);
    PUBLISH(labels, label_count);
    PUBLISH(label_sets, label_set_count);
    PUBLISH(notices, notice_count);
    PUBLISH(modules, module_count);
    PUBLISH(checkpoints, checkpoint_count);
#undef PUBLISH
    recording->duration = VEC_LAST(&outline->checkpoints).time;
}

/* For the sources up to SOURCE_CALLS, the outline already knows whether they were on, even if they counted nothing. */
static void note_source(uint64_t process, const char *name, void *context)
{
    struct recording *recording = context;
    enum source source = source_named(name);
    if (process && process < recording->process_count && source > SOURCE_CALLS && source < SOURCE_LIMIT)
        recording->processes[process].sources |= 1U << source;
}

static struct error *load(struct recording *recording)
{
    struct recording_index *index = recording->index;
    struct error *error = read_outline(recording->reader, !index->is_outline, &index->outline);
    publish_outline(recording);
    TRY(error);
    TRY(read_metrics(recording->reader, metric_define));
    if (source_count() > SOURCE_CALLS + 1)
        TRY(read_counted_sources(recording->reader, note_source, recording));
    return index->is_outline ? NULL : dictionary_load(recording);
}

static const char *find_provenance(const struct recording *recording, uint32_t run, const char *key)
{
    for (uint32_t id = 1; id < recording->provenance_count; id++)
        if (recording->provenance[id].run == run && text_equal(recording->provenance[id].key, key))
            return recording->provenance[id].value;
    return NULL;
}

static bool is_finished(const struct recording *recording)
{
    return recording->run_count > 1 && recording->runs[recording->run_count - 1].ended != UNKNOWN;
}

static struct error *load_snapshot(struct recording *recording)
{
    TRY(reader_begin(recording->reader));
    struct error *error = load(recording);
    reader_end(recording->reader);
    return error;
}

struct error *recording_refresh(struct recording *recording, bool *changed)
{
    *changed = reader_changed(recording->reader);
    if (*changed)
        TRY(load_snapshot(recording));
    enum recording_state state = RECORDING_COMPLETE;
    if (!is_finished(recording) && reader_has_writer(recording->reader)) {
        state = RECORDING_IN_PROGRESS;
    } else if (!is_finished(recording)) {
        /* The recorder may have finished since the snapshot. */
        if (reader_changed(recording->reader))
            TRY(load_snapshot(recording));
        state = is_finished(recording) ? RECORDING_COMPLETE : RECORDING_INTERRUPTED;
    }
    *changed |= state != recording->state;
    recording->state = state;
    return NULL;
}

static struct error *open_recording(const char *path, bool is_outline, struct recording **out)
{
    CLEANUP(recording_close) struct recording *recording = xcalloc(1, sizeof *recording);
    recording->index = xcalloc(1, sizeof *recording->index);
    recording->index->is_outline = is_outline;
    outline_init(&recording->index->outline);
    publish_outline(recording);
    recording->path = intern_text(&recording->index->outline.strings, path);
    dictionary_init(recording);

    bool changed;
    TRY(reader_open(path, &recording->reader));
    TRY(recording_refresh(recording, &changed));
    *out = TAKE(recording);
    return NULL;
}

struct error *recording_open(const char *path, struct recording **out)
{
    return open_recording(path, false, out);
}

struct error *recording_open_outline(const char *path, struct recording **out)
{
    return open_recording(path, true, out);
}

void recording_close(struct recording *recording)
{
    if (!recording)
        return;
    reader_close(recording->reader);
    dictionary_deinit(recording);
    outline_deinit(&recording->index->outline);
    free(recording->index);
    free(recording);
}

const char *recording_state_name(enum recording_state state)
{
    return state == RECORDING_COMPLETE ? "complete" : state == RECORDING_IN_PROGRESS ? "in-progress" : "interrupted";
}

const char *recording_provenance(const struct recording *recording, const char *key)
{
    return find_provenance(recording, 1, key);
}

const char *recording_command(const struct recording *recording)
{
    return recording->processes[recording->process_count > 1].command;
}

int64_t recording_last_ending(const struct recording *recording)
{
    int64_t last = 0;
    for (uint32_t id = 1; id < recording->process_count; id++) {
        int64_t ended = recording->processes[id].ended;
        last = MAX(last, ended == UNKNOWN ? recording->duration : ended);
    }
    return last ? MIN(last, recording->duration) : recording->duration;
}

bool recording_has(const struct recording *recording, enum metric metric)
{
    for (uint32_t id = 1; id < recording->process_count; id++)
        if (process_has(&recording->processes[id], metric))
            return true;
    return false;
}

struct error *recording_require(const struct recording *recording, enum metric metric)
{
    if (recording_has(recording, metric))
        return NULL;
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(recording, NULL, &filter));
    return filter_require(filter, metric);
}

enum metric recording_default_metric(const struct recording *recording)
{
    static const enum metric preferred[] = {METRIC_CPU, METRIC_PEAK, METRIC_SELF_TIME, METRIC_WALL};
    for (size_t i = 0; i < COUNT_OF(preferred); i++)
        if (recording_has(recording, preferred[i]))
            return preferred[i];
    for (enum metric metric = 0; metric < metric_count(); metric++)
        if (recording_has(recording, metric))
            return metric;
    return METRIC_CPU;
}

/* Gives the index of the first checkpoint whose id, or time, is at least `value`, or checkpoint_count. */
static uint32_t first_not_below(const struct recording *recording, bool by_id, int64_t value)
{
    uint32_t low = 0;
    uint32_t high = recording->checkpoint_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        const struct checkpoint *checkpoint = &recording->checkpoints[middle];
        if ((by_id ? checkpoint->id : checkpoint->time) < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint32_t recording_checkpoint_near(const struct recording *recording, int64_t time)
{
    const struct checkpoint *checkpoints = recording->checkpoints;
    uint32_t after = first_not_below(recording, false, time);
    if (after == 0 || after == recording->checkpoint_count)
        return after - (after != 0);
    return time - checkpoints[after - 1].time < checkpoints[after].time - time ? after - 1 : after;
}

uint32_t recording_checkpoint_index(const struct recording *recording, int64_t id)
{
    return first_not_below(recording, true, id);
}
