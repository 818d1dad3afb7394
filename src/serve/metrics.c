#include "serve/metrics.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "analysis/memory/ledger.h"
#include "analysis/profile.h"
#include "analysis/running.h"
#include "analysis/standing_text.h"
#include "base/clock.h"
#include "base/utf8.h"

enum {
    MAX_PROCESSES = 500 /* the oldest ones; each has about a hundred series */
};

/* These are the metrics whose standing is published. The series of each are left out while it is unknown. */
static const enum metric judged_metrics[] = {METRIC_ALLOCS, METRIC_LIVE, METRIC_PEAK};

/* This holds the figures of one running process. */
struct subject {
    struct process process;
    struct ledger_reading ledger;
    int64_t live, live_blocks;
    enum standing_kind standings[COUNT_OF(judged_metrics)];
    struct buffer labels;
};

typedef VEC(struct subject) subject_vec;

/* ---- The format ---- The name tells the type and the unit: a counter ends in _total, and _seconds are given in ns. */

struct family {
    FILE *out;
    const char *name, *help;
    bool has_begun;
};

static void put_label(struct buffer *labels, const char *name, const char *value)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    utf8_repair(&text, value ? value : "");
    buffer_printf(labels, "%s%s=\"", labels->length ? "," : "", name);
    for (const char *at = buffer_text(&text); *at; at++) {
        if (strchr("\\\"\n", *at))
            buffer_putc(labels, '\\');
        buffer_putc(labels, (char)(*at == '\n' ? 'n' : *at));
    }
    buffer_putc(labels, '"');
}

static void put_sample(struct family *family, const char *labels, int64_t value)
{
    if (value == UNKNOWN)
        return;
    if (!family->has_begun)
        fprintf(family->out, "# HELP %s %s\n# TYPE %s %s\n", family->name, family->help, family->name,
                text_ends_with(family->name, "_total") ? "counter" : "gauge");
    family->has_begun = true;
    fprintf(family->out, *labels ? "%s{%s} " : "%s%s ", family->name, labels);
    if (strstr(family->name, "_seconds"))
        fprintf(family->out, "%.6f\n", (double)value / NS_PER_SECOND);
    else
        fprintf(family->out, "%" PRId64 "\n", value);
}

/* Writes a sample that has one label besides `labels`. */
static void put_labelled(struct family *family, const char *labels, const char *name, const char *label, int64_t value)
{
    CLEANUP(buffer_deinit) struct buffer all = {0};
    buffer_puts(&all, labels);
    put_label(&all, name, label);
    put_sample(family, all.data, value);
}

static void put_single(FILE *out, const char *name, const char *help, int64_t value)
{
    put_sample(&(struct family){out, name, help}, "", value);
}

/* ---- Processes ---- */

#define AT(member) offsetof(struct subject, member)

static const struct {
    const char *name, *help;
    size_t offset; /* of an int64_t */
} figures[] = {
    {"sonde_process_cpu_seconds_total", "CPU time while recorded, by the kernel's clock.", AT(process.cpu_time)},
    {"sonde_heap_allocations_total", "Successful allocations; exact even when sampling.", AT(process.allocs)},
    {"sonde_heap_allocated_bytes_total", "Bytes requested; exact even when sampling.", AT(process.allocated)},
    {"sonde_heap_frees_total", "Blocks freed; exact even when sampling.", AT(process.frees)},
    {"sonde_heap_live_bytes", "Bytes not yet freed; an estimate when sampling.", AT(live)},
    {"sonde_heap_live_blocks", "Blocks not yet freed; an estimate when sampling.", AT(live_blocks)},
    {"sonde_heap_peak_bytes", "The highest live bytes so far; an estimate when sampling.", AT(process.peak)},
    {"sonde_heap_peak_error_bytes", "The most by which the true peak may be higher.", AT(process.peak_error)},
    {"sonde_heap_sample_interval_bytes", "Mean bytes between heap samples; 1 is exact.", AT(process.heap_interval)},
    {"sonde_memory_resident_bytes", "Resident memory.", AT(ledger.point.rss)},
    {"sonde_memory_resident_peak_bytes", "The highest resident memory so far.", AT(ledger.point.highest_rss)},
    {"sonde_memory_swap_bytes", "Memory that is swapped out.", AT(ledger.point.swap)},
    {"sonde_memory_mapped_bytes", "The program's own anonymous mappings.", AT(ledger.point.mapped)},
    {"sonde_cgroup_usage_bytes", "Memory charged to the process's cgroup.", AT(ledger.point.cgroup_usage)},
    {"sonde_cgroup_working_set_bytes", "The cgroup's usage less inactive files.", AT(ledger.point.cgroup_working_set)},
    {"sonde_cgroup_limit_bytes", "The cgroup's memory limit, if it has one.", AT(ledger.point.cgroup_limit)},
    {"sonde_cgroup_oom_kills_total", "Processes of the cgroup killed for memory.", AT(ledger.point.cgroup_oom_kills)},
    {"sonde_runtime_cpu_seconds_total", "CPU time sampled inside Sonde's runtime.", AT(process.own_cpu)},
    {"sonde_runtime_memory_bytes", "The most memory that Sonde's runtime has held.", AT(process.own_memory)},
};

