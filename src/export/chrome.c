/* The Trace Event format, which Perfetto opens: threads with their traced calls, phases, CPU samples and states, and
 * memory over time.
 *
 * Phases, samples and states need not nest with the calls, so each has a track of its own beside its thread's. Times
 * are microseconds, written with exactly three decimals so that no rounding can break the nesting. */
#include <inttypes.h>

#include "analysis/memory/ledger.h"
#include "analysis/names/own.h"
#include "analysis/shape.h"
#include "analysis/standing_text.h"
#include "analysis/time/flame_chart.h"
#include "analysis/time/trail.h"
#include "analysis/trace/phases.h"
#include "analysis/trace/trace_timeline.h"
#include "base/escape.h"
#include "base/files.h"
#include "base/units.h"
#include "export/export.h"

enum {
    COMFORTABLE_CALLS = 3000000, /* browsers give up somewhere above this */
    BYTES_A_CALL = 130,
    FLUSH_BYTES = 1 << 16,
    PHASE_TRACK_OFFSET = 1 << 22, /* above any tid */
    SAMPLE_TRACK_OFFSET = 2 * PHASE_TRACK_OFFSET,
    STATE_TRACK_OFFSET = 3 * PHASE_TRACK_OFFSET,
};

struct span {
    int64_t start, end;
};

struct chrome {
    const char *const *heap_counters; /* their names by process, while the processes are written */
    const struct export_request *request;
    const struct recording *recording;
    struct filter *filter;
    struct trace_blocks blocks;
    struct repetitions repetitions;   /* by thread, then by start */
    sample_vec samples[SAMPLE_KINDS]; /* by thread, then by time */
    size_t written[SAMPLE_KINDS];     /* how many of those have been gone through */
    uint32_t *sites;                  /* by stack, for the states */
    struct span range;
    char **site_texts; /* the end of a call's event, made at first use */
    FILE *out;
    struct buffer text;
    bool has_events;
};

static void chrome_deinit(struct chrome *chrome)
{
    for (size_t i = 0; chrome->site_texts && i < chrome->blocks.sites.count; i++)
        free(chrome->site_texts[i]);
    free(chrome->site_texts);
    trace_blocks_deinit(&chrome->blocks);
    repetitions_deinit(&chrome->repetitions);
    buffer_deinit(&chrome->text);
    for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
        vec_deinit(&chrome->samples[kind]);
    free(chrome->sites);
    if (chrome->filter)
        filter_destroy(chrome->filter);
}
DEFINE_DEINIT(chrome_deinit, struct chrome)

/* ---- Text ---- */

static void flush(struct chrome *chrome)
{
    fwrite(buffer_text(&chrome->text), 1, chrome->text.length, chrome->out);
    buffer_clear(&chrome->text);
}

static struct buffer *begin_event(struct chrome *chrome)
{
    if (chrome->text.length > FLUSH_BYTES)
        flush(chrome);
    buffer_puts(&chrome->text, chrome->has_events ? ",\n" : "\n");
    chrome->has_events = true;
    return &chrome->text;
}

static void put_string(struct buffer *text, const char *key, const char *value)
{
    buffer_printf(text, "\"%s\":\"", key);
    escape_json(text, value);
    buffer_putc(text, '"');
}

/* printf() would take most of the time of a large export. */
static void put_time(struct buffer *text, const char *key, int64_t time)
{
    char digits[32], *at = digits + sizeof digits;
    uint64_t left = (uint64_t)MAX(time, 0);
    for (int place = 0; left || place < 4; place++, left /= 10) {
        if (place == 3)
            *--at = '.';
        *--at = (char)('0' + left % 10);
    }
    buffer_puts(text, key);
    buffer_append(text, at, (size_t)(digits + sizeof digits - at));
}

static void put_span(struct buffer *text, struct span span)
{
    put_time(text, ",\"ts\":", span.start);
    put_time(text, ",\"dur\":", span.end - span.start);
}

