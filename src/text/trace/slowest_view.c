#include "text/trace/slowest_view.h"

#include "analysis/json_known.h"
#include "analysis/names/abbreviate.h"
#include "analysis/wall/waits.h"
#include "base/files.h"
#include "base/units.h"
#include "text/figures.h"

enum {
    MOST_PARTS = 4, /* of one call, for people */
    NAME_WIDTH = 60,
    OUTER_NAMES = 3, /* A long path keeps this many functions at its start, and this many at its end. */
    INNER_NAMES = 2,
    LEAST_SHARE = 5, /* percent */
};

/* ---- For people ---- */

static char *describe_path(const struct recording *recording, const struct slowest_call *call,
                           const struct call_part *part)
{
    CLEANUP(vec_deinit) function_path path = call_part_path(recording, call, part);
    struct buffer text = {0};
    for (size_t i = 0; i < path.count; i++) {
        bool is_left_out =
            path.count > OUTER_NAMES + INNER_NAMES + 1 && i >= OUTER_NAMES && i + INNER_NAMES < path.count;
        CLEANUP(free) char *name = abbreviate_name(recording->functions[path.items[i]].name, NAME_WIDTH);
        if (!is_left_out || i == OUTER_NAMES)
            buffer_printf(&text, "%s%s", i ? " → " : "", is_left_out ? "…" : name);
    }
    return buffer_take(&text);
}

static void add_part(struct table *table, const struct slowest_call *call, int64_t time, const char *state,
                     const char *path)
{
    table_textf(table, "%3.0f%%", percent_of(time, call->stored.duration));
    table_text(table, state);
    table_text(table, path);
}

/* Returns whether much of the call's time is in no sample. */
static bool print_parts(const struct recording *recording, const struct slowest_call *call)
{
    CLEANUP(table_deinit) struct table table = {.indent = 12, .headerless = true};
    table_column(&table, (struct column){NULL, "Share", CELL_TEXT, .keep_whole = true});
    table_column(&table, (struct column){NULL, "State", CELL_TEXT, .style = STYLE_DIM, .keep_whole = true});
    table_column(&table, (struct column){NULL, "Path", CELL_TEXT, .shorten = SHORTEN_MIDDLE});
    int64_t rest = 0;
    for (size_t i = 0; i < call->parts.count; i++) {
        const struct call_part *part = &call->parts.items[i];
        if (i >= MOST_PARTS || (i && percent_of(part->time, call->stored.duration) < LEAST_SHARE)) {
            rest += part->time;
            continue;
        }
        CLEANUP(free) char *path = describe_path(recording, call, part);
        add_part(&table, call, part->time, thread_state_title(part->state), path ?: "");
    }
    if (percent_of(rest, call->stored.duration) >= LEAST_SHARE)
        add_part(&table, call, rest, "elsewhere", "");
    bool has_gap = percent_of(call->unsampled, call->stored.duration) >= LEAST_SHARE;
    if (has_gap && call->parts.count)
        add_part(&table, call, call->unsampled, "in no sample", "");
    if (call->parts.count)
        table_print_aligned(&table, stdout);
    return has_gap;
}

static void print_heading(const struct recording *recording, const struct slowest_call *call)
{
    const struct thread *thread = &recording->threads[call->stored.thread];
    CLEANUP(free) char *name = abbreviate_name(recording->functions[call->site.function].name, NAME_WIDTH);
    style_print(stdout, STYLE_HEADING, "%9s  %s", format_duration(call->stored.duration).text, name);
    style_print(stdout, STYLE_PLAIN, "  at %.6f s on %s (%lld)", (double)call->stored.start / 1e9, thread->name,
                (long long)thread->tid);
    if (call->stored.phase)
        style_print(stdout, STYLE_PLAIN, " in phase %s", recording->phases[call->stored.phase].name);
    if (call->site.file)
        style_print(stdout, STYLE_DIM, ", from %s:%u", path_basename(recording->files[call->site.file]),
                    call->site.line);
    if (call->cpu_samples)
        style_print(stdout, STYLE_DIM, ", %s CPU sample%s", format_count(call->cpu_samples).text,
                    call->cpu_samples == 1 ? "" : "s");
    style_print(stdout, STYLE_WARNING, "%s\n", call->stored.is_abandoned ? ", not seen to return" : "");
}

