/* The report for scripts. A figure that is not known is null, and so is a metric that was not recorded. */
#include "analysis/json_known.h"
#include "analysis/standing_text.h"
#include "analysis/time/clock.h"
#include "base/json.h"
#include "text/locks/locks_view.h"
#include "text/report/report.h"
#include "text/table.h"

enum {
    MOST_LOCKS = 5
};

static void write_estimate(struct json *json, const char *key, struct estimate estimate,
                           const struct standing *standing, bool is_estimated)
{
    enum metric metric = standing->metric;
    json_known(json, key, standing_value(standing, estimate.value));
    json_bool(json, "estimated", is_estimated);
    if (is_estimated) {
        json_int(json, "low", estimate_interval(estimate, metric).low);
        json_int(json, "high", estimate_interval(estimate, metric).high);
    }
}

static void write_place(struct json *json, const struct recording *recording, uint32_t function, uint32_t file,
                        uint32_t line)
{
    uint32_t module = recording->functions[function].module;
    json_string(json, "name", recording->functions[function].name);
    json_string(json, "file", file ? recording->files[file] : NULL);
    json_known(json, "line", line ? line : UNKNOWN);
    json_string(json, "module", module ? recording->modules[module].path : NULL);
}

static void write_metric(struct json *json, const struct summary *summary, enum metric metric)
{
    const struct recording *recording = summary->recording;
    const struct summary_metric *of = &summary->metrics[metric];
    if (!of->is_recorded) {
        json_null(json, metric_info(metric)->name);
        return;
    }
    json_begin_object(json, metric_info(metric)->name);
    json_string(json, "unit", metric_unit_name(metric));
    write_estimate(json, "total", of->total, &of->standing,
                   of->is_estimated && of->standing.is_sampled && (of->total.variance > 0 || !of->total.value));
    standing_write_json(json, "standing", &of->standing, &of->total);
    if (metric_info(metric)->is_sampled)
        json_int(json, "samples", of->samples);
    if (metric == METRIC_PEAK) {
        json_known(json, "time", summary->peak_time);
        json_known(json, "pid", recording->processes[summary->peak_process].pid);
    }
    json_begin_array(json, "sites");
    for (size_t i = 0; i < of->site_count; i++) {
        const struct summary_site *site = &of->sites[i];
        json_begin_object(json, NULL);
        write_place(json, recording, site->function, site->file, site->line);
        json_string(json, "via", site->via ? recording->functions[site->via].name : NULL);
        json_bool(json, "via_unnamed", site->via_unnamed);
        write_estimate(json, "value", site->weight, &of->standing, of->is_estimated);
        json_double(json, "percent", site->share);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_program(struct json *json, const struct summary *summary)
{
    const struct recording *recording = summary->recording;
    const struct process *main = &recording->processes[summary->main_process];
    json_string(json, "file", recording->path);
    json_string(json, "state", recording_state_name(recording->state));
    json_string(json, "command", recording->processes[summary->first_image].command);
    json_known(json, "pid", summary->main_process ? main->pid : UNKNOWN);
    json_string(json, "ending", main->ending);
    json_known(json, "status", summary->main_process ? main->status : UNKNOWN);
    json_int(json, "duration", recording->duration);
    json_int(json, "since", summary->since);
    json_int(json, "until", summary->until);
    json_int(json, "processes", summary->process_count);
    json_int(json, "threads", summary->thread_count);
    json_known(json, "highest_rss", summary->peak_rss);
    json_begin_object(json, "provenance");
    for (uint32_t id = 1; id < recording->provenance_count && recording->provenance[id].run == 1; id++)
        json_string(json, recording->provenance[id].key, recording->provenance[id].value);
    json_end_object(json);
}

static void write_leaks(struct json *json, const struct leaks *leaks)
{
    if (!leaks) {
        json_null(json, "leaks");
        return;
    }
    json_begin_object(json, "leaks");
    json_int(json, "scanned_processes", leaks->scanned_count);
    json_int(json, "unscanned_processes", leaks->unscanned_count);
    for (enum leak_kind kind = LEAK_DIRECT; kind <= LEAK_REACHABLE; kind++) {
        json_begin_object(json, leak_kind_name(kind));
        json_int(json, "bytes", leaks->totals[kind].bytes);
        json_int(json, "blocks", leaks->totals[kind].blocks);
        json_end_object(json);
    }
    json_end_object(json);
}

static void write_wait_group(struct json *json, const struct recording *recording, const char *key,
                             const struct wait_group *group)
{
    json_begin_object(json, key);
    json_int(json, "threads", group->thread_count);
    json_int(json, "time", state_times_total(&group->total));
    json_begin_array(json, "sites");
    for (size_t i = 0; i < group->site_count; i++) {
        const struct wait_site *site = &group->sites[i];
        json_begin_object(json, NULL);
        write_place(json, recording, site->function, site->file, site->line);
        json_string(json, "state", thread_state_name(site->state));
        json_int(json, "time", site->time);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_waits(struct json *json, const struct report *report)
{
    if (!report->waits.is_recorded) {
        json_null(json, "waits");
        return;
    }
    json_begin_object(json, "waits");
    write_wait_group(json, report->recording, "main", &report->waits.main);
    write_wait_group(json, report->recording, "locks", &report->waits.locks);
    write_wait_group(json, report->recording, "others", &report->waits.others);
    write_wait_group(json, report->recording, "idle", &report->waits.idle);
    json_end_object(json);
}

static void write_phases(struct json *json, const struct recording *recording)
{
    json_begin_object(json, "phases");
    json_int(json, "repetitions", recording->phase_count - 1);
    json_begin_array(json, "failed");
    for (uint32_t id = 1; id < recording->phase_count; id++) {
        const struct phase *phase = &recording->phases[id];
        if (!phase->failure)
            continue;
        json_begin_object(json, NULL);
        json_string(json, "phase", phase->name);
        json_known(json, "repetition", phase->repetition);
        json_string(json, "failure", phase->failure);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_moment(struct json *json, const struct recording *recording, const struct finding_moment *moment)
{
    json_int(json, "since", moment->since);
    json_int(json, "until", moment->until);
    json_int(json, "unix_time", recording_unix_time(recording, moment->since));
    json_uint(json, "count", moment->count);
    json_string(json, "thread", recording->threads[moment->thread].name);
    json_int(json, "tid", recording->threads[moment->thread].tid);
    json_begin_array(json, "stack");
    for (uint32_t stack = moment->stack; stack; stack = recording->stacks[stack].parent)
        json_string(json, NULL, stack_function(recording, stack)->name);
    json_end_array(json);
}

static void write_findings(struct json *json, const struct report *report)
{
    json_begin_array(json, "findings");
    VEC_FOREACH (finding, &report->findings->items) {
        json_begin_object(json, NULL);
        json_string(json, "kind", finding->kind);
        json_string(json, "message", finding->message);
        json_string(json, "advice", finding->advice);
        json_string(json, "command", finding->command);
        const struct frame *frame = stack_frame(report->recording, finding->stack);
        if (finding->stack)
            write_place(json, report->recording, frame->function, frame->file, frame->line);
        if (finding->moment.thread)
            write_moment(json, report->recording, &finding->moment);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_stack_quality(struct json *json, const char *key, const struct stack_quality *quality)
{
    if (!quality->is_known) {
        json_null(json, key);
        return;
    }
    json_begin_object(json, key);
    json_double(json, "incomplete_percent", quality->incomplete);
    json_double(json, "truncated_percent", quality->truncated);
    json_double(json, "unnamed_percent", quality->unnamed);
    json_end_object(json);
}

static void write_trust_items(struct json *json, const char *key, const struct trust *trust, size_t start, size_t end)
{
    json_begin_array(json, key);
    for (size_t i = start; i < end; i++) {
        json_begin_object(json, NULL);
        json_string(json, "kind", trust->items[i].kind);
        json_string(json, "affects", trust->items[i].affects);
        json_known(json, "count", trust->items[i].count);
        json_string(json, "message", trust->items[i].message);
        json_string(json, "remedy", trust->items[i].remedy);
        json_end_object(json);
    }
    json_end_array(json);
}

static bool has_warning(const struct summary *summary)
{
    for (size_t i = 0; i < summary->doubt_count; i++)
        if (summary->doubts[i]->is_warning)
            return true;
    return summary->trust->warning_count > 0;
}

static void write_trust(struct json *json, const struct summary *summary)
{
    const struct trust *trust = summary->trust;
    json_begin_object(json, "trust");
    json_bool(json, "ok", !has_warning(summary));
    json_known(json, "dropped_events", trust->dropped_events);
    write_stack_quality(json, "cpu_stacks", &trust->cpu_stacks);
    write_stack_quality(json, "heap_stacks", &trust->heap_stacks);
    json_known(json, "elapsed", trust->elapsed);
    json_known(json, "true_cpu", trust->cpu.by_kernel);
    json_known(json, "sampled_cpu", trust->cpu.in_program);
    json_int(json, "unsampled_threads", trust->unsampled_threads);
    json_int(json, "unsampled_processes", trust->unsampled_processes);
    json_known(json, "peak_error", trust->peak_error);
    json_known(json, "runtime_cpu", trust->cpu.in_runtime);
    json_known(json, "runtime_memory", trust->runtime_memory);
    json_known(json, "recorder_cpu", trust->recorder_cpu);
    json_known(json, "recorder_memory", trust->recorder_memory);
    json_bool(json, "mostly_waiting", trust->mostly_waiting);
    write_trust_items(json, "warnings", trust, 0, trust->warning_count);
    write_trust_items(json, "notes", trust, trust->warning_count, trust->item_count);
    json_end_object(json);
}

void report_write_json(const struct report *report, FILE *out)
{
    const struct summary *summary = report->summary;
    struct json json;
    output_json_begin(&json, out);
    write_program(&json, summary);
    json_begin_object(&json, "metrics");
    for (enum metric metric = 0; metric < metric_count(); metric++)
        if (summary_covers(metric))
            write_metric(&json, summary, metric);
    json_end_object(&json);
    json_begin_object(&json, "unknown");
    for (enum metric metric = 0; metric < metric_count(); metric++)
        if (summary_covers(metric) && summary->metrics[metric].standing.kind == STANDING_UNKNOWN)
            standing_write_json(&json, metric_info(metric)->name, &summary->metrics[metric].standing, NULL);
    json_end_object(&json);
    write_leaks(&json, report->leaks);
    write_waits(&json, report);
    locks_write_json(&json, report->recording, report->findings->locks, MOST_LOCKS, true);
    write_phases(&json, report->recording);
    write_findings(&json, report);
    write_trust(&json, summary);
    json_begin_array(&json, "notes");
    for (size_t i = 0; i < summary->note_count; i++)
        json_string(&json, NULL, summary->notes[i]);
    json_end_array(&json);
    json_string(&json, "next_command", report_next_command(report));
    json_end_object(&json);
}
