/* The report for the eye: one screen at 80 columns. */
#include <math.h>

#include "base/escape.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/figures.h"
#include "cli/page.h"
#include "cli/report.h"

/* Where the parts of a site's row end or begin. */
enum {
    SHARE_END = 8,
    VALUE_END = 20,
    BAR_START = 22,
    BAR_WIDTH = 8,
    NAME_START = 32,
    MAX_PLACE_WIDTH = 24
};
#define MIN_SITE_PERCENT 1.0

struct layout {
    struct page page;
    const struct report *report;
    enum report_length length;
    size_t place_start;
    bool is_measuring; /* the first pass over the rows prints nothing, and finds these two */
    size_t name_width, place_width;
};

struct site_row {
    enum metric metric;
    struct estimate weight;
    bool is_estimated;
    double share;
    uint32_t function, file, line;
    const char *detail; /* a callee, or a state in parentheses; may be NULL */
};

static void print_amount(struct page *page, const struct site_row *row)
{
    page_print_right(page, STYLE_PLAIN, format_percent(row->share).text, SHARE_END);
    CLEANUP(free)
    char *value =
        xformat("%s%s", row->is_estimated ? "~" : "", format_metric_brief(row->metric, row->weight.value).text);
    page_print_right(page, STYLE_HEADING, value, VALUE_END);
    page_move_to(page, BAR_START);
    if (row->is_estimated)
        page_print(page, STYLE_DIM, "%s", format_margin(row->weight, row->metric).text);
    else
        page_print_bar(page, STYLE_ACCENT, row->share, BAR_WIDTH);
}

/* The name comes first; its detail gets what room is left, but a state in parentheses is always kept. */
static void print_name(struct page *page, const char *name, const char *detail, size_t room)
{
    enum {
        ARROW_WIDTH = 3,
        MIN_DETAIL_WIDTH = 8
    };
    size_t end = page->column + room;
    if (detail && *detail == '(' && room > page_measure(detail) + ARROW_WIDTH)
        room -= page_measure(detail) + ARROW_WIDTH;
    CLEANUP(free) char *short_name = abbreviate_name(name, detail && strchr(name, '<') ? room * 2 / 3 : room);
    page_print_cut(page, STYLE_PLAIN, short_name, room, SHORTEN_MIDDLE);
    if (!detail || page->column + ARROW_WIDTH + MIN(page_measure(detail), MIN_DETAIL_WIDTH) > end)
        return;
    page_print(page, STYLE_DIM, *detail == '(' ? " " : " → ");
    CLEANUP(free) char *short_detail = abbreviate_name(detail, end - page->column);
    page_print_cut(page, STYLE_DIM, short_detail, end - page->column, SHORTEN_END);
}

static void print_row(struct layout *layout, const struct site_row *row)
{
    const struct recording *recording = layout->report->recording;
    const struct function *function = &recording->functions[row->function];
    CLEANUP(free)
    char *place = row->file ? xformat("%s:%u", path_basename(recording->files[row->file]), row->line)
                            : xstrdup(recording->modules[function->module].name);
    if (layout->is_measuring) {
        size_t wanted = page_measure(function->name) + (row->detail ? page_measure(row->detail) + 3 : 0);
        layout->name_width = MAX(layout->name_width, wanted);
        layout->place_width = MAX(layout->place_width, MIN(page_measure(place), MAX_PLACE_WIDTH));
        return;
    }
    struct page *page = &layout->page;
    print_amount(page, row);
    page_move_to(page, NAME_START);
    print_name(page, function->name, row->detail, layout->place_start - 2 - NAME_START);
    page_move_to(page, layout->place_start);
    page_print_cut(page, STYLE_DIM, place, page->width - layout->place_start, SHORTEN_MIDDLE);
    page_end_line(page);
}

static void print_heading(struct layout *layout, const char *title, const char *amount, const char *detail)
{
    struct page *page = &layout->page;
    if (layout->is_measuring)
        return;
    page_end_line(page);
    page_print(page, STYLE_HEADING, "%s  %s", title, amount);
    page_print_wrapped(page, STYLE_DIM, 2, detail);
    page_end_line(page);
}

