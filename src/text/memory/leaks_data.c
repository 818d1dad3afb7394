/* `sonde leaks` for scripts: JSON and CSV. */
#include <inttypes.h>

#include "analysis/json_known.h"
#include "text/figures.h"
#include "text/memory/leaks_view.h"
#include "text/memory/memory_frames.h"

bool leaks_view_next(const struct leaks_view *view, struct leak_entry *entry)
{
    const struct leak *items = view->leaks->items.items;
    for (size_t index = entry->leak ? (size_t)(entry->leak - items) + 1 : 0; index < view->leaks->items.count;
         index++) {
        entry->rank = index && items[index - 1].kind == items[index].kind ? entry->rank + 1 : 0;
        entry->leak = &items[index];
        if (view->blocks && view->blocks->count) {
            const struct leak_block *end = view->blocks->items + view->blocks->count;
            entry->blocks = index ? entry->blocks + entry->block_count : view->blocks->items;
            for (entry->block_count = 0;
                 entry->blocks + entry->block_count < end && entry->blocks[entry->block_count].leak == index;)
                entry->block_count++;
        }
        bool is_empty = entry->leak->amount.blocks <= 0 && entry->leak->amount.bytes <= 0;
        if (!is_empty && (view->with_reachable || entry->leak->kind != LEAK_REACHABLE) &&
            (!view->limit || entry->rank < view->limit))
            return true;
    }
    return false;
}

static const char *verdict_name(const struct growth_site *site)
{
    return site->verdict == GROWTH_STEADY ? "growing" : "levelled";
}

/* ---- JSON ---- */

static void write_bytes(struct json *json, struct estimate bytes)
{
    json_int(json, "bytes", bytes.value);
    if (bytes.variance <= 0)
        return;
    struct interval interval = estimate_interval(bytes, METRIC_LIVE);
    json_int(json, "bytes_low", interval.low);
    json_int(json, "bytes_high", interval.high);
}

static void write_total(struct json *json, const char *key, bool is_known, struct leak_amount amount, double variance)
{
    if (!is_known) {
        json_null(json, key);
        return;
    }
    json_begin_object(json, key);
    write_bytes(json, (struct estimate){amount.bytes, variance});
    json_int(json, "blocks", amount.blocks);
    json_end_object(json);
}

