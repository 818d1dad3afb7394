#include "text/report/report_sections.h"

#include <math.h>

#include "analysis/names/abbreviate.h"
#include "analysis/names/run_names.h"
#include "base/escape.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "text/figures.h"

/* These columns are where the parts of a site's row end or begin. */
enum {
    SHARE_END = 8,
    VALUE_END = 20,
    BAR_START = 22,
    BAR_WIDTH = 8,
    NAME_START = 32,
    MAX_PLACE_WIDTH = 24
};
#define MIN_SITE_PERCENT 1.0

struct site_row {
    enum metric metric;
    struct estimate weight;
    bool is_estimated;
    double share;
    uint32_t function, file, line;
    const char *detail; /* a callee, or a state in parentheses; may be NULL */
};

static void print_amount(struct layout *layout, const struct site_row *row)
{
    layout_print_right(layout, STYLE_PLAIN, format_percent(row->share).text, SHARE_END);
    CLEANUP(free)
    char *value =
        xformat("%s%s", row->is_estimated ? "~" : "", format_metric_brief(row->metric, row->weight.value).text);
    layout_print_right(layout, STYLE_HEADING, value, VALUE_END);
    layout_move_to(layout, BAR_START);
    if (row->is_estimated)
        layout_print(layout, STYLE_DIM, "%s", format_margin(row->weight, row->metric).text);
    else
        layout_print_bar(layout, STYLE_ACCENT, row->share, BAR_WIDTH);
}

/* The name comes first; its detail gets what room is left, but a state in parentheses is given up to half of it. */
static void print_name(struct layout *layout, const char *name, const char *detail, size_t room)
{
    enum {
        ARROW_WIDTH = 3,
        MIN_DETAIL_WIDTH = 8
    };
    size_t end = layout->column + room;
    if (detail && *detail == '(')
        room -= MIN(layout_measure(detail) + ARROW_WIDTH, room / 2);
    CLEANUP(free) char *short_name = abbreviate_name(name, detail && strchr(name, '<') ? room * 2 / 3 : room);
    layout_print_cut(layout, STYLE_PLAIN, short_name, room, SHORTEN_MIDDLE);
    if (!detail || layout->column + ARROW_WIDTH + MIN(layout_measure(detail), MIN_DETAIL_WIDTH) > end)
        return;
    layout_print(layout, STYLE_DIM, *detail == '(' ? " " : " → ");
    CLEANUP(free) char *short_detail = abbreviate_name(detail, end - layout->column);
    layout_print_cut(layout, STYLE_DIM, short_detail, end - layout->column, SHORTEN_END);
}

static void print_row(struct printer *printer, const struct site_row *row)
{
    const struct recording *recording = printer->report->recording;
    const struct function *function = &recording->functions[row->function];
    CLEANUP(free)
    char *place = row->file ? xformat("%s:%u", path_basename(recording->files[row->file]), row->line)
                            : xstrdup(module_run_name(recording, function->module));
    if (printer->is_measuring) {
        size_t wanted = layout_measure(function->name) + (row->detail ? layout_measure(row->detail) + 3 : 0);
        printer->name_width = MAX(printer->name_width, wanted);
        printer->place_width = MAX(printer->place_width, MIN(layout_measure(place), MAX_PLACE_WIDTH));
        return;
    }
    struct layout *layout = &printer->layout;
    print_amount(layout, row);
    layout_move_to(layout, NAME_START);
    print_name(layout, function->name, row->detail, printer->place_start - 2 - NAME_START);
    layout_move_to(layout, printer->place_start);
    layout_print_cut(layout, STYLE_DIM, place, layout->width - printer->place_start, SHORTEN_MIDDLE);
    layout_end_line(layout);
}

void print_heading(struct printer *printer, const char *title, const char *amount, const char *detail)
{
    struct layout *layout = &printer->layout;
    if (printer->is_measuring)
        return;
    layout_end_line(layout);
    layout_print(layout, STYLE_HEADING, "%s  %s", title, amount);
    layout_print_wrapped(layout, STYLE_DIM, 2, detail);
    layout_end_line(layout);
}