static void put_track(struct buffer *text, const char *kind, int64_t pid, int64_t tid)
{
    buffer_printf(text, "{\"ph\":\"%s\",\"pid\":%" PRId64 ",\"tid\":%" PRId64, kind, pid, tid);
}

static void write_name(struct chrome *chrome, const char *what, int64_t pid, int64_t tid, const char *name)
{
    struct buffer *text = begin_event(chrome);
    put_track(text, "M", pid, tid);
    buffer_printf(text, ",\"name\":\"%s\",\"args\":{", what);
    put_string(text, "name", name);
    buffer_puts(text, "}}");
}

/* Cuts `span` to `bounds`. Returns false if it lies outside. */
static bool clip(struct span *span, struct span bounds)
{
    if (span->end < bounds.start || span->start > bounds.end)
        return false;
    *span = (struct span){MAX(span->start, bounds.start), MIN(span->end, bounds.end)};
    return true;
}

/* ---- Phases ---- */

static struct span span_of(const struct chrome *chrome, const struct repetition *repetition)
{
    const struct phase *phase = &chrome->recording->phases[repetition->id];
    const struct process *process = &chrome->recording->processes[chrome->recording->threads[phase->thread].process];
    int64_t end = phase->ended != UNKNOWN     ? phase->ended
                  : process->ended != UNKNOWN ? process->ended
                                              : chrome->recording->duration;
    int64_t start = MAX(phase->started, 0);
    return (struct span){start, MAX(end, start)};
}

static void write_phase(struct chrome *chrome, const struct repetition *repetition, int64_t pid, int64_t track)
{
    const struct phase *phase = &chrome->recording->phases[repetition->id];
    struct span span = span_of(chrome, repetition);
    if (!clip(&span, chrome->range))
        return;
    struct buffer *text = begin_event(chrome);
    put_track(text, "X", pid, track);
    put_span(text, span);
    buffer_puts(text, ",\"cat\":\"phase\",");
    put_string(text, "name", phase->name);
    buffer_printf(text, ",\"args\":{\"repetition\":%" PRId64 ",", phase->repetition);
    if (phase->iterations != UNKNOWN)
        buffer_printf(text, "\"iterations\":%" PRId64 ",", phase->iterations);
    put_string(text, "verdict", verdict_name(repetition->verdict));
    if (phase->failure) {
        buffer_putc(text, ',');
        put_string(text, "failure", phase->failure);
    }
    buffer_puts(text, "}}");
}

/* ---- Calls ---- */

static const char *site_text(struct chrome *chrome, uint32_t id)
{
    if (chrome->site_texts[id])
        return chrome->site_texts[id];
    const struct call_site *site = &chrome->blocks.sites.items[id];
    struct buffer text = {0};
    buffer_putc(&text, ',');
    put_string(&text, "name", chrome->recording->functions[site->function].name);
    buffer_puts(&text, ",\"args\":{");
    if (site->file) {
        CLEANUP(free) char *place = xformat("%s:%u", path_basename(chrome->recording->files[site->file]), site->line);
        put_string(&text, "from", place);
    }
    return chrome->site_texts[id] = buffer_take(&text);
}

static void write_call(struct chrome *chrome, const char *track, const struct timed_call *call, struct span span)
{
    struct buffer *text = begin_event(chrome);
    buffer_puts(text, track);
    put_span(text, span);
    buffer_puts(text, site_text(chrome, call->site));
    if (call->is_cut)
        buffer_puts(text, chrome->blocks.sites.items[call->site].file ? ",\"synthetic\":true" : "\"synthetic\":true");
    buffer_puts(text, "}}");
}

