/* `sonde memory` for scripts: JSON and CSV. */
#include "analysis/json_known.h"
#include "text/memory/ledger_view.h"
#include "text/memory/memory_frames.h"

int64_t ledger_allocator_age(const struct ledger_point *point)
{
    return point->allocator_time == UNKNOWN ? UNKNOWN : MAX(point->time - point->allocator_time, 0);
}

static void write_point(struct json *json, const struct ledger_point *point)
{
    json_known(json, "time", point->time);
    json_known(json, "rss", point->rss);
    json_begin_object(json, "rows");
    for (unsigned row = 0; row < LEDGER_ROWS; row++)
        json_known(json, ledger_row_info(row)->key, ledger_row_value(point, row));
    json_end_object(json);
    json_double(json, "explained_percent", ledger_explained(point));
    json_known(json, "live", point->live);
    json_string(json, "live_source",
                point->live == UNKNOWN        ? NULL
                : point->live_is_counted == 1 ? "sonde"
                                              : "allocator");
    json_known(json, "mapped", point->mapped);
    json_known(json, "swap", point->swap);
    json_known(json, "highest_rss", point->highest_rss);
    json_known(json, "allocator_age", ledger_allocator_age(point));
    json_known(json, "cgroup_usage", point->cgroup_usage);
    json_known(json, "cgroup_working_set", point->cgroup_working_set);
    json_known(json, "cgroup_limit", point->cgroup_limit);
    json_known(json, "cgroup_oom_kills", point->cgroup_oom_kills);
}

static void write_source(struct json *json, const char *key, const struct ledger_source *source)
{
    json_begin_object(json, key);
    json_string(json, "name", source->name);
    json_string(json, "reason", source->reason);
    if (source->reason) {
        json_null(json, "fields");
    } else {
        json_begin_object(json, "fields");
        VEC_FOREACH (field, &source->fields)
            json_known(json, field->name, field->value);
        json_end_object(json);
    }
    json_end_object(json);
}

static void write_reading(struct json *json, const char *key, const struct ledger_reading *reading)
{
    json_begin_object(json, key);
    write_point(json, &reading->point);
    json_begin_object(json, "sources");
    for (enum ledger_source_kind kind = 0; kind < LEDGER_SOURCES; kind++)
        write_source(json, ledger_source_key(kind), &reading->sources[kind]);
    json_end_object(json);
    json_end_object(json);
}

void ledger_print_json(const struct ledger_view *view)
{
    const struct ledger *ledger = view->ledger;
    struct json json;
    output_json_begin(&json, stdout);
    json_known(&json, "pid", view->pid);
    json_string(&json, "name", view->name);
    if (view->is_snapshot)
        json_null(&json, "peak");
    else
        write_reading(&json, "peak", &ledger->peak);
    write_reading(&json, "last", &ledger->last);
    json_begin_array(&json, "timeline");
    VEC_FOREACH (point, &ledger->points) {
        json_begin_object(&json, NULL);
        write_point(&json, point);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
}

void ledger_print_csv(const struct ledger_view *view)
{
    CLEANUP(table_deinit) struct table table = {0};
#define COLUMN(name) table_column(&table, (struct column){#name});
#define CELL(name) table_figure(&table, point->name);
    LEDGER_COLUMNS(COLUMN)
    VEC_FOREACH (point, &view->ledger->points) {
        LEDGER_COLUMNS(CELL)
    }
#undef CELL
#undef COLUMN
    table_print(&table, OUTPUT_CSV, stdout);
}