static void append_total(struct buffer *out, const struct summary *summary, enum metric metric)
{
    const struct summary_metric *of = &summary->metrics[metric];
    buffer_puts(out, standing_figure(&of->standing, of->total).text);
    if (of->is_estimated && of->total.variance > 0)
        buffer_printf(out, " %s", format_margin(of->total, metric).text);
}

static bool is_at_end(const struct summary *summary)
{
    return summary->until == summary->recording->duration;
}

static void print_metric(struct printer *printer, enum metric metric, const char *title, const char *detail,
                         size_t rows)
{
    const struct summary_metric *of = &printer->report->summary->metrics[metric];
    CLEANUP(buffer_deinit) struct buffer total = {0};
    append_total(&total, printer->report->summary, metric);
    struct phrase scope = standing_scope(&of->standing, is_at_end(printer->report->summary));
    CLEANUP(free)
    char *rest = xformat("%s%s%s%s", standing_mark(&of->standing).text, detail, *scope.text ? "; " : "", scope.text);
    print_heading(printer, title, total.data, of->standing.kind == STANDING_UNKNOWN ? "" : rest);
    for (size_t i = 0; i < MIN(of->site_count, rows) && (i == 0 || of->sites[i].share >= MIN_SITE_PERCENT); i++) {
        const struct summary_site *site = &of->sites[i];
        const char *via = site->via ? printer->report->recording->functions[site->via].name : NULL;
        via = site->via_unnamed ? "unnamed code" : via;
        print_row(printer, &(struct site_row){metric, site->weight, of->is_estimated, site->share, site->function,
                                              site->file, site->line, via});
    }
}

static void print_cpu(struct printer *printer)
{
    enum {
        FEW_SAMPLES = 25
    };
    const struct summary_metric *cpu = &printer->report->summary->metrics[METRIC_CPU];
    if (!cpu->is_recorded)
        return;
    if (!cpu->samples) {
        print_heading(printer, "CPU time", cpu->standing.kind == STANDING_UNKNOWN ? "unknown" : "no samples",
                      standing_mark(&cpu->standing).text);
        return;
    }
    CLEANUP(free)
    char *detail = xformat(" in %s sample%s%s", format_count(cpu->samples).text, cpu->samples == 1 ? "" : "s",
                           cpu->samples < FEW_SAMPLES ? ", too few to rank by" : "");
    print_metric(printer, METRIC_CPU, "CPU time", detail, printer->length == REPORT_FULL ? 6 : 4);
}

static void print_wait_group(struct printer *printer, const char *title, const struct wait_group *group, size_t rows)
{
    int64_t total = state_times_total(&group->total);
    if (!group->thread_count || !total)
        return;
    const struct standing *standing = &printer->report->summary->metrics[METRIC_WALL].standing;
    CLEANUP(buffer_deinit) struct buffer detail = {0};
    buffer_puts(&detail, standing_mark(standing).text);
    if (group->thread_count > 1)
        buffer_printf(&detail, " in %u threads", group->thread_count);
    print_heading(printer, title, standing_figure(standing, (struct estimate){total}).text, buffer_text(&detail));
    for (size_t i = 0; i < MIN(group->site_count, rows); i++) {
        const struct wait_site *site = &group->sites[i];
        double share = percent_of(site->time, total);
        CLEANUP(free) char *state = xformat("(%s)", thread_state_name(site->state));
        if (share >= MIN_SITE_PERCENT)
            print_row(printer,
                      &(struct site_row){
                          METRIC_WALL, {site->time, 0}, false, share, site->function, site->file, site->line, state});
    }
}