static void append_total(struct buffer *out, const struct summary *summary, enum metric metric)
{
    const struct summary_metric *of = &summary->metrics[metric];
    bool is_estimated = of->is_estimated && of->total.variance > 0;
    bool is_unseen = of->is_estimated && !of->total.value; /* no sample is not the same as nothing */
    buffer_printf(out, "%s%s", is_estimated || is_unseen ? "~" : "", format_metric(metric, of->total.value).text);
    if (is_estimated)
        buffer_printf(out, " %s", format_margin(of->total, metric).text);
}

static void print_metric(struct layout *layout, enum metric metric, const char *title, const char *detail, size_t rows)
{
    const struct summary_metric *of = &layout->report->summary->metrics[metric];
    CLEANUP(buffer_deinit) struct buffer total = {0};
    append_total(&total, layout->report->summary, metric);
    print_heading(layout, title, total.data, detail);
    for (size_t i = 0; i < MIN(of->site_count, rows) && (i == 0 || of->sites[i].share >= MIN_SITE_PERCENT); i++) {
        const struct summary_site *site = &of->sites[i];
        const char *via = site->via ? layout->report->recording->functions[site->via].name : NULL;
        via = site->via_unnamed ? "unnamed code" : via;
        print_row(layout, &(struct site_row){metric, site->weight, of->is_estimated, site->share, site->function,
                                             site->file, site->line, via});
    }
}

static void print_cpu(struct layout *layout)
{
    enum {
        FEW_SAMPLES = 25
    };
    const struct summary_metric *cpu = &layout->report->summary->metrics[METRIC_CPU];
    if (!cpu->is_recorded)
        return;
    if (!cpu->samples) {
        print_heading(layout, "CPU time", "no samples", "");
        return;
    }
    CLEANUP(free)
    char *detail = xformat(" in %s sample%s%s", format_count(cpu->samples).text, cpu->samples == 1 ? "" : "s",
                           cpu->samples < FEW_SAMPLES ? ", too few to rank by" : "");
    print_metric(layout, METRIC_CPU, "CPU time", detail, layout->length == REPORT_FULL ? 6 : 4);
}

static void print_wait_group(struct layout *layout, const char *title, const struct wait_group *group, size_t rows)
{
    int64_t total = state_times_total(&group->total);
    if (!group->thread_count || !total)
        return;
    CLEANUP(free) char *detail = group->thread_count > 1 ? xformat(" in %u threads", group->thread_count) : xstrdup("");
    print_heading(layout, title, format_duration(total).text, detail);
    for (size_t i = 0; i < MIN(group->site_count, rows); i++) {
        const struct wait_site *site = &group->sites[i];
        double share = percent_of(site->time, total);
        CLEANUP(free) char *state = xformat("(%s)", thread_state_name(site->state));
        if (share >= MIN_SITE_PERCENT)
            print_row(layout,
                      &(struct site_row){
                          METRIC_WALL, {site->time, 0}, false, share, site->function, site->file, site->line, state});
    }
}

static void print_waits(struct layout *layout)
{
    const struct wait_summary *waits = &layout->report->waits;
    if (!waits->is_recorded)
        return;
    print_wait_group(layout, "Main thread", &waits->main, 4);
    print_wait_group(layout, "Lock waits", &waits->locks, 3);
    print_wait_group(layout, "Other waits", &waits->others, 2);
    print_wait_group(layout, "Idle", &waits->idle, 0);
}

static void print_calls(struct layout *layout)
{
    const struct summary_metric *metrics = layout->report->summary->metrics;
    if (!metrics[METRIC_SELF_TIME].is_recorded)
        return;
    CLEANUP(free) char *detail = xformat(" in %s calls", format_count(metrics[METRIC_CALLS].total.value).text);
    print_metric(layout, METRIC_SELF_TIME, "Traced self time", detail, layout->length == REPORT_FULL ? 6 : 4);
}

static void print_peak(struct layout *layout)
{
    const struct summary *summary = layout->report->summary;
    const struct process *process = &summary->recording->processes[summary->peak_process];
    CLEANUP(buffer_deinit) struct buffer detail = {0};
    if (summary->trust->peak_error > 0 && !summary->metrics[METRIC_PEAK].is_estimated)
        buffer_printf(&detail, " (or up to %s more)", format_size(summary->trust->peak_error).text);
    if (summary->peak_time > 0)
        buffer_printf(&detail, " at %s", format_duration(summary->peak_time).text);
    if (summary->process_count > 1)
        buffer_printf(&detail, " in %s (pid %d)", process->name, (int)process->pid);
    print_metric(layout, METRIC_PEAK, "Peak heap", buffer_text(&detail), 3);
}