static void write_totals(struct json *json, const struct leaks_view *view)
{
    const struct leaks *leaks = view->leaks;
    bool is_known = leaks->standing.kind != STANDING_UNKNOWN;
    json_bool(json, "scanned", leaks->scanned_count > 0);
    json_bool(json, "complete", !standing_is_flawed(&leaks->standing));
    standing_write_json(json, "standing", &leaks->standing, &(struct estimate){leaks_lost(leaks).bytes});
    write_total(json, "lost", is_known, leaks_lost(leaks), 0);
    for (enum leak_kind kind = 0; kind < LEAK_LIVE; kind++)
        write_total(json, leak_kind_name(kind), is_known, leaks->totals[kind], 0);
    write_total(json, "live", leaks->has_live, leaks->totals[LEAK_LIVE], leaks->live_variance);
    write_total(json, "suppressed", is_known, leaks->suppressed, 0);

    json_begin_array(json, "gaps");
    VEC_FOREACH (gap, &leaks->gaps) {
        json_begin_object(json, NULL);
        json_known(json, "pid", view->recording->processes[gap->process].pid);
        json_string(json, "name", view->recording->processes[gap->process].name);
        json_bool(json, "scanned", gap->was_scanned);
        json_string(json, "reason", gap->reason);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_leak(struct json *json, const struct leaks_view *view, const struct leak_entry *entry)
{
    const struct leak *leak = entry->leak;
    json_begin_object(json, NULL);
    json_string(json, "kind", leak_kind_name(leak->kind));
    write_bytes(json, (struct estimate){leak->amount.bytes, leak->variance});
    json_int(json, "blocks", leak->amount.blocks);
    if (leak->kind == LEAK_DIRECT)
        write_total(json, "holds", true, leak->holds, 0);
    frame_write_json(json, view->recording, leak->site);
    frames_write_json(json, view->recording, leak->stack);
    if (view->blocks) {
        json_begin_array(json, "block_list");
        for (size_t i = 0; i < entry->block_count; i++) {
            CLEANUP(free) char *address = xformat("0x%" PRIx64, entry->blocks[i].address);
            json_begin_object(json, NULL);
            json_known(json, "pid", view->recording->processes[entry->blocks[i].process].pid);
            json_string(json, "address", address);
            json_int(json, "size", entry->blocks[i].size);
            json_end_object(json);
        }
        json_end_array(json);
    }
    json_end_object(json);
}

static void write_growth(struct json *json, const struct leaks_view *view)
{
    if (!view->growth || !view->growth->is_judged || view->growth->standing.kind == STANDING_UNKNOWN) {
        json_null(json, "growth");
        return;
    }
    json_begin_array(json, "growth");
    VEC_FOREACH (site, &view->growth->sites) {
        json_begin_object(json, NULL);
        json_string(json, "verdict", verdict_name(site));
        json_string(json, "metric", metric_info(site->metric)->name);
        json_known(json, "pid", view->recording->processes[site->process].pid);
        json_int(json, "bytes", site->bytes);
        json_int(json, "bytes_per_second", site->rate);
        json_begin_object(json, "gain");
        write_bytes(json, site->gain);
        json_int(json, "since", site->since);
        json_int(json, "until", site->until);
        json_end_object(json);
        frame_write_json(json, view->recording, site->site);
        frames_write_json(json, view->recording, site->stack);
        json_end_object(json);
    }
    json_end_array(json);
}

void leaks_print_json(const struct leaks_view *view)
{
    struct json json;
    output_json_begin(&json, stdout);
    write_totals(&json, view);
    json_begin_array(&json, "leaks");
    for (struct leak_entry entry = {0}; leaks_view_next(view, &entry);)
        write_leak(&json, view, &entry);
    json_end_array(&json);
    write_growth(&json, view);
    json_begin_array(&json, "suppressions");
    VEC_FOREACH (hits, &view->leaks->suppressions) {
        json_begin_object(&json, NULL);
        json_string(&json, "pattern", hits->pattern);
        json_int(&json, "bytes", hits->amount.bytes);
        json_int(&json, "blocks", hits->amount.blocks);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
}

/* ---- CSV ---- */

static void add_stack_cells(struct table *table, const struct recording *recording, uint32_t stack, uint32_t site)
{
    CLEANUP(free) char *folded = frames_fold(recording, stack);
    frame_add_cells(table, recording, site);
    table_text(table, folded);
}

static void add_block_rows(struct table *table, const struct leaks_view *view)
{
    for (struct leak_entry entry = {0}; leaks_view_next(view, &entry);) {
        for (size_t i = 0; i < entry.block_count; i++) {
            table_text(table, leak_kind_name(entry.leak->kind));
            table_figure(table, view->recording->processes[entry.blocks[i].process].pid);
            table_textf(table, "0x%" PRIx64, entry.blocks[i].address);
            table_int(table, entry.blocks[i].size);
            add_stack_cells(table, view->recording, entry.leak->stack, entry.leak->site);
        }
    }
}

static void add_leak_rows(struct table *table, const struct leaks_view *view)
{
    for (struct leak_entry entry = {0}; leaks_view_next(view, &entry);) {
        table_text(table, leak_kind_name(entry.leak->kind));
        table_int(table, entry.leak->amount.bytes);
        table_int(table, entry.leak->amount.blocks);
        table_null(table);
        table_bool(table, entry.leak->variance > 0);
        add_stack_cells(table, view->recording, entry.leak->stack, entry.leak->site);
    }
    for (size_t i = 0; view->growth && i < view->growth->sites.count; i++) {
        const struct growth_site *site = &view->growth->sites.items[i];
        table_text(table, verdict_name(site));
        table_int(table, site->bytes);
        table_null(table);
        table_int(table, site->rate);
        table_bool(table, site->gain.variance > 0);
        add_stack_cells(table, view->recording, site->stack, site->site);
    }
}

void leaks_print_csv(const struct leaks_view *view)
{
    const char *const *keys = view->blocks ? CHOICES("kind", "pid", "address", "size")
                                           : CHOICES("kind", "bytes", "blocks", "bytes_per_second", "estimated");
    CLEANUP(table_deinit) struct table table = {0};
    for (; *keys; keys++)
        table_column(&table, (struct column){*keys});
    frame_add_columns(&table);
    table_column(&table, (struct column){"stack"});
    if (view->blocks)
        add_block_rows(&table, view);
    else
        add_leak_rows(&table, view);
    if (view->leaks->scanned_count)
        figures_mark_table(&table, &view->leaks->standing);
    table_print(&table, OUTPUT_CSV, stdout);
    VEC_FOREACH (gap, &view->leaks->gaps)
        print_warning("%s was %s for leaks: %s", view->recording->processes[gap->process].name,
                      gap->was_scanned ? "incompletely scanned" : "not scanned", gap->reason);
}
