/* sonde report: one screen about a recording. */
#include "analysis/names/run_names.h"
#include "cli/command.h"
#include "cli/output_options.h"
#include "cli/reading.h"
#include "text/figures.h"
#include "text/report/report.h"

static void report_deinit(struct report *report)
{
    summary_destroy(report->summary);
    if (report->findings)
        findings_destroy(report->findings);
    if (report->leaks)
        leaks_destroy(report->leaks);
}
DEFINE_DEINIT(report_deinit, struct report)

static struct error *report_init(struct report *report, const struct recording *recording,
                                 const struct selection *selection)
{
    *report = (struct report){.recording = recording};
    TRY(summary_create(recording, selection, &report->summary));
    TRY(findings_read(recording, selection, &report->findings));
    if (report->summary->metrics[METRIC_LEAKED].standing.kind != STANDING_UNKNOWN && !(selection && selection->phase))
        TRY(leaks_read(recording, selection, NULL, &report->leaks));
    if (report->summary->metrics[METRIC_WALL].is_recorded)
        TRY(wait_summary_read(recording, selection, &report->waits));
    return NULL;
}

struct error *report_print_short(const char *path)
{
    CLEANUP(recording_close) struct recording *recording = NULL;
    TRY(recording_open(path, &recording));
    recording_use_run_names(recording);
    CLEANUP(report_deinit) struct report report;
    TRY(report_init(&report, recording, NULL));
    fputc('\n', stderr);
    report_write_text(&report, REPORT_SHORT, stderr);
    return NULL;
}

static void add_csv_row(struct table *table, const struct recording *recording, const struct standing *standing,
                        struct estimate weight, const struct summary_site *site)
{
    enum metric metric = standing->metric;
    bool is_heap = metric_info(metric)->source == SOURCE_HEAP;
    struct interval interval =
        standing_interval(standing, (struct estimate){weight.value, is_heap ? weight.variance : 0});
    const struct function *function = &recording->functions[site ? site->function : 0];
    table_text(table, metric_info(metric)->name);
    table_text(table, metric_unit_name(metric));
    figures_add_known(table, standing_value(standing, weight.value));
    figures_add_known(table, interval.low);
    figures_add_known(table, interval.high);
    table_text(table, site ? function->name : NULL);
    figures_add_place(table, site && site->file ? recording->files[site->file] : NULL, site ? site->line : 0,
                      function->module ? recording->modules[function->module].path : NULL);
    table_text(table,
               standing_name(site && weight.variance > 0 ? MAX(standing->kind, STANDING_ESTIMATED) : standing->kind));
}

/* For each metric a row with its total and no name, then its sites. */
static void write_csv(const struct summary *summary)
{
    static const char *const keys[] = {"metric", "unit", "value", "low", "high", "name"};
    CLEANUP(table_deinit) struct table table = {0};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        table_column(&table, (struct column){keys[i]});
    figures_add_place_columns(&table, PLACE_OF_COST);
    table_column(&table, (struct column){"standing"});
    for (enum metric metric = 0; metric < metric_count(); metric++) {
        const struct summary_metric *of = &summary->metrics[metric];
        if (of->is_recorded)
            add_csv_row(&table, summary->recording, &of->standing, of->total, NULL);
        for (size_t i = 0; i < of->site_count; i++)
            add_csv_row(&table, summary->recording, &of->standing, of->sites[i].weight, &of->sites[i]);
    }
    table_print(&table, OUTPUT_CSV, stdout);
    for (size_t i = 0; i < summary->trust->warning_count; i++)
        print_warning("%s", summary->trust->items[i].message);
    for (size_t i = 0; i < summary->doubt_count; i++)
        (summary->doubts[i]->is_warning ? print_warning : print_note)("%s", summary->doubts[i]->reason);
    for (size_t i = 0; i < summary->note_count; i++)
        print_note("%s", summary->notes[i]);
}

static struct error *run(struct invocation *invocation)
{
    enum output_format format;
    TRY(output_format_of(invocation, &format));
    CLEANUP(reading_deinit) struct reading reading;
    TRY(reading_open(&reading, invocation, invocation_operand(invocation, 0)));
    if (format == OUTPUT_TEXT)
        recording_use_run_names(reading.recording);
    CLEANUP(report_deinit) struct report report;
    TRY(report_init(&report, reading.recording, &reading.selection));
    if (format == OUTPUT_JSON)
        report_write_json(&report, stdout);
    else if (format == OUTPUT_CSV)
        write_csv(report.summary);
    else
        report_write_text(&report, REPORT_FULL, stdout);
    return NULL;
}

const struct command command_report = {
    .name = "report",
    .section = SECTION_READ,
    .rank = 10,
    .summary = "Show one screen: totals, top sites, findings, how far to trust it",
    .operands = "[FILE]",
    .description = "Time and memory are charged to the innermost function of your own code; the callee that does most "
                   "of the work follows an arrow. Without FILE, the newest recording here is read.",
    .examples = {{"sonde report", "The newest recording here"},
                 {"sonde report build.sonde --process cc1plus", "One program of a build"}},
    .groups = {SELECTION_OPTIONS, &output_options},
    .max_operands = 1,
    .completes = COMPLETE_RECORDING,
    .run = run,
};