static void print_allocations(struct layout *layout)
{
    const struct summary *summary = layout->report->summary;
    const struct summary_metric *temporary = &summary->metrics[METRIC_TEMPORARY];
    CLEANUP(buffer_deinit) struct buffer detail = {0};
    buffer_puts(&detail, " for ");
    append_total(&detail, summary, METRIC_ALLOCATED);
    if (temporary->total.value > 0 && !temporary->is_estimated)
        buffer_printf(
            &detail, ", %s temporary",
            format_percent(percent_of(temporary->total.value, summary->metrics[METRIC_ALLOCS].total.value)).text);
    if (temporary->is_estimated)
        buffer_puts(&detail, "; ~ is sampled, ± its 95% interval");
    print_metric(layout, METRIC_ALLOCS, "Allocations", detail.data, 3);
}

static void print_leaks(struct layout *layout)
{
    const struct leaks *leaks = layout->report->leaks;
    if (!leaks) {
        print_metric(layout, METRIC_LEAKED, "Leaked", "", 3);
        return;
    }
    CLEANUP(buffer_deinit) struct buffer detail = {0};
    int64_t blocks = leaks_lost(leaks).blocks;
    if (blocks)
        buffer_printf(&detail, " in %s block%s", format_count(blocks).text, blocks == 1 ? "" : "s");
    buffer_printf(&detail, "; %s still reachable", format_size(leaks->totals[LEAK_REACHABLE].bytes).text);
    if (leaks->unscanned_count)
        buffer_printf(&detail, "; %u process%s not scanned", leaks->unscanned_count,
                      leaks->unscanned_count == 1 ? "" : "es");
    print_metric(layout, METRIC_LEAKED, "Leaked", detail.data, 3);
}

static bool is_at_end(const struct summary *summary)
{
    return summary->until == summary->recording->checkpoints[summary->recording->checkpoint_count - 1].time;
}

static char *level_title(const char *what, const struct summary *summary)
{
    return xformat("%s at %s", what, is_at_end(summary) ? "the end" : format_duration(summary->until).text);
}

/* Without a scan, what is live may or may not be lost. The few kilobytes that libc keeps get no rows. */
static void print_live(struct layout *layout)
{
    const int64_t notable = 64 << 10;
    const struct summary *summary = layout->report->summary;
    int64_t live = summary->metrics[METRIC_LIVE].total.value;
    CLEANUP(buffer_deinit) struct buffer detail = {0};
    buffer_puts(&detail, " in ");
    int64_t blocks = summary->metrics[METRIC_LIVE_BLOCKS].total.value;
    buffer_printf(&detail, "%s%s block%s%s", summary->metrics[METRIC_LIVE].is_estimated ? "~" : "",
                  format_count(blocks).text, blocks == 1 ? "" : "s",
                  is_at_end(summary) ? "; not scanned for leaks" : "");
    size_t rows = layout->length == REPORT_FULL ? 3 : live >= notable ? 2 : 0;
    CLEANUP(free) char *title = level_title("Live", summary);
    print_metric(layout, METRIC_LIVE, title, live ? detail.data : "", rows);
}

static void print_heap(struct layout *layout)
{
    print_peak(layout);
    print_allocations(layout);
    if (layout->report->summary->metrics[METRIC_LEAKED].is_recorded)
        print_leaks(layout);
    else
        print_live(layout);
}

static void print_sections(struct layout *layout)
{
    const struct summary_metric *metrics = layout->report->summary->metrics;
    print_calls(layout);
    print_cpu(layout);
    print_waits(layout);
    if (!metrics[METRIC_ALLOCS].is_recorded)
        return;
    if (!metrics[METRIC_ALLOCS].total.value && !metrics[METRIC_PEAK].total.value) {
        print_heading(layout, "Heap", metrics[METRIC_ALLOCS].is_estimated ? "no samples" : "no allocations", "");
    } else {
        print_heap(layout);
    }
    CLEANUP(free) char *mapped_title = level_title("Mapped", layout->report->summary);
    if (layout->length == REPORT_FULL && metrics[METRIC_MAPPED].total.value > metrics[METRIC_PEAK].total.value / 4)
        print_metric(layout, METRIC_MAPPED, mapped_title, " by the program itself, outside the heap", 2);
}

