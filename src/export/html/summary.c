/* The top of the page: what ran, the metrics and their totals, findings, trust and the timeline. */
#include <time.h>

#include "analysis/json_known.h"
#include "analysis/labels/labels.h"
#include "analysis/memory/findings.h"
#include "analysis/time/clock.h"
#include "analysis/timeline.h"
#include "base/clock.h"
#include "base/escape.h"
#include "base/text.h"
#include "base/units.h"
#include "export/html/page.h"

enum {
    TIMELINE_POINTS = 600,
    SHORTEST_LOAD_STEP = 40 * NS_PER_MS,
};

static void write_subtitle(struct page *page)
{
    const struct recording *recording = page->recording;
    struct json *json = &page->json;
    json_begin_array(json, "subtitle");
    time_t started = recording->run_count > 1 ? recording->runs[1].unix_time / NS_PER_SECOND : 0;
    struct tm local;
    char date[64];
    if (started > 0 && localtime_r(&started, &local) && strftime(date, sizeof date, "%F %T %Z", &local))
        json_string(json, NULL, date);
    if (recording_provenance(recording, "host"))
        json_string(json, NULL, recording_provenance(recording, "host"));
    if (page->summary->main_process) {
        CLEANUP(free) char *ending = process_describe_ending(recording, page->summary->main_process);
        json_string(json, NULL, ending);
    }
    json_end_array(json);
}

/* Whoever is sent the page must see that it is not the whole recording. */
static void write_filters(struct page *page)
{
    struct json *json = &page->json;
    json_begin_array(json, "filters");
    if (!page->filter->is_whole_time || page->filter->is_exact) {
        int64_t since = page->summary->since, until = page->summary->until;
        struct formatted (*format)(int64_t) = until - since < until / 10 ? format_instant : format_duration;
        CLEANUP(free) char *range = xformat("%s to %s", format(since).text, format(until).text);
        json_string(json, NULL, range);
    }
    json_selection_options(json, &page->selection);
    json_end_array(json);
}

/* The page takes a process that is not listed to be as sound as the metric can be. */
static void write_process_standing(uint32_t process, const struct standing *standing, void *json)
{
    CLEANUP(free) char *key = xformat("%u", process);
    if (standing_is_flawed(standing) || standing->shortfall)
        json_standing(json, key, standing);
}

static void write_standings(struct page *page, enum metric metric)
{
    const struct standing *whole = &page->summary->metrics[metric].standing;
    json_standing(&page->json, "standing", whole);
    /* CPU time is compared with the kernel's clocks for all processes together, so its flaws hold for each. */
    if (page->recording->process_count <= 2 || (metric == METRIC_CPU && standing_is_flawed(whole)))
        return;
    json_begin_object(&page->json, "standingByProcess");
    standing_of_each_process(page->filter, metric, write_process_standing, &page->json);
    json_end_object(&page->json);
}

static bool has_data(const struct page *page, enum metric metric)
{
    return page->has_metric[metric] && page->summary->metrics[metric].total.value;
}

/* A program that only sleeps has no CPU samples. Unless the user asked for that metric, the page opens on another. */
static enum metric opening_metric(const struct page *page)
{
    static const enum metric preferred[] = {METRIC_WALL, METRIC_PEAK, METRIC_SELF_TIME};
    if (page->request->is_metric_chosen || has_data(page, page->request->metric))
        return page->request->metric;
    for (size_t i = 0; i < COUNT_OF(preferred); i++)
        if (has_data(page, preferred[i]))
            return preferred[i];
    for (enum metric metric = 0; metric < metric_count(); metric++)
        if (has_data(page, metric))
            return metric;
    return page->request->metric;
}

static void write_metrics(struct page *page)
{
    struct json *json = &page->json;
    json_string(json, "metric", metric_info(opening_metric(page))->name);
    json_uint(json, "peakProcess", page->summary->peak_process);
    json_int(json, "lastEnding", recording_last_ending(page->recording));
    json_known(json, "highestRss", page->summary->peak_rss);
    json_known(json, "runtimeCpu", page->summary->trust->cpu.in_runtime);
    json_begin_array(json, "metrics");
    for (enum metric metric = 0; metric < metric_count(); metric++) {
        if (!page->has_metric[metric])
            continue;
        json_begin_object(json, NULL);
        json_metric_members(json, metric, metric_info(metric)->title, page->is_estimated[metric]);
        json_bool(json, "byLabel", metric_has_labels(metric));
        write_standings(page, metric);
        const struct summary_metric *summary = &page->summary->metrics[metric];
        if (summary->is_recorded) {
            json_begin_object(json, "total");
            json_int(json, "value", summary->total.value);
            json_double(json, "variance", summary->total.variance);
            json_end_object(json);
        }
        json_end_object(json);
    }
    json_end_array(json);

    json_begin_array(json, "notes");
    for (size_t i = 0; i < page->summary->note_count; i++)
        json_string(json, NULL, page->summary->notes[i]);
    json_end_array(json);
}

static void write_caveat(struct json *json, bool is_warning, const char *message, const char *remedy)
{
    json_begin_object(json, NULL);
    json_bool(json, "warning", is_warning);
    json_string(json, "message", message);
    json_string(json, "remedy", remedy && *remedy ? remedy : NULL);
    json_end_object(json);
}

