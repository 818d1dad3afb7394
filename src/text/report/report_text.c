/* The report as text for people. It fits one screen of 80 columns. */
#include <math.h>

#include "analysis/labels/labels.h"
#include "analysis/time/clock.h"
#include "base/escape.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "text/figures.h"
#include "text/report/report_sections.h"

static void print_title(struct printer *printer)
{
    struct layout *layout = &printer->layout;
    const struct summary *summary = printer->report->summary;
    const struct recording *recording = summary->recording;
    const struct process *main = &recording->processes[summary->main_process];
    bool failed = main->status > 0 && main->ending && !text_equal(main->ending, "exec");
    CLEANUP(free) char *ending = process_describe_ending(recording, summary->main_process);
    int64_t lifetime = process_lifetime(recording, summary->first_image);
    CLEANUP(free) char *outcome = xformat(" %s after %s", ending, format_duration(lifetime).text);
    const char *command = summary->main_process ? recording->processes[summary->first_image].command : "The program";
    layout_print_cut(layout, STYLE_HEADING, command, layout->width - layout_measure(outcome), SHORTEN_END);
    layout_print(layout, failed ? STYLE_BAD : STYLE_PLAIN, "%s", outcome);
    layout_end_line(layout);

    CLEANUP(buffer_deinit) struct buffer facts = {0};
    if (recording->run_count > 2)
        buffer_printf(&facts, "%u runs · ", recording->run_count - 1);
    if (summary->process_count > 1)
        buffer_printf(&facts, "%s processes · ", format_count(summary->process_count).text);
    buffer_printf(&facts, "%s thread%s", format_count(summary->thread_count).text,
                  summary->thread_count == 1 ? "" : "s");
    if (summary->trust->cpu.by_kernel != UNKNOWN && summary->is_whole_time)
        buffer_printf(&facts, " · %s of CPU", format_duration(summary->trust->cpu.by_kernel).text);
    if (summary->peak_rss > 0)
        buffer_printf(&facts, " · highest RSS seen %s", format_size(summary->peak_rss).text);
    bool is_narrow = summary->until - summary->since < summary->until / 10;
    struct formatted (*format)(int64_t) = is_narrow ? format_instant : format_duration;
    if (!summary->is_whole_time)
        buffer_printf(&facts, " · from %s to %s", format(summary->since).text, format(summary->until).text);
    layout_print_wrapped(layout, STYLE_DIM, 0, facts.data);
    layout_end_line(layout);
}

static bool has_section(const struct finding *finding)
{
    return text_equal(finding->kind, "leak") || text_equal(finding->kind, "deadlock") ||
           text_equal(finding->kind, "contention");
}

static void print_deadlocks(struct printer *printer)
{
    VEC_FOREACH (finding, &printer->report->findings->items) {
        if (text_equal(finding->kind, "deadlock")) {
            layout_print_wrapped(&printer->layout, STYLE_BAD, 0, finding->message);
            layout_end_line(&printer->layout);
            layout_end_line(&printer->layout);
        }
    }
}

/* The findings about leaks, locks and spikes are left out here, because they have their own sections above. */
static void print_findings(struct printer *printer)
{
    enum {
        MOST_IN_SHORT = 3
    };
    bool is_full = printer->length == REPORT_FULL;
    size_t shown = 0;
    VEC_FOREACH (finding, &printer->report->findings->items) {
        if (has_section(finding) || finding->moment.thread || (!is_full && shown == MOST_IN_SHORT))
            continue;
        if (!shown++)
            print_title_line(&printer->layout, "Findings");
        print_item(&printer->layout, STYLE_WARNING, "•", finding->message, is_full ? finding->advice : NULL);
    }
}

/* The failed repetitions are named, since the figures above leave them out. */
static void print_phases(struct printer *printer)
{
    enum {
        MAX_NAMED = 3
    };
    const struct recording *recording = printer->report->recording;
    uint32_t failed = 0;
    for (uint32_t id = 1; id < recording->phase_count; id++)
        failed += recording->phases[id].failure != NULL;
    if (recording->phase_count == 1 || printer->length == REPORT_SHORT)
        return;
    CLEANUP(free)
    char *amount = xformat("%u repetition%s", recording->phase_count - 1, recording->phase_count == 2 ? "" : "s");
    CLEANUP(free) char *detail = xformat(", %u failed", failed);
    print_heading(printer, "Phases", amount, detail);
    for (uint32_t id = 1, named = 0; id < recording->phase_count && named < MAX_NAMED; id++) {
        const struct phase *phase = &recording->phases[id];
        if (!phase->failure)
            continue;
        CLEANUP(free) char *text = xformat("%s #%lld: %s", phase->name, (long long)phase->repetition, phase->failure);
        print_item(&printer->layout, STYLE_BAD, "  FAIL", text, NULL);
        named++;
    }
}