static void print_title(struct layout *layout)
{
    struct page *page = &layout->page;
    const struct summary *summary = layout->report->summary;
    const struct recording *recording = summary->recording;
    const struct process *main = &recording->processes[summary->main_process];
    bool failed = main->status > 0 && main->ending && !text_equal(main->ending, "exec");
    CLEANUP(free) char *ending = process_describe_ending(recording, summary->main_process);
    /* A launched program's time counts from zero, like that of its peak, and so includes its exec and loading. */
    const struct process *first = &recording->processes[summary->first_image];
    int64_t lifetime = main->ended != UNKNOWN && main->started != UNKNOWN && recording->run_count == 2
                           ? main->ended - (text_equal(first->origin, "launch") ? 0 : first->started)
                           : recording->duration;
    CLEANUP(free) char *outcome = xformat(" %s after %s", ending, format_duration(lifetime).text);
    const char *command = summary->main_process ? recording->processes[summary->first_image].command : "The program";
    page_print_cut(page, STYLE_HEADING, command, page->width - page_measure(outcome), SHORTEN_END);
    page_print(page, failed ? STYLE_BAD : STYLE_PLAIN, "%s", outcome);
    page_end_line(page);

    CLEANUP(buffer_deinit) struct buffer facts = {0};
    if (recording->run_count > 2)
        buffer_printf(&facts, "%u runs · ", recording->run_count - 1);
    if (summary->process_count > 1)
        buffer_printf(&facts, "%s processes · ", format_count(summary->process_count).text);
    buffer_printf(&facts, "%s thread%s", format_count(summary->thread_count).text,
                  summary->thread_count == 1 ? "" : "s");
    if (summary->trust->true_cpu != UNKNOWN && summary->is_whole_time)
        buffer_printf(&facts, " · %s of CPU", format_duration(summary->trust->true_cpu).text);
    if (summary->peak_rss > 0)
        buffer_printf(&facts, " · highest RSS seen %s", format_size(summary->peak_rss).text);
    if (!summary->is_whole_time)
        buffer_printf(&facts, " · from %s to %s", format_duration(summary->since).text,
                      format_duration(summary->until).text);
    page_print_wrapped(page, STYLE_DIM, 0, facts.data);
    page_end_line(page);
}

static void print_item(struct page *page, enum style style, const char *label, const char *message, const char *advice)
{
    page_print(page, style, "%s ", label);
    page_print_wrapped(page, STYLE_PLAIN, 2, message);
    page_end_line(page);
    if (advice) {
        page_print_wrapped(page, STYLE_DIM, 2, advice);
        page_end_line(page);
    }
}

/* A leak has its own section above. */
static void print_findings(struct layout *layout)
{
    enum {
        MOST_IN_SHORT = 3
    };
    bool is_full = layout->length == REPORT_FULL;
    size_t shown = 0;
    VEC_FOREACH (finding, &layout->report->findings->items) {
        if (text_equal(finding->kind, "leak") || (!is_full && shown == MOST_IN_SHORT))
            continue;
        if (!shown++) {
            page_end_line(&layout->page);
            page_print(&layout->page, STYLE_HEADING, "Findings");
            page_end_line(&layout->page);
        }
        print_item(&layout->page, STYLE_WARNING, "•", finding->message, is_full ? finding->advice : NULL);
    }
}

/* The failed repetitions are named, since the figures above leave them out. */
static void print_phases(struct layout *layout)
{
    enum {
        MAX_NAMED = 3
    };
    const struct recording *recording = layout->report->recording;
    uint32_t failed = 0;
    for (uint32_t id = 1; id < recording->phase_count; id++)
        failed += recording->phases[id].failure != NULL;
    if (recording->phase_count == 1 || layout->length == REPORT_SHORT)
        return;
    CLEANUP(free)
    char *amount = xformat("%u repetition%s", recording->phase_count - 1, recording->phase_count == 2 ? "" : "s");
    CLEANUP(free) char *detail = xformat(", %u failed", failed);
    print_heading(layout, "Phases", amount, detail);
    for (uint32_t id = 1, named = 0; id < recording->phase_count && named < MAX_NAMED; id++) {
        const struct phase *phase = &recording->phases[id];
        if (!phase->failure)
            continue;
        CLEANUP(free) char *text = xformat("%s #%lld: %s", phase->name, (long long)phase->repetition, phase->failure);
        print_item(&layout->page, STYLE_BAD, "  FAIL", text, NULL);
        named++;
    }
}