/* With --phase, the calls that began inside one of the thread's selected repetitions are kept. */
static struct error *write_calls(struct chrome *chrome, uint32_t id, const struct repetition *repetition,
                                 const struct repetition *end)
{
    const struct thread *thread = &chrome->recording->threads[id];
    CLEANUP(vec_deinit) timed_calls calls = {0};
    TRY(trace_blocks_read_thread(&chrome->blocks, id, &calls));
    CLEANUP(buffer_deinit) struct buffer track = {0};
    put_track(&track, "X", chrome->recording->processes[thread->process].pid, thread->tid);
    VEC_FOREACH (call, &calls) {
        while (repetition < end && span_of(chrome, repetition).end < call->start)
            repetition++;
        bool in_phase = repetition < end && span_of(chrome, repetition).start <= call->start;
        struct span span = {call->start, call->end};
        bool is_hidden = function_is_hidden(chrome->recording, chrome->blocks.sites.items[call->site].function);
        if ((in_phase || chrome->filter->phases[0]) && !is_hidden && clip(&span, chrome->range))
            write_call(chrome, buffer_text(&track), call, span);
        if (ferror(chrome->out))
            break;
    }
    return NULL;
}

/* ---- Samples and states ---- */

static struct error *read_samples(struct chrome *chrome)
{
    const struct filter *filter = chrome->filter;
    const struct recording *recording = chrome->recording;
    struct sample_query query = {SAMPLES_WALL, filter->asked_since, filter->asked_until, .is_unfiltered = true};
    TRY(samples_read(filter, &query, &chrome->samples[SAMPLES_WALL]));
    if (chrome->samples[SAMPLES_WALL].count) {
        CLEANUP(free) bool *own_frames = own_frames_find(recording, filter->selection.own_path);
        chrome->sites = own_charge_stacks(recording, own_frames, CHARGE_SITE);
    }
    query = (struct sample_query){SAMPLES_CPU, query.since, query.until};
    return samples_read(filter, &query, &chrome->samples[SAMPLES_CPU]);
}

/* Steps over a thread's samples of one kind, and names their track if there are any. */
static const struct sample *begin_samples(struct chrome *chrome, enum sample_kind kind, uint32_t id, size_t *count,
                                          struct buffer *track)
{
    const sample_vec *all = &chrome->samples[kind];
    size_t first = chrome->written[kind];
    while (chrome->written[kind] < all->count && all->items[chrome->written[kind]].thread == id)
        chrome->written[kind]++;
    *count = chrome->written[kind] - first;

    const struct thread *thread = &chrome->recording->threads[id];
    int64_t pid = chrome->recording->processes[thread->process].pid;
    int64_t tid = wrapping_add(thread->tid, kind == SAMPLES_CPU ? SAMPLE_TRACK_OFFSET : STATE_TRACK_OFFSET);
    CLEANUP(free) char *name = xformat("%s %s", thread->name, kind == SAMPLES_CPU ? "samples" : "states");
    if (*count)
        write_name(chrome, "thread_name", pid, tid, name);
    put_track(track, "X", pid, tid);
    buffer_printf(track, ",\"cat\":\"%s\"", kind == SAMPLES_CPU ? "sample" : "state");
    return all->items + first;
}

static struct buffer *begin_slice(struct chrome *chrome, const struct buffer *track, struct span span, const char *name)
{
    struct buffer *text = begin_event(chrome);
    buffer_append(text, track->data, track->length);
    put_span(text, span);
    buffer_puts(text, ",\"name\":\"");
    escape_json(text, name);
    buffer_putc(text, '"');
    return text;
}

static void write_samples(struct chrome *chrome, uint32_t id)
{
    CLEANUP(buffer_deinit) struct buffer track = {0};
    CLEANUP(vec_deinit) chart_slices slices = {0};
    size_t count;
    const struct sample *samples = begin_samples(chrome, SAMPLES_CPU, id, &count, &track);
    flame_chart_build(chrome->recording, samples, count, &slices);
    VEC_FOREACH (slice, &slices) {
        const char *name = chrome->recording->functions[slice->function].name;
        buffer_putc(begin_slice(chrome, &track, (struct span){slice->start, slice->end}, name), '}');
    }
}