static const struct {
    const char *name, *help;
} sources[LEDGER_SOURCES] = {
    [LEDGER_SMAPS_ROLLUP] = {"sonde_smaps_bytes", "The fields of /proc/PID/smaps_rollup."},
    [LEDGER_ALLOCATOR] = {"sonde_allocator_statistic", "The allocator's own figures, under its own names."},
    [LEDGER_CGROUP] = {"sonde_cgroup_statistic", "The cgroup's memory figures, under the kernel's names."},
};

static void put_source(FILE *out, const subject_vec *subjects, enum ledger_source_kind kind)
{
    struct family family = {out, sources[kind].name, sources[kind].help};
    VEC_FOREACH (subject, subjects) {
        const struct ledger_source *source = &subject->ledger.sources[kind];
        CLEANUP(buffer_deinit) struct buffer labels = {0};
        buffer_puts(&labels, subject->labels.data);
        if (kind == LEDGER_ALLOCATOR)
            put_label(&labels, "allocator", source->name);
        VEC_FOREACH (field, &source->fields)
            put_labelled(&family, labels.data, "field", field->name, field->value);
    }
}

static void put_standings(FILE *out, const subject_vec *subjects)
{
    struct family family = {out, "sonde_heap_standing",
                            "Whether a heap figure is exact, estimated, partial or unknown."};
    VEC_FOREACH (subject, subjects) {
        for (size_t i = 0; i < COUNT_OF(judged_metrics); i++) {
            CLEANUP(buffer_deinit) struct buffer labels = {0};
            buffer_puts(&labels, subject->labels.data);
            put_label(&labels, "metric", metric_info(judged_metrics[i])->name);
            put_labelled(&family, labels.data, "standing", standing_name(subject->standings[i]), 1);
        }
    }
}

static void put_subjects(FILE *out, const subject_vec *subjects)
{
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        struct family family = {out, figures[i].name, figures[i].help};
        VEC_FOREACH (subject, subjects)
            put_sample(&family, subject->labels.data, *(const int64_t *)((const char *)subject + figures[i].offset));
    }
    put_standings(out, subjects);
    struct family parts = {out, "sonde_memory_ledger_bytes", "Resident memory, in parts that add up to it."};
    VEC_FOREACH (subject, subjects)
        for (unsigned row = 0; row < LEDGER_ROWS; row++)
            put_labelled(&parts, subject->labels.data, "part", ledger_row_info(row)->key,
                         ledger_row_value(&subject->ledger.point, row));
    for (enum ledger_source_kind kind = 0; kind < LEDGER_SOURCES; kind++)
        put_source(out, subjects, kind);
}

/* Gives the sum for each process, which the caller frees. It destroys the profile, which may be NULL. */
static int64_t *sum_by_process(const struct recording *recording, struct profile *profile)
{
    int64_t *sums = xcalloc(recording->process_count, sizeof *sums);
    for (size_t i = 0; profile && i < profile->entry_count; i++)
        sums[recording->threads[profile->entries[i].thread].process] += profile->entries[i].weight.value;
    profile_destroy(profile);
    return sums;
}

static void keep_standing(uint32_t process, const struct standing *standing, void *kinds)
{
    /* The series of allocations are counted exactly even when their stacks are sampled. */
    struct standing of_series = *standing;
    if (standing->metric == METRIC_ALLOCS)
        standing_drop_sampling(&of_series);
    ((enum standing_kind *)kinds)[process] = of_series.kind;
}

/* Gives a standing for each of `judged_metrics` in turn, and within that for each process. The caller frees it. */
static enum standing_kind *judge_processes(const struct filter *filter)
{
    size_t count = filter->recording->process_count;
    enum standing_kind *kinds = xcalloc(COUNT_OF(judged_metrics) * count, sizeof *kinds);
    for (size_t i = 0; i < COUNT_OF(judged_metrics); i++)
        standing_of_each_process(filter, judged_metrics[i], keep_standing, kinds + i * count);
    return kinds;
}

static void forget_heap(struct subject *subject)
{
    struct process *process = &subject->process;
    process->allocs = process->allocated = process->frees = process->peak = process->peak_error = UNKNOWN;
    subject->live = subject->live_blocks = UNKNOWN;
}

