#include "text/figures.h"

#include "analysis/json_known.h"
#include "base/files.h"

static enum cell_type cell_type_of(enum metric metric)
{
    enum metric_unit unit = metric_info(metric)->unit;
    return unit == METRIC_UNIT_NANOSECONDS ? CELL_DURATION : unit == METRIC_UNIT_BYTES ? CELL_BYTES : CELL_COUNT;
}

static const char *suffixed(struct table *table, const char *key, const char *suffix)
{
    CLEANUP(free) char *name = xformat("%s_%s", key, suffix);
    return intern_text(&table->strings, name);
}

void figures_add_columns(struct table *table, const struct profile *profile, const char *key, const char *title)
{
    enum cell_type type = cell_type_of(profile->metric);
    table_column(table, (struct column){key, title, type, .is_signed = metric_info(profile->metric)->is_signed});
    if (profile->is_estimated) {
        table_column(table,
                     (struct column){NULL, title ? "95%" : NULL, CELL_TEXT, .style = STYLE_DIM, .keep_whole = true});
        table_column(table, (struct column){suffixed(table, key, "low"), NULL, type});
        table_column(table, (struct column){suffixed(table, key, "high"), NULL, type});
    }
    table_column(table, (struct column){suffixed(table, key, "percent"), title ? "%" : NULL, CELL_PERCENT});
}

void figures_add_cells(struct table *table, const struct profile *profile, struct estimate weight)
{
    table_int(table, weight.value);
    if (!weight.value)
        table_show_as(table, "-");
    if (profile->is_estimated) {
        CLEANUP(free) char *shown = xformat("~%s", format_metric(profile->metric, weight.value).text);
        if (weight.value)
            table_show_as(table, shown);
        table_text(table, format_margin(weight, profile->metric).text);
        table_int(table, estimate_interval(weight, profile->metric).low);
        table_int(table, estimate_interval(weight, profile->metric).high);
    }
    table_real(table, profile_share(profile, weight.value));
    if (!weight.value)
        table_show_as(table, "");
}

void figures_add_place_columns(struct table *table, const char *title)
{
    table_column(table, (struct column){NULL, title, CELL_TEXT, .shorten = SHORTEN_START, .style = STYLE_DIM});
    table_column(table, (struct column){"file", NULL, CELL_TEXT});
    table_column(table, (struct column){"line", NULL, CELL_NUMBER});
    table_column(table, (struct column){"module", NULL, CELL_TEXT});
}

void figures_add_place(struct table *table, const char *file, uint32_t line, const char *module)
{
    figures_add_place_of(table, &(struct group_label){.file = file, .line = line, .module = module});
}

void figures_add_place_of(struct table *table, const struct group_label *label)
{
    const char *file = label->file, *module = label->module;
    uint32_t line = label->line;
    if (file && line)
        table_textf(table, "%s:%u", path_basename(file), line);
    else
        table_text(table, path_basename(file ?: label->module_name ?: module ?: ""));
    table_text(table, file);
    if (line)
        table_int(table, line);
    else
        table_null(table);
    table_text(table, module);
}

static void print_json(const struct table *table, const struct profile *profile, const char *view, size_t omitted_rows)
{
    struct json json;
    output_json_begin(&json, stdout);
    json_string(&json, "file", profile->recording->path);
    json_string(&json, "state", recording_state_name(profile->recording->state));
    json_string(&json, "metric", metric_info(profile->metric)->name);
    json_string(&json, "unit", metric_unit_name(profile->metric));
    json_string(&json, "by", view);
    json_int(&json, "since", profile->since);
    json_int(&json, "until", profile->until);
    json_known(&json, "total", standing_value(&profile->standing, profile->total.value));
    standing_write_json(&json, "standing", &profile->standing, &profile->total);
    json_bool(&json, "estimated", profile->is_estimated);
    if (profile->is_estimated) {
        json_int(&json, "total_low", estimate_interval(profile->total, profile->metric).low);
        json_int(&json, "total_high", estimate_interval(profile->total, profile->metric).high);
    }
    if (profile->samples)
        json_int(&json, "samples", profile->samples);
    json_begin_array(&json, "notes");
    for (size_t i = 0; i < profile->note_count; i++)
        json_string(&json, NULL, profile->notes[i]);
    json_end_array(&json);
    json_uint(&json, "omitted_rows", omitted_rows);
    table_write_json(table, &json, "rows");
    json_end_object(&json);
}

static void print_total(const struct profile *profile)
{
    const struct recording *recording = profile->recording;
    enum metric metric = profile->metric;
    const struct standing *standing = &profile->standing;
    style_print(stdout, STYLE_HEADING, "%s  %s", metric_info(metric)->title,
                standing_figure(standing, profile->total).text);
    if (standing->kind == STANDING_UNKNOWN) {
        putchar('\n');
        return;
    }
    style_print(stdout, standing_is_flawed(standing) ? STYLE_WARNING : STYLE_DIM, "%s", standing_mark(standing).text);
    if (profile->is_estimated && profile->total.value) {
        struct interval interval = estimate_interval(profile->total, metric);
        style_print(stdout, STYLE_DIM, " (estimated; 95%% interval %s to %s)", format_metric(metric, interval.low).text,
                    format_metric(metric, interval.high).text);
    } else if (profile->is_estimated) {
        style_print(stdout, STYLE_DIM, " (estimated; no sample)");
    }
    if (profile->samples)
        style_print(stdout, STYLE_DIM, " in %s sample%s", format_count(profile->samples).text,
                    profile->samples == 1 ? "" : "s");
    if (metric == METRIC_PEAK && profile->peak_time > 0)
        style_print(stdout, STYLE_DIM, " at %s", format_duration(profile->peak_time).text);
    if (metric == METRIC_PEAK && recording->process_count > 2)
        style_print(stdout, STYLE_DIM, " in %s (pid %d)", recording->processes[profile->peak_process].name,
                    (int)recording->processes[profile->peak_process].pid);
    struct phrase scope = standing_scope(standing, profile->until == recording->duration);
    if (*scope.text)
        style_print(stdout, STYLE_DIM, ", %s", scope.text);
    putchar('\n');
}

void figures_print(struct table *table, const struct profile *profile, const char *view, size_t omitted_rows,
                   enum output_format format)
{
    if (format == OUTPUT_JSON) {
        print_json(table, profile, view, omitted_rows);
    } else if (format == OUTPUT_CSV) {
        figures_mark_table(table, &profile->standing);
        table_print(table, format, stdout);
    } else {
        print_total(profile);
        if (table_row_count(table)) {
            putchar('\n');
            table_print_aligned(table, stdout);
        }
    }
}

void figures_explain_charge(const struct selection *selection, FILE *out)
{
    if (selection->charge == CHARGE_SITE)
        style_print(out, STYLE_DIM, "Libraries and wrappers count as their caller; --all-frames shows them\n");
}