/* A row names the lock, and the place at which it was most often held while others waited. */
static void print_locks(struct printer *printer)
{
    const struct recording *recording = printer->report->recording;
    const struct locks *locks = printer->report->findings->locks;
    if (!locks->count)
        return;
    CLEANUP(free) char *detail = xformat(" of waiting%s", standing_mark(&locks->standing).text);
    print_heading(printer, "Lock holders", standing_figure(&locks->standing, (struct estimate){locks->waited}).text,
                  detail);
    for (size_t i = 0; i < MIN(locks->count, printer->length == REPORT_FULL ? 3U : 2U); i++) {
        const struct lock *lock = locks->items.items[i];
        double share = percent_of(lock->waited, locks->waited);
        if (!lock->holders.count || share < MIN_SITE_PERCENT)
            continue;
        const struct frame *holder = stack_frame(recording, lock->holders.items[0].site);
        const char *allocator = stack_function(recording, lock->allocation_site)->name;
        CLEANUP(free) char *name = abbreviate_name(lock->allocation ? allocator : lock->name, MAX_PLACE_WIDTH);
        CLEANUP(free) char *held = xformat("(%s%s)", lock->allocation ? "lock from " : "", name);
        print_row(
            printer,
            &(struct site_row){
                METRIC_BLOCKING, {lock->waited, 0}, false, share, holder->function, holder->file, holder->line, held});
    }
}

static void print_waits(struct printer *printer)
{
    const struct wait_summary *waits = &printer->report->waits;
    if (!waits->is_recorded)
        return;
    print_locks(printer);
    print_wait_group(printer, "Main thread", &waits->main, 4);
    print_wait_group(printer, "Lock waits", &waits->locks, 3);
    print_wait_group(printer, "Other waits", &waits->others, 2);
    print_wait_group(printer, "Idle", &waits->idle, 0);
}

static void print_calls(struct printer *printer)
{
    const struct summary_metric *metrics = printer->report->summary->metrics;
    if (!metrics[METRIC_SELF_TIME].is_recorded)
        return;
    CLEANUP(free) char *detail = xformat(" in %s calls", format_count(metrics[METRIC_CALLS].total.value).text);
    print_metric(printer, METRIC_SELF_TIME, "Traced self time", detail, printer->length == REPORT_FULL ? 6 : 4);
}

static void print_peak(struct printer *printer)
{
    const struct summary *summary = printer->report->summary;
    const struct process *process = &summary->recording->processes[summary->peak_process];
    CLEANUP(buffer_deinit) struct buffer detail = {0};
    if (summary->peak_time > 0)
        buffer_printf(&detail, " at %s", format_duration(summary->peak_time).text);
    if (summary->process_count > 1)
        buffer_printf(&detail, " in %s (pid %d)", process->name, (int)process->pid);
    print_metric(printer, METRIC_PEAK, "Peak heap", buffer_text(&detail), 3);
}

static void print_allocations(struct printer *printer)
{
    const struct summary *summary = printer->report->summary;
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
    print_metric(printer, METRIC_ALLOCS, "Allocations", detail.data, 3);
}