/* A wait says in which function it is. Stretches that nothing tells apart become one slice. */
static void write_states(struct chrome *chrome, uint32_t id)
{
    CLEANUP(buffer_deinit) struct buffer track = {0};
    size_t count;
    const struct sample *sample = begin_samples(chrome, SAMPLES_WALL, id, &count, &track), *end = sample + count;
    for (; sample < end; sample++) {
        struct span span = {sample->time - sample->weight, sample->time};
        while (sample + 1 < end && sample[1].stack == sample->stack && sample[1].time - sample[1].weight == span.end)
            span.end = (++sample)->time;
        struct buffer *text = begin_slice(chrome, &track, span, thread_state_name(sample->state));
        if (thread_state_is_blocked(sample->state)) {
            buffer_puts(text, ",\"args\":{");
            put_string(
                text, "in",
                stack_function(chrome->recording, chrome->sites[stack_shaped(chrome->recording, sample->stack)])->name);
            buffer_putc(text, '}');
        }
        buffer_putc(text, '}');
    }
}

/* ---- Threads and processes ---- */

/* Viewers hide a thread without events, so one that was not traced is shown by its life. */
static void write_life(struct chrome *chrome, const struct thread *thread)
{
    const struct process *process = &chrome->recording->processes[thread->process];
    struct span span = {MAX(MAX(thread->started, process->started), 0), thread->ended};
    if (span.end == UNKNOWN)
        span.end = process->ended != UNKNOWN ? process->ended : chrome->recording->duration;
    if (span.end < span.start || !clip(&span, chrome->range))
        return;
    struct buffer *text = begin_event(chrome);
    put_track(text, "X", process->pid, thread->tid);
    put_span(text, span);
    buffer_puts(text, ",\"cat\":\"thread\",");
    put_string(text, "name", thread->name);
    buffer_putc(text, '}');
}

static struct error *write_thread(struct chrome *chrome, uint32_t id, const struct repetition *first,
                                  const struct repetition *end)
{
    const struct thread *thread = &chrome->recording->threads[id];
    const struct process *process = &chrome->recording->processes[thread->process];
    write_name(chrome, "thread_name", process->pid, thread->tid, thread->name);
    int64_t track = wrapping_add(thread->tid, PHASE_TRACK_OFFSET);
    if (first < end) {
        CLEANUP(free) char *name = xformat("%s phases", thread->name);
        write_name(chrome, "thread_name", process->pid, track, name);
    }
    for (const struct repetition *repetition = first; repetition < end; repetition++)
        write_phase(chrome, repetition, process->pid, track);
    write_states(chrome, id);
    write_samples(chrome, id);
    if (process->sources & 1U << SOURCE_CALLS)
        return write_calls(chrome, id, first, end);
    write_life(chrome, thread);
    return NULL;
}

static void write_counter(struct chrome *chrome, int64_t pid, int64_t time, const char *name, int64_t bytes)
{
    if (!name || bytes == UNKNOWN)
        return;
    struct buffer *text = begin_event(chrome);
    put_track(text, "C", pid, pid);
    put_time(text, ",\"ts\":", time);
    buffer_printf(text, ",\"name\":\"%s\",\"args\":{\"bytes\":%" PRId64 "}}", name, bytes);
}

static struct error *write_levels(const struct memory_level *level, void *context)
{
    struct chrome *chrome = context;
    int64_t pid = chrome->recording->processes[level->process].pid;
    write_counter(chrome, pid, level->time, chrome->heap_counters[level->process], level->live);
    write_counter(chrome, pid, level->time, "resident", level->rss);
    return NULL;
}

static struct error *write_processes(struct chrome *chrome)
{
    const struct recording *recording = chrome->recording;
    CLEANUP(free) const char **heap_counters = export_name_heap_counters(chrome->filter);
    chrome->heap_counters = heap_counters;
    for (uint32_t id = 1; id < recording->process_count; id++) {
        const struct process *process = &recording->processes[id];
        if (!chrome->filter->processes[id])
            continue;
        write_name(chrome, "process_name", process->pid, process->pid, process->name);
        /* Checkpoints may all miss the peak. */
        if (process->peak_time >= chrome->range.start && process->peak_time <= chrome->range.end)
            write_counter(chrome, process->pid, process->peak_time, chrome->heap_counters[id], process->peak);
    }
    return memory_levels_read(chrome->filter, write_levels, chrome);
}

