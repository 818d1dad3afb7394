/* The page's leaks and its memory ledger. */
#include "analysis/json_known.h"
#include "analysis/memory/leaks.h"
#include "analysis/memory/ledger.h"
#include "export/html/page.h"

enum {
    MOST_LEAKS_OF_A_KIND = 200,
    MOST_GAPS = 10,
    MOST_LEDGERS = 8,
};

static void write_amount(struct json *json, const char *key, struct leak_amount amount)
{
    json_begin_object(json, key);
    json_int(json, "bytes", amount.bytes);
    json_int(json, "blocks", amount.blocks);
    json_end_object(json);
}

static void write_leak(struct page *page, const struct leak *leak)
{
    struct json *json = &page->json;
    json_begin_object(json, NULL);
    json_uint(json, "stack", page_stack(page, leak->stack));
    write_amount(json, "amount", leak->amount);
    write_amount(json, "holds", leak->holds);
    json_double(json, "variance", leak->variance);
    json_end_object(json);
}

static void write_kind(struct page *page, const struct leaks *leaks, enum leak_kind kind)
{
    struct json *json = &page->json;
    size_t count = 0;
    json_begin_object(json, leak_kind_name(kind));
    write_amount(json, "total", leaks->totals[kind]);
    json_double(json, "variance", kind == LEAK_LIVE ? leaks->live_variance : 0);
    json_begin_array(json, "largest");
    VEC_FOREACH (leak, &leaks->items)
        if (leak->kind == kind && ++count <= MOST_LEAKS_OF_A_KIND)
            write_leak(page, leak);
    json_end_array(json);
    json_uint(json, "stacks", count);
    json_end_object(json);
}

static void write_gaps(struct json *json, const struct leaks *leaks)
{
    json_uint(json, "gapCount", leaks->gaps.count);
    json_begin_array(json, "gaps");
    for (size_t i = 0; i < MIN(leaks->gaps.count, MOST_GAPS); i++) {
        json_begin_object(json, NULL);
        json_uint(json, "process", leaks->gaps.items[i].process);
        json_bool(json, "scanned", leaks->gaps.items[i].was_scanned);
        json_string(json, "reason", leaks->gaps.items[i].reason);
        json_end_object(json);
    }
    json_end_array(json);
}

/* A scan's blocks are not divided by phase; the metric `leaked` is. */
struct error *page_write_leaks(struct page *page)
{
    if (!page->has_metric[METRIC_LIVE] || page->selection.phase)
        return NULL;
    struct json *json = &page->json;
    CLEANUP(leaks_destroy) struct leaks *leaks = NULL;
    TRY(leaks_read(page->recording, &page->selection, NULL, &leaks));
    json_begin_object(json, "leaks");
    json_standing(json, "standing", &leaks->standing);
    json_bool(json, "hasLive", leaks->has_live);
    write_amount(json, "suppressed", leaks->suppressed);
    write_gaps(json, leaks);
    json_begin_object(json, "kinds");
    for (enum leak_kind kind = 0; kind < LEAK_KINDS; kind++)
        write_kind(page, leaks, kind);
    json_end_object(json);
    json_end_object(json);
    return NULL;
}

static void write_reading(struct json *json, const char *key, const struct ledger_point *point)
{
    json_begin_object(json, key);
    json_known(json, "time", point->time);
    json_known(json, "rss", point->rss);
    json_begin_array(json, "rows");
    for (unsigned row = 0; row < LEDGER_ROWS; row++)
        json_known(json, NULL, ledger_row_value(point, row));
    json_end_array(json);
    json_begin_array(json, "around");
    const int64_t around[] = {point->swap, point->cgroup_usage, point->cgroup_working_set, point->cgroup_limit,
                              point->cgroup_oom_kills};
    for (size_t i = 0; i < COUNT_OF(around); i++)
        json_known(json, NULL, around[i]);
    json_end_array(json);
    json_end_object(json);
}

static void write_ledger(struct json *json, const struct ledger *ledger)
{
    json_begin_object(json, NULL);
    json_uint(json, "process", ledger->process);
    write_reading(json, "peak", &ledger->peak.point);
    json_begin_array(json, "points");
    VEC_FOREACH (point, &ledger->points)
        write_reading(json, NULL, point);
    json_end_array(json);
    json_end_object(json);
}

static void write_row_names(struct json *json)
{
    json_begin_array(json, "ledgerRows");
    for (unsigned row = 0; row < LEDGER_ROWS; row++) {
        json_begin_object(json, NULL);
        json_string(json, "key", ledger_row_info(row)->key);
        json_string(json, "title", ledger_row_info(row)->title);
        json_string(json, "meaning", ledger_row_info(row)->meaning);
        json_end_object(json);
    }
    json_end_array(json);
}

/* The largest process comes first. The others follow when there are few. */
struct error *page_write_ledgers(struct page *page)
{
    CLEANUP(ledger_destroy) struct ledger *largest = NULL;
    TRY(ledger_read(page->recording, &page->selection, &largest));
    if (!largest->process)
        return NULL;
    write_row_names(&page->json);
    json_begin_array(&page->json, "ledgers");
    write_ledger(&page->json, largest);
    bool has_others = largest->process_count > 1 && largest->process_count <= MOST_LEDGERS;
    struct selection one = page->selection;
    for (one.process_id = 1; has_others && one.process_id < page->recording->process_count; one.process_id++) {
        if (one.process_id == largest->process || !page->filter->processes[one.process_id])
            continue;
        CLEANUP(ledger_destroy) struct ledger *ledger = NULL;
        TRY(ledger_read(page->recording, &one, &ledger));
        if (ledger->process)
            write_ledger(&page->json, ledger);
    }
    json_end_array(&page->json);
    return NULL;
}