/* The page expects the warnings before the notes. */
static void write_caveats(struct json *json, const struct summary *summary)
{
    const struct trust *trust = summary->trust;
    json_begin_array(json, "caveats");
    for (int is_warning = true; is_warning >= 0; is_warning--) {
        for (size_t i = 0; i < trust->item_count; i++)
            if (trust->items[i].is_warning == is_warning)
                write_caveat(json, is_warning, trust->items[i].message, trust->items[i].remedy);
        for (size_t i = 0; i < summary->doubt_count; i++)
            if (summary->doubts[i]->is_warning == is_warning)
                write_caveat(json, is_warning, summary->doubts[i]->reason, summary->doubts[i]->remedy);
    }
    json_end_array(json);
}

static struct error *write_findings(struct page *page)
{
    struct json *json = &page->json;
    CLEANUP(findings_destroy) struct findings *findings = NULL;
    TRY(findings_read(page->recording, &page->selection, &findings));
    json_begin_array(json, "findings");
    VEC_FOREACH (finding, &findings->items) {
        json_begin_object(json, NULL);
        json_string(json, "message", finding->message);
        json_string(json, "advice", finding->advice);
        json_string(json, "kind", finding->kind);
        json_uint(json, "stack", page_stack(page, finding->stack));
        if (finding->moment.thread) {
            json_begin_object(json, "moment");
            json_int(json, "since", finding->moment.since);
            json_int(json, "until", finding->moment.until);
            json_uint(json, "thread", finding->moment.thread);
            json_end_object(json);
        }
        json_end_object(json);
    }
    json_end_array(json);
    return NULL;
}

static void write_processes(struct page *page)
{
    struct json *json = &page->json;
    json_begin_object(json, "processes");
    for (uint32_t id = 1; id < page->recording->process_count; id++) {
        if (!page->filter->processes[id])
            continue;
        CLEANUP(free) char *key = xformat("%u", id);
        json_begin_object(json, key);
        json_known(json, "pid", page->recording->processes[id].pid);
        json_string(json, "name", page->recording->processes[id].name);
        json_end_object(json);
    }
    json_end_object(json);
}

static void write_threads(struct page *page)
{
    struct json *json = &page->json;
    json_begin_object(json, "threads");
    for (uint32_t id = 1; id < page->recording->thread_count; id++) {
        if (!page->filter->threads[id])
            continue;
        CLEANUP(free) char *key = xformat("%u", id);
        json_begin_object(json, key);
        json_uint(json, "process", page->recording->threads[id].process);
        json_known(json, "tid", page->recording->threads[id].tid);
        json_string(json, "name", page->recording->threads[id].name);
        json_end_object(json);
    }
    json_end_object(json);
}

struct error *page_write_summary(struct page *page)
{
    json_string(&page->json, "command", recording_command(page->recording));
    write_subtitle(page);
    write_filters(page);
    write_metrics(page);
    write_caveats(&page->json, page->summary);
    write_processes(page);
    write_threads(page);
    return write_findings(page);
}

/* Writes how many cores were busy before a point. CPU clocks advance in ticks, so a very short step is averaged with
 * earlier ones. */
static void write_load(struct json *json, const struct timeline_point *first, const struct timeline_point *point)
{
    const struct timeline_point *from = point;
    while (from > first && (double)point->time - (double)from->time < SHORTEST_LOAD_STEP)
        from--;
    double used = (double)point->cpu_time - (from->cpu_time == UNKNOWN ? 0 : (double)from->cpu_time);
    if (point->cpu_time == UNKNOWN || point->time <= from->time)
        json_null(json, "cpu");
    else
        json_double(json, "cpu", MAX(used, 0) / ((double)point->time - (double)from->time));
}

/* A program that Sonde launched began with no memory. */
static void begin_at_zero(const struct recording *recording, struct timeline *timeline)
{
    if (timeline->point_count < 2 || timeline->points[0].time || recording->process_count < 2 ||
        !text_equal(recording->processes[1].origin, "launch"))
        return;
    if (timeline->points[1].max_live != UNKNOWN)
        timeline->points[0].max_live = 0;
    if (timeline->points[1].max_rss != UNKNOWN)
        timeline->points[0].max_rss = 0;
}

struct error *page_write_timeline(struct page *page)
{
    struct json *json = &page->json;
    json_begin_array(json, "times");
    VEC_FOREACH (time, &page->times)
        json_int(json, NULL, *time);
    json_end_array(json);

    CLEANUP(timeline_destroy) struct timeline *timeline = NULL;
    TRY(timeline_read(page->recording, &page->selection, TIMELINE_POINTS, &timeline));
    begin_at_zero(page->recording, timeline);
    json_begin_array(json, "timeline");
    for (size_t i = 0; i < timeline->point_count; i++) {
        const struct timeline_point *point = &timeline->points[i];
        json_begin_object(json, NULL);
        json_int(json, "time", point->time);
        write_load(json, timeline->points, point);
        json_known(json, "heap", standing_value(&page->summary->metrics[METRIC_LIVE].standing, point->max_live));
        json_known(json, "rss", point->max_rss);
        json_end_object(json);
    }
    json_end_array(json);
    return NULL;
}