static int compare_repetitions(const void *a, const void *b, void *phases)
{
    const struct phase *first = (const struct phase *)phases + ((const struct repetition *)a)->id;
    const struct phase *second = (const struct phase *)phases + ((const struct repetition *)b)->id;
    return first->thread != second->thread ? COMPARE(first->thread, second->thread)
                                           : COMPARE(first->started, second->started);
}

static struct error *write_threads(struct chrome *chrome)
{
    const struct recording *recording = chrome->recording;
    struct repetition *next = chrome->repetitions.items, *end = next + chrome->repetitions.count;
    qsort_r(next, chrome->repetitions.count, sizeof *next, compare_repetitions, recording->phases);
    for (uint32_t id = 1; id < recording->thread_count; id++) {
        const struct repetition *first = next;
        while (next < end && recording->phases[next->id].thread <= id)
            next++;
        if (chrome->filter->threads[id])
            TRY(write_thread(chrome, id, first, next));
    }
    return NULL;
}

static void give_notes(const struct chrome *chrome)
{
    const struct export_request *request = chrome->request;
    const struct selection *selection = request->selection;
    if (!request->note)
        return;
    if (selection && (selection->focus || selection->ignore))
        request->note("--focus and --ignore do not apply to a timeline of calls or states, only to its samples; "
                      "record with --trace-only or --trace-skip");
    if (selection && selection->label_count)
        request->note("--label applies only to the samples of a timeline, not to its calls or states");
    const struct filter *filter = chrome->filter;
    if (filter_has(filter, METRIC_CPU) &&
        metric_sample_count(chrome->recording, METRIC_CPU, filter->asked_since, filter->asked_until) == UNKNOWN)
        request->note("samples that have no time in the recording are left out");
    if (chrome->samples[SAMPLES_CPU].count > COMFORTABLE_CALLS / 3)
        request->note("warning: the timeline has over a million samples, which is too large for most viewers to open. "
                      "Choose less with --since, --until or --thread");
    for (uint32_t id = 1; id < chrome->recording->notice_count; id++)
        if (strncmp(chrome->recording->notices[id].kind, "timeline-", strlen("timeline-")) == 0)
            request->note(chrome->recording->notices[id].message);
    if (chrome->blocks.call_count <= COMFORTABLE_CALLS)
        return;
    CLEANUP(free)
    char *warning = xformat("warning: the timeline has %s calls, and all of it would take about %s: too large for most "
                            "viewers to open. Choose less with --since, --until, --thread or --phase, or record with "
                            "--trace-min-duration or --trace-depth",
                            format_count(chrome->blocks.call_count).text,
                            format_size(chrome->blocks.call_count * BYTES_A_CALL).text);
    request->note(warning);
}

struct error *export_chrome(const struct export_request *request, FILE *out)
{
    const struct recording *recording = request->recording;
    const struct selection *selection = request->selection ? request->selection : &(struct selection){0};
    CLEANUP(chrome_deinit) struct chrome chrome = {.request = request, .recording = recording, .out = out};
    TRY(filter_create(recording, selection, &chrome.filter));
    TRY(trace_blocks_init(&chrome.blocks, chrome.filter));
    TRY(repetitions_read(recording, selection, &chrome.repetitions));
    chrome.site_texts = xcalloc(chrome.blocks.sites.count, sizeof(char *));
    /* Calls have exact times, so a range needs no snapping to checkpoints. */
    chrome.range.start = MAX(selection->since < 0 ? recording->duration + selection->since : selection->since, 0);
    chrome.range.end = !selection->has_until  ? INT64_MAX
                       : selection->until < 0 ? recording->duration + selection->until
                                              : selection->until;
    TRY(read_samples(&chrome));
    give_notes(&chrome);

    buffer_puts(&chrome.text, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
    TRY(write_processes(&chrome));
    TRY(write_threads(&chrome));
    buffer_puts(&chrome.text, "\n]}\n");
    flush(&chrome);
    return NULL;
}