static void print_leaks(struct printer *printer)
{
    const struct leaks *leaks = printer->report->leaks;
    if (!leaks) {
        print_metric(printer, METRIC_LEAKED, "Leaked", "", 3);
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
    print_metric(printer, METRIC_LEAKED, "Leaked", detail.data, 3);
}

static char *level_title(const char *what, const struct summary *summary)
{
    return xformat("%s at %s", what, is_at_end(summary) ? "the end" : format_duration(summary->until).text);
}

/* Without a scan, what is live may or may not be lost. The few kilobytes that libc keeps get no rows. */
static void print_live(struct printer *printer)
{
    const int64_t notable = 64 << 10;
    const struct summary *summary = printer->report->summary;
    int64_t live = summary->metrics[METRIC_LIVE].total.value;
    CLEANUP(buffer_deinit) struct buffer detail = {0};
    buffer_puts(&detail, " in ");
    int64_t blocks = summary->metrics[METRIC_LIVE_BLOCKS].total.value;
    buffer_printf(&detail, "%s%s block%s%s", summary->metrics[METRIC_LIVE].is_estimated ? "~" : "",
                  format_count(blocks).text, blocks == 1 ? "" : "s",
                  is_at_end(summary) ? "; not scanned for leaks" : "");
    size_t rows = printer->length == REPORT_FULL ? 3 : live >= notable ? 2 : 0;
    CLEANUP(free) char *title = level_title("Live", summary);
    print_metric(printer, METRIC_LIVE, title, live ? detail.data : "", rows);
}

static void print_heap(struct printer *printer)
{
    print_peak(printer);
    print_allocations(printer);
    if (printer->report->summary->metrics[METRIC_LEAKED].is_recorded)
        print_leaks(printer);
    else
        print_live(printer);
}

static void print_faults(struct printer *printer)
{
    CLEANUP(buffer_deinit) struct buffer detail = {0};
    buffer_puts(&detail, " by ");
    append_total(&detail, printer->report->summary, METRIC_PAGE_FAULTS);
    buffer_puts(&detail, " page faults");
    print_metric(printer, METRIC_FAULTED, "Faulted in", detail.data, printer->length == REPORT_FULL ? 6 : 4);
}

/* The sources after SOURCE_CALLS have no section of their own, and get this plain one for each headline metric. */
static void print_other_sources(struct printer *printer)
{
    for (enum metric metric = 0; metric < metric_count(); metric++) {
        const struct metric_info *info = metric_info(metric);
        if (info->source <= SOURCE_CALLS || !info->headline || !printer->report->summary->metrics[metric].is_recorded)
            continue;
        if (metric == METRIC_FAULTED)
            print_faults(printer);
        else
            print_metric(printer, metric, info->title, "", 3);
    }
}

void print_item(struct layout *layout, enum style style, const char *label, const char *message, const char *advice)
{
    layout_print(layout, style, "%s ", label);
    layout_print_wrapped(layout, STYLE_PLAIN, 2, message);
    layout_end_line(layout);
    if (advice) {
        layout_print_wrapped(layout, STYLE_DIM, 2, advice);
        layout_end_line(layout);
    }
}

void print_title_line(struct layout *layout, const char *title)
{
    layout_end_line(layout);
    layout_print(layout, STYLE_HEADING, "%s", title);
    layout_end_line(layout);
}

/* A short report has the first burst and the first stall. */
static void print_spikes(struct printer *printer)
{
    bool is_full = printer->length == REPORT_FULL;
    const char *previous = "";
    VEC_FOREACH (finding, &printer->report->findings->items) {
        if (printer->is_measuring || !finding->moment.thread || (!is_full && text_equal(finding->kind, previous)))
            continue;
        if (!*previous)
            print_title_line(&printer->layout, "Spikes");
        print_item(&printer->layout, STYLE_WARNING, "•", finding->message,
                   is_full || !*previous ? finding->advice : NULL);
        previous = finding->kind;
    }
}

void print_sections(struct printer *printer)
{
    const struct summary_metric *metrics = printer->report->summary->metrics;
    print_calls(printer);
    print_cpu(printer);
    print_spikes(printer);
    print_waits(printer);
    print_other_sources(printer);
    if (!metrics[METRIC_ALLOCS].is_recorded)
        return;
    const struct standing *heap = &metrics[METRIC_ALLOCS].standing;
    bool is_empty = !metrics[METRIC_ALLOCS].total.value && !metrics[METRIC_PEAK].total.value;
    if (is_empty && standing_is_flawed(heap)) {
        print_heading(printer, "Heap", standing_figure(heap, metrics[METRIC_ALLOCS].total).text,
                      standing_mark(heap).text);
    } else if (is_empty) {
        print_heading(printer, "Heap", metrics[METRIC_ALLOCS].is_estimated ? "no samples" : "no allocations", "");
    } else {
        print_heap(printer);
    }
    CLEANUP(free) char *mapped_title = level_title("Mapped", printer->report->summary);
    if (printer->length == REPORT_FULL && metrics[METRIC_MAPPED].total.value > metrics[METRIC_PEAK].total.value / 4)
        print_metric(printer, METRIC_MAPPED, mapped_title, " by the program itself, outside the heap", 2);
}

void printer_init(struct printer *printer, const struct report *report, enum report_length length, FILE *out)
{
    *printer = (struct printer){.report = report, .length = length, .is_measuring = true};
    layout_init(&printer->layout, out);
    print_sections(printer);
    printer->is_measuring = false;
    size_t width = printer->layout.width;
    printer->place_start =
        MIN(NAME_START + printer->name_width + 2, width - MIN(printer->place_width, (width - NAME_START) * 2 / 5));
}