/* Rounded down, so that 100% means all. */
static void append_whole_stacks(struct buffer *out, const struct trust *trust)
{
    const struct stack_quality *cpu = &trust->cpu_stacks;
    const struct stack_quality *heap = &trust->heap_stacks;
    if (cpu->is_known || heap->is_known)
        buffer_printf(
            out, ", stacks %g%% whole",
            fmax(0, floor(1000 - 10 * fmax(cpu->incomplete + cpu->truncated, heap->incomplete + heap->truncated))) /
                10);
}

static void print_trust_line(struct page *page, const struct trust *trust)
{
    const int64_t enough_samples = 25;
    CLEANUP(buffer_deinit) struct buffer line = {0};
    buffer_printf(&line, "%s drops", trust->dropped_events ? format_compact(trust->dropped_events).text : "no");
    append_whole_stacks(&line, trust);
    if (trust->cpu_samples >= enough_samples && !isnan(trust_cpu_coverage(trust)))
        buffer_printf(&line, ", CPU %.0f%% seen", trust_cpu_coverage(trust));
    int64_t cpu = MAX(trust->runtime_cpu, 0) + MAX(trust->recorder_cpu, 0);
    int64_t memory = MAX(trust->runtime_memory, 0) + MAX(trust->recorder_memory, 0);
    if (trust->recorder_cpu != UNKNOWN)
        buffer_printf(&line, "; overhead %s, %s", format_duration(cpu).text, format_size(memory).text);
    page_print(page, trust->warning_count ? STYLE_WARNING : STYLE_GOOD, "Trust:");
    page_print_wrapped(page, STYLE_PLAIN, 7, line.data);
    page_end_line(page);
}

static void print_trust(struct layout *layout)
{
    struct page *page = &layout->page;
    const struct summary *summary = layout->report->summary;
    const struct trust *trust = summary->trust;
    page_end_line(page);
    print_trust_line(page, trust);
    for (size_t i = 0; i < trust->item_count; i++) {
        const struct trust_item *item = &trust->items[i];
        print_item(page, item->is_warning ? STYLE_WARNING : STYLE_DIM,
                   item->is_warning ? "Warning:" : "Note:", item->message, item->remedy);
    }
    for (size_t i = 0; i < summary->note_count; i++)
        print_item(page, STYLE_DIM, "Note:", summary->notes[i], NULL);
    if (trust->mostly_waiting)
        print_item(page, STYLE_WARNING, "Hint:", "mostly off the CPU; record with --wall 100 to see what it waited for",
                   NULL);
}

static void print_next(struct layout *layout)
{
    const struct report *report = layout->report;
    const char *command = report_next_command(report);
    CLEANUP(buffer_deinit) struct buffer path = {0};
    buffer_puts(&path, *report->recording->path == '-' ? "./" : "");
    escape_shell(&path, report->recording->path);
    page_print(&layout->page, STYLE_HEADING, "Next:");
    page_move_to(&layout->page, 7);
    page_print(&layout->page, STYLE_ACCENT, "sonde %s %s", command, path.data);
    page_end_line(&layout->page);
}

const char *report_next_command(const struct report *report)
{
    if (report->leaks && leaks_lost(report->leaks).blocks)
        return "leaks";
    return report->summary->metrics[METRIC_CALLS].is_recorded ? "calls" : "view";
}

void report_write_text(const struct report *report, enum report_length length, FILE *out)
{
    struct layout layout = {.report = report, .length = length, .is_measuring = true};
    page_init(&layout.page, out);
    print_sections(&layout);
    layout.is_measuring = false;
    size_t width = layout.page.width;
    layout.place_start =
        MIN(NAME_START + layout.name_width + 2, width - MIN(layout.place_width, (width - NAME_START) * 2 / 5));

    print_title(&layout);
    print_sections(&layout);
    print_phases(&layout);
    print_findings(&layout);
    print_trust(&layout);
    print_next(&layout);
}
