#include "analysis/coverage.h"

#include <math.h>

#include "base/alloc.h"
#include "base/text.h"

/* Sampling always misses a little, at the start and the end of each thread. Below these it changes no conclusion. */
#define MISSED_PERCENT 10.0
#define MISSED_NS 100000000

/* If sampling was off in a process for a time, only its threads' clocks tell how much there was to sample. */
static int64_t cpu_while_switched_off(const struct filter *filter)
{
    const struct recording *recording = filter->recording;
    CLEANUP(free) int64_t *off = xcalloc(recording->process_count, sizeof *off);
    for (uint32_t id = 1; id < recording->notice_count; id++) {
        const struct notice *notice = &recording->notices[id];
        if (notice->process && filter->processes[notice->process] && text_equal(notice->kind, "cpu-switched-off"))
            off[notice->process] = MAX(recording->processes[notice->process].cpu_time, 0);
    }
    for (uint32_t id = 1; id < recording->thread_count; id++) {
        const struct thread *thread = &recording->threads[id];
        off[thread->process] -= MIN(MAX(thread->cpu_time, 0), off[thread->process]);
    }
    int64_t sum = 0;
    for (uint32_t id = 1; id < recording->process_count; id++) {
        const struct process *process = &recording->processes[id];
        add_known(&sum, filter->processes[id] && process->cpu_hz <= 0 ? process->cpu_time : off[id]);
    }
    return sum;
}

/* A thread counts once it has run long enough for three samples. */
static uint32_t count_unsampled_threads(const struct filter *filter, const struct profile *cpu)
{
    const struct recording *recording = filter->recording;
    CLEANUP(free) bool *has_samples = xcalloc(recording->thread_count, sizeof(bool));
    for (size_t i = 0; i < cpu->entry_count; i++)
        has_samples[cpu->entries[i].thread] = true;
    /* The samples of a failed repetition are not among the entries. */
    for (uint32_t id = 1; id < recording->phase_count; id++)
        has_samples[recording->phases[id].thread] |= recording->phases[id].failure && !cpu->failed_included;
    uint32_t count = 0;
    for (uint32_t id = 1; id < recording->thread_count; id++) {
        const struct thread *thread = &recording->threads[id];
        int64_t hz = recording->processes[thread->process].cpu_hz;
        if (filter->threads[id] && !has_samples[id] && hz > 0 && thread->cpu_time > 0)
            count += thread->cpu_time - MAX(thread->own_cpu, 0) > MAX(MISSED_NS, 3e9 / (double)hz);
    }
    return count;
}

/* A process that is killed cannot give a last reading of its clock, so the one that is stored may be old. This gives
 * the time by which the samples of such processes exceed their clocks. */
static int64_t cpu_after_last_readings(const struct filter *filter, const struct profile *cpu)
{
    const struct recording *recording = filter->recording;
    CLEANUP(free) int64_t *sampled = xcalloc(recording->process_count, sizeof *sampled);
    for (size_t i = 0; i < cpu->entry_count; i++)
        add_known(&sampled[recording->threads[cpu->entries[i].thread].process], cpu->entries[i].weight.value);
    int64_t sum = 0;
    for (uint32_t id = 1; id < recording->process_count; id++) {
        const struct process *process = &recording->processes[id];
        if (process->ending && text_equal(process->ending, "signal") && sampled[id] > MAX(process->cpu_time, 0))
            add_known(&sum, sampled[id] - MAX(process->cpu_time, 0));
    }
    return sum;
}

struct cpu_coverage cpu_coverage_of(const struct filter *filter, const struct profile *cpu)
{
    const struct recording *recording = filter->recording;
    struct cpu_coverage coverage = {UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN};
    for (uint32_t id = 1; id < recording->process_count; id++) {
        const struct process *process = &recording->processes[id];
        if (!filter->processes[id])
            continue;
        add_known(&coverage.by_kernel, process->cpu_time);
        add_known(&coverage.in_runtime, process->own_cpu);
        coverage.highest_rate = MAX(coverage.highest_rate, process->cpu_hz);
    }
    if (cpu && coverage.by_kernel != UNKNOWN)
        add_known(&coverage.by_kernel, cpu_after_last_readings(filter, cpu));
    if (coverage.by_kernel != UNKNOWN)
        coverage.watched = coverage.by_kernel - cpu_while_switched_off(filter);
    if (cpu) {
        coverage.in_program = wrapping_add(cpu->total.value, cpu->failed_included ? 0 : cpu->failed_value);
        coverage.unsampled_threads = count_unsampled_threads(filter, cpu);
    }
    return coverage;
}

struct error *cpu_coverage_read(const struct filter *filter, const struct profile *cpu, struct cpu_coverage *out)
{
    bool is_whole = filter_keeps_whole_processes(filter);
    *out = cpu_coverage_of(filter, is_whole ? cpu : NULL);
    if (is_whole || out->watched <= MISSED_NS)
        return NULL;
    struct selection processes = {
        .process = filter->selection.process, .process_id = filter->selection.process_id, .include_failed = true};
    CLEANUP(filter_destroy) struct filter *whole_filter = NULL;
    CLEANUP(profile_destroy) struct profile *whole = NULL;
    TRY(filter_create(filter->recording, &processes, &whole_filter));
    TRY(profile_read(filter->recording, &processes, METRIC_CPU, &whole));
    *out = cpu_coverage_of(whole_filter, whole);
    return NULL;
}

double coverage_percent(const struct cpu_coverage *coverage)
{
    if (coverage->in_program == UNKNOWN || coverage->watched <= 0)
        return NAN;
    return 100 * ((double)coverage->in_program + (double)MAX(coverage->in_runtime, 0)) / (double)coverage->watched;
}

int64_t coverage_missed(const struct cpu_coverage *coverage)
{
    double percent = coverage_percent(coverage);
    return percent < 100 ? (int64_t)((1 - fmax(percent, 0) / 100) * (double)coverage->watched) : 0;
}

bool coverage_find_missed_time(const struct cpu_coverage *coverage, struct coverage_gap *out)
{
    const int64_t fast_rate = 1000;
    double percent = coverage_percent(coverage);
    if (!(percent < 100 - MISSED_PERCENT) || coverage_missed(coverage) <= MISSED_NS)
        return false;
    *out = (struct coverage_gap){
        "missed-cpu",
        coverage->highest_rate < fast_rate
            ? "short threads and processes end between samples; try --cpu 1000"
            : "the rest is in the loader, in exec and exit, or in threads that libc did not start; "
              "compare: sonde query 'SELECT * FROM threads'",
        xformat("samples cover %s of the %s of CPU time that the kernel counted", format_percent(percent).text,
                format_duration(coverage->watched).text)};
    return true;
}

bool coverage_find_unsampled_threads(const struct cpu_coverage *coverage, struct coverage_gap *out)
{
    uint32_t count = coverage->unsampled_threads;
    if (count)
        *out = (struct coverage_gap){"unsampled-threads", "compare: sonde query 'SELECT * FROM threads'",
                                     xformat("%u busy thread%s no CPU samples", count, count == 1 ? " has" : "s have")};
    return count > 0;
}

void coverage_gap_deinit(struct coverage_gap *gap)
{
    free(TAKE(gap->message));
}