static struct error *read_subjects(const struct recording *recording, subject_vec *subjects, int64_t *running)
{
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    struct profile *profiles[METRIC_LIMIT];
    TRY(filter_create(recording, NULL, &filter));
    TRY(profile_read_many(filter, (bool[METRIC_LIMIT]){[METRIC_LIVE] = true, [METRIC_LIVE_BLOCKS] = true}, profiles));
    CLEANUP(free) int64_t *live = sum_by_process(recording, profiles[METRIC_LIVE]);
    CLEANUP(free) int64_t *live_blocks = sum_by_process(recording, profiles[METRIC_LIVE_BLOCKS]);
    for (uint32_t id = 1; id < recording->process_count; id++)
        filter->processes[id] = process_runs_at(recording, &recording->processes[id], recording->duration);
    CLEANUP(free) enum standing_kind *standings = judge_processes(filter);
    for (uint32_t id = 1; id < recording->process_count; id++) {
        const struct process *process = &recording->processes[id];
        if (!filter->processes[id] || ++*running > MAX_PROCESSES)
            continue;
        struct subject *subject = VEC_ADD(subjects);
        subject->process = *process;
        subject->live = live[id];
        subject->live_blocks = live_blocks[id];
        for (size_t i = 0; i < COUNT_OF(judged_metrics); i++)
            subject->standings[i] = standings[i * recording->process_count + id];
        if (subject->standings[0] == STANDING_UNKNOWN)
            forget_heap(subject);
        buffer_printf(&subject->labels, "pid=\"%" PRId64 "\"", process->pid);
        put_label(&subject->labels, "process", process->name);
        ledger_reading_init(&subject->ledger);
        TRY(ledger_read_latest(recording, id, &subject->ledger));
    }
    return NULL;
}

/* ---- Sonde itself ---- */

struct loss {
    const char *kind;
    int64_t count;
};

/* The commonest kinds of loss are published as 0 from the start, because Prometheus cannot see a series rise from
 * nothing. */
static void put_losses(FILE *out, const struct recording *recording)
{
    CLEANUP(vec_deinit) VEC(struct loss) losses = {0};
    VEC_PUSH(&losses, (struct loss){"lost-heap-events"});
    VEC_PUSH(&losses, (struct loss){"lost-cpu-samples"});
    for (uint32_t id = 1; id < recording->notice_count; id++) {
        const struct notice *notice = &recording->notices[id];
        if (!notice->is_warning)
            continue;
        size_t at = 0;
        while (at < losses.count && !text_equal(losses.items[at].kind, notice->kind))
            at++;
        if (at == losses.count)
            VEC_PUSH(&losses, (struct loss){notice->kind});
        losses.items[at].count = wrapping_add(losses.items[at].count, MAX(notice->count, 1));
    }
    struct family family = {out, "sonde_losses_total", "What Sonde could not record, by the kind of its warning."};
    VEC_FOREACH (loss, &losses)
        put_labelled(&family, "", "kind", loss->kind, loss->count);
}

static void put_recorder(FILE *out, const struct recording *recording, const struct pusher *pusher)
{
    const struct run *run = &recording->runs[recording->run_count - 1];
    struct stat file;
    put_labelled(&(struct family){out, "sonde_build_info", "Sonde's version."}, "", "version", SONDE_VERSION, 1);
    put_single(out, "sonde_recorder_cpu_seconds_total", "CPU time of the sonde process.", run->own_cpu);
    put_single(out, "sonde_recorder_memory_bytes", "The highest resident memory of the sonde process.",
               run->own_memory);
    put_single(out, "sonde_recording_size_bytes", "The size of the recording, without its log.",
               stat(recording->path, &file) == 0 ? file.st_size : UNKNOWN);
    put_losses(out, recording);
    struct family pushes = {out, "sonde_pushes_total", "Requests to Pyroscope, by what came of them."};
    for (enum push_result result = 0; pusher && result < PUSH_RESULTS; result++)
        put_labelled(&pushes, "", "result", push_result_name(result), pusher_count(pusher, result));
}

struct error *metrics_write(const struct recording *recording, const struct pusher *pusher, FILE *out)
{
    CLEANUP(vec_deinit) subject_vec subjects = {0};
    int64_t running = 0;
    struct error *error = read_subjects(recording, &subjects, &running);
    if (!error) {
        put_single(out, "sonde_processes", "Recorded processes that are running.", running);
        put_subjects(out, &subjects);
        put_recorder(out, recording, pusher);
    }
    VEC_FOREACH (subject, &subjects) {
        ledger_reading_deinit(&subject->ledger);
        buffer_deinit(&subject->labels);
    }
    return error;
}