static void print_text(const struct slowest *slowest)
{
    bool has_gap = false, lacks_times = false;
    VEC_FOREACH (call, &slowest->calls) {
        print_heading(slowest->recording, call);
        has_gap |= !call->lacks_times && print_parts(slowest->recording, call);
        lacks_times |= call->lacks_times;
    }
    if (!slowest->calls.count)
        style_print(stdout, STYLE_PLAIN, "No call that was kept is in the selection.\n");
    if (has_gap || lacks_times)
        putchar('\n');
    if (has_gap)
        style_wrap(stdout, STYLE_DIM, 0,
                   slowest->knows_waits
                       ? "Time that is in no sample went by between two samples, or while another thread had the CPU. "
                         "Higher rates of --cpu and --wall show more."
                       : "Time that is in no sample went by in a wait, or between two samples. Record with --wall 1000 "
                         "and a higher rate of --cpu to see more.");
    if (lacks_times)
        style_wrap(
            stdout, STYLE_DIM, 0,
            "Around some calls the times of samples were thinned or not kept; --sample-times gives them more room.");
}

/* ---- For programs ---- */

static void write_parts(struct json *json, const struct recording *recording, const struct slowest_call *call)
{
    json_begin_array(json, "parts");
    VEC_FOREACH (part, &call->parts) {
        CLEANUP(vec_deinit) function_path path = call_part_path(recording, call, part);
        json_begin_object(json, NULL);
        json_string(json, "state", thread_state_name(part->state));
        json_int(json, "time", part->time);
        json_begin_array(json, "stack");
        VEC_FOREACH (function, &path)
            json_string(json, NULL, recording->functions[*function].name);
        json_end_array(json);
        json_end_object(json);
    }
    json_end_array(json);
}

static void print_json(const struct slowest *slowest, const struct standing *standing)
{
    const struct recording *recording = slowest->recording;
    struct json json;
    output_json_begin(&json, stdout);
    json_string(&json, "unit", "ns");
    standing_write_json(&json, "standing", standing, NULL);
    json_known(&json, "not_kept_below", slowest->floor ?: UNKNOWN);
    json_begin_array(&json, "rows");
    VEC_FOREACH (call, &slowest->calls) {
        const struct thread *thread = &recording->threads[call->stored.thread];
        json_begin_object(&json, NULL);
        json_string(&json, "name", recording->functions[call->site.function].name);
        json_int(&json, "duration", call->stored.duration);
        json_int(&json, "start", call->stored.start);
        json_int(&json, "end", call->stored.end);
        json_int(&json, "pid", recording->processes[thread->process].pid);
        json_int(&json, "tid", thread->tid);
        json_string(&json, "thread", thread->name);
        json_string(&json, "phase", call->stored.phase ? recording->phases[call->stored.phase].name : NULL);
        json_string(&json, "file", call->site.file ? recording->files[call->site.file] : NULL);
        json_known(&json, "line", call->site.line ? (int64_t)call->site.line : UNKNOWN);
        json_bool(&json, "abandoned", call->stored.is_abandoned);
        json_int(&json, "cpu_samples", call->cpu_samples);
        json_int(&json, "unsampled", call->unsampled);
        write_parts(&json, recording, call);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
}

static void print_csv(const struct slowest *slowest, const struct standing *standing)
{
    static const char *const keys[] = {"name", "duration", "start",      "end",           "pid",
                                       "tid",  "thread",   "part_state", "part_function", "part_time"};
    const struct recording *recording = slowest->recording;
    CLEANUP(table_deinit) struct table table = {0};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        table_column(&table, (struct column){keys[i]});
    VEC_FOREACH (call, &slowest->calls) {
        const struct thread *thread = &recording->threads[call->stored.thread];
        const struct call_part *part = call->parts.count ? call->parts.items : NULL;
        table_text(&table, recording->functions[call->site.function].name);
        table_int(&table, call->stored.duration);
        table_int(&table, call->stored.start);
        table_int(&table, call->stored.end);
        table_int(&table, recording->processes[thread->process].pid);
        table_int(&table, thread->tid);
        table_text(&table, thread->name);
        table_text(&table, part ? thread_state_name(part->state) : NULL);
        table_text(&table, part && part->function ? recording->functions[part->function].name : NULL);
        figures_add_known(&table, part ? part->time : UNKNOWN);
    }
    figures_mark_table(&table, standing);
    table_print(&table, OUTPUT_CSV, stdout);
}

void slowest_print(const struct slowest *slowest, const struct standing *standing, enum output_format format)
{
    if (format == OUTPUT_JSON)
        print_json(slowest, standing);
    else if (format == OUTPUT_CSV)
        print_csv(slowest, standing);
    else
        print_text(slowest);
    fflush(stdout);
    if (slowest->floor)
        print_note("calls that took less than %s were not kept one by one", format_duration(slowest->floor).text);
}