static void print_labels(struct printer *printer)
{
    label_key_vec keys = {0};
    labels_list_keys(printer->report->recording, &keys);
    if (keys.count) {
        CLEANUP(buffer_deinit) struct buffer names = {0};
        VEC_FOREACH (key, &keys)
            buffer_printf(&names, "%s%s", names.length ? ", " : "", *key);
        CLEANUP(free) char *first = xformat("label:%s", keys.items[0]);
        CLEANUP(buffer_deinit) struct buffer command = {0};
        buffer_puts(&command, "  see sonde top --by ");
        escape_shell(&command, first);
        print_heading(printer, "Labels", names.data, command.data);
    }
    vec_deinit(&keys);
}

/* The percentage is rounded down, so that 100% really means all stacks. */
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

static void print_trust_line(struct layout *layout, const struct trust *trust)
{
    const int64_t enough_samples = 25;
    CLEANUP(buffer_deinit) struct buffer line = {0};
    buffer_printf(&line, "%s drops", trust->dropped_events ? format_compact(trust->dropped_events).text : "no");
    append_whole_stacks(&line, trust);
    if (trust->cpu_samples >= enough_samples && !isnan(coverage_percent(&trust->cpu)))
        buffer_printf(&line, ", CPU %.0f%% seen", coverage_percent(&trust->cpu));
    int64_t cpu = MAX(trust->cpu.in_runtime, 0) + MAX(trust->recorder_cpu, 0);
    int64_t memory = MAX(trust->runtime_memory, 0) + MAX(trust->recorder_memory, 0);
    if (trust->recorder_cpu != UNKNOWN)
        buffer_printf(&line, "; overhead %s, %s", format_duration(cpu).text, format_size(memory).text);
    layout_print(layout, trust->warning_count ? STYLE_WARNING : STYLE_GOOD, "Trust:");
    layout_print_wrapped(layout, STYLE_PLAIN, 7, line.data);
    layout_end_line(layout);
}

static void print_trust(struct printer *printer)
{
    struct layout *layout = &printer->layout;
    const struct summary *summary = printer->report->summary;
    const struct trust *trust = summary->trust;
    layout_end_line(layout);
    print_trust_line(layout, trust);
    for (size_t i = 0; i < trust->item_count; i++) {
        const struct trust_item *item = &trust->items[i];
        print_item(layout, item->is_warning ? STYLE_WARNING : STYLE_DIM,
                   item->is_warning ? "Warning:" : "Note:", item->message, item->remedy);
    }
    for (size_t i = 0; i < summary->doubt_count; i++) {
        const struct standing *doubt = summary->doubts[i];
        print_item(layout, doubt->is_warning ? STYLE_WARNING : STYLE_DIM,
                   doubt->is_warning ? "Warning:" : "Note:", doubt->reason, *doubt->remedy ? doubt->remedy : NULL);
    }
    for (size_t i = 0; i < summary->note_count; i++)
        print_item(layout, STYLE_DIM, "Note:", summary->notes[i], NULL);
    if (trust->mostly_waiting)
        print_item(layout, STYLE_WARNING,
                   "Hint:", "mostly off the CPU; record with --wall 100 to see what it waited for", NULL);
}

static void print_next(struct printer *printer)
{
    const struct report *report = printer->report;
    const char *command = report_next_command(report);
    CLEANUP(buffer_deinit) struct buffer path = {0};
    buffer_puts(&path, *report->recording->path == '-' ? "./" : "");
    escape_shell(&path, report->recording->path);
    layout_print(&printer->layout, STYLE_HEADING, "Next:");
    layout_move_to(&printer->layout, 7);
    layout_print(&printer->layout, STYLE_ACCENT, "sonde %s %s", command, path.data);
    layout_end_line(&printer->layout);
}

const char *report_next_command(const struct report *report)
{
    if (report->findings->locks->deadlocks.count)
        return "locks";
    if (report->leaks && leaks_lost(report->leaks).blocks)
        return "leaks";
    if (report->summary->metrics[METRIC_RETAINED].is_recorded)
        return "retained";
    return report->summary->metrics[METRIC_CALLS].is_recorded ? "calls" : "view";
}

void report_write_text(const struct report *report, enum report_length length, FILE *out)
{
    struct printer printer;
    printer_init(&printer, report, length, out);
    print_deadlocks(&printer);
    print_title(&printer);
    print_sections(&printer);
    print_phases(&printer);
    print_labels(&printer);
    print_findings(&printer);
    print_trust(&printer);
    print_next(&printer);
}
