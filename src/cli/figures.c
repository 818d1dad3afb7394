#include "cli/figures.h"

#include <ctype.h>
#include <math.h>

#include "base/files.h"
#include "base/text.h"

struct formatted format_metric(enum metric metric, int64_t value)
{
    switch (metric_info(metric)->unit) {
    case METRIC_UNIT_NANOSECONDS:
        return format_duration(value);
    case METRIC_UNIT_BYTES:
        return format_size(value);
    default:
        return format_count(value);
    }
}

struct formatted format_metric_brief(enum metric metric, int64_t value)
{
    bool is_long = metric_info(metric)->unit == METRIC_UNIT_COUNT && magnitude(value) >= 10000000;
    return is_long ? format_compact(value) : format_metric(metric, value);
}

struct formatted format_margin(struct estimate estimate, enum metric metric)
{
    struct formatted out = {""};
    double value = (double)estimate.value;
    double percent = 100 * ((double)estimate_interval(estimate, metric).high - value) / fabs(value);
    if (estimate.value)
        snprintf(out.text, sizeof out.text, "±%.*f%%", percent < 1 ? 1 : 0, fmin(percent, 9999));
    return out;
}

/* The end of the argument list that opens at `open`, or NULL if it never closes. */
static const char *closing_bracket(const char *open)
{
    size_t depth = 0;
    for (const char *at = open; *at; at++) {
        depth += *at == '<';
        if (*at == '>' && at[-1] != '-' && --depth == 0)
            return at;
    }
    return NULL;
}

char *abbreviate_name(const char *name, size_t width)
{
    if (strlen(name) <= width)
        return xstrdup(name);
    struct buffer out = {0};
    for (const char *at = name; *at; at++) {
        /* Arguments follow a word. That leaves alone operator< and Rust's <Type as Trait>::method. */
        bool opens = *at == '<' && at > name && (isalnum((unsigned char)at[-1]) || at[-1] == '_') &&
                     !text_ends_with(buffer_text(&out) + out.length - MIN(out.length, strlen("operator")), "operator");
        const char *close = opens ? closing_bracket(at) : at;
        if (!close) {
            buffer_puts(&out, at);
            break;
        }
        if (opens)
            buffer_puts(&out, "<" UTF8_ELLIPSIS);
        at = close;
        buffer_putc(&out, *at);
    }
    return buffer_take(&out);
}

size_t figures_name_width(void)
{
    return style_width(stdout) ? style_width(stdout) * 2 / 5 : SIZE_MAX;
}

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

void figures_add_place_columns(struct table *table)
{
    table_column(table, (struct column){NULL, "Where", CELL_TEXT, .shorten = SHORTEN_START, .style = STYLE_DIM});
    table_column(table, (struct column){"file", NULL, CELL_TEXT});
    table_column(table, (struct column){"line", NULL, CELL_NUMBER});
    table_column(table, (struct column){"module", NULL, CELL_TEXT});
}

void figures_add_place(struct table *table, const char *file, uint32_t line, const char *module)
{
    if (file && line)
        table_textf(table, "%s:%u", path_basename(file), line);
    else
        table_text(table, path_basename(file ? file : module ? module : ""));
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
    json_int(&json, "total", profile->total.value);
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
    style_print(stdout, STYLE_HEADING, "%s  %s%s", metric_info(metric)->title, profile->is_estimated ? "~" : "",
                format_metric(metric, profile->total.value).text);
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
    putchar('\n');
}

void figures_print(const struct table *table, const struct profile *profile, const char *view, size_t omitted_rows,
                   enum output_format format)
{
    if (format == OUTPUT_JSON) {
        print_json(table, profile, view, omitted_rows);
    } else if (format == OUTPUT_CSV) {
        table_print(table, format, stdout);
    } else {
        print_total(profile);
        if (table_row_count(table)) {
            putchar('\n');
            table_print_aligned(table, stdout);
        }
    }
}
