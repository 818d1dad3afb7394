/* Gathers the records of a leak scan, applies the suppressions, and saves it in place of the process's previous one. */
#include "base/leak_suppressions.h"
#include "base/map.h"
#include "base/units.h"
#include "record/collector.h"
#include "region/memory_records.h"

struct leak_collector {
    const struct suppressions *suppressions;
    struct map pattern_of_location; /* a pattern's address, or 0 */
};

struct group {
    struct region_leak_group found;
    struct store_key key;
};

struct charge {
    struct store_key key;
    int64_t bytes;
};

struct scan {
    struct leak_collector *collector;
    VEC(struct group) groups; /* group N is at N - 1 */
    VEC(struct suppression_edge) edges;
    VEC(struct region_leak_block) blocks;
    VEC(struct charge) charges; /* what the saved scan added to `leaked` */
};

/* ---- Suppressions ---- */

static const char *column_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

static const char *match_location(struct leak_collector *collector, struct store_writer *store, int64_t location)
{
    bool added;
    uint64_t *known = map_slot(&collector->pattern_of_location, (uint64_t)location, &added);
    sqlite3_stmt *frames = NULL;
    if (added && store_check(store, sqlite3_prepare_v2(store_database(store),
                                                       "SELECT f.name, f.linkage, s.path, m.path FROM location l"
                                                       " JOIN module m ON m.id = l.module"
                                                       " LEFT JOIN frame r ON r.location = l.id"
                                                       " LEFT JOIN function f ON f.id = r.function"
                                                       " LEFT JOIN file s ON s.id = r.file WHERE l.id = ?",
                                                       -1, &frames, NULL))) {
        sqlite3_bind_int64(frames, 1, location);
        while (!*known && sqlite3_step(frames) == SQLITE_ROW)
            *known = (uintptr_t)suppressions_match_frame(collector->suppressions, column_text(frames, 0),
                                                         column_text(frames, 1), column_text(frames, 2),
                                                         column_text(frames, 3));
    }
    sqlite3_finalize(frames);
    return (const char *)(uintptr_t)*known;
}

static const char *match_stack(struct leak_collector *collector, struct store_writer *store, int64_t stack)
{
    const char *pattern = NULL;
    while (stack && !pattern) {
        int64_t location = STORE_EXEC(store, "SELECT location FROM stack WHERE id = ?", SQL_INT(stack));
        pattern = match_location(collector, store, location);
        stack = STORE_EXEC(store, "SELECT parent FROM stack WHERE id = ?", SQL_INT(stack));
    }
    return pattern;
}

static bool is_lost(const struct group *group)
{
    return group->found.kind == REGION_LEAK_DIRECT || group->found.kind == REGION_LEAK_INDIRECT;
}

/* The pattern that suppresses each group, by its number. The caller frees the array. */
static const char **find_suppressed(struct scan *scan, struct store_writer *store)
{
    const char **patterns = xcalloc(scan->groups.count + 1, sizeof *patterns);
    if (!scan->collector->suppressions->patterns.count)
        return patterns;
    for (size_t i = 0; i < scan->groups.count; i++)
        if (is_lost(&scan->groups.items[i]))
            patterns[i + 1] = match_stack(scan->collector, store, scan->groups.items[i].key.stack);
    suppressions_spread(patterns, scan->groups.count + 1, scan->edges.items, scan->edges.count);
    return patterns;
}

/* ---- Saving ---- */

static void drop_saved_scan(struct scan *scan, struct store_writer *store, uint32_t process)
{
    VEC_FOREACH (charge, &scan->charges)
        store_add(store, charge->key, &(struct store_counters){.leaked = -charge->bytes});
    scan->charges.count = 0;
    STORE_EXEC(store, "DELETE FROM leak_group WHERE process = ?", SQL_INT(process));
    STORE_EXEC(store, "DELETE FROM leak_edge WHERE process = ?", SQL_INT(process));
    STORE_EXEC(store, "DELETE FROM leak_block WHERE process = ?", SQL_INT(process));
}

static void save_findings(struct scan *scan, struct store_writer *store, uint32_t process)
{
    static const char *const kinds[REGION_LEAK_KINDS] = {"direct", "indirect", "reachable", "live"};
    CLEANUP(free) const char **patterns = find_suppressed(scan, store);
    for (size_t id = 1; id <= scan->groups.count; id++) {
        const struct group *group = &scan->groups.items[id - 1];
        const struct region_leak_group *found = &group->found;
        STORE_EXEC(store, "INSERT INTO leak_group VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", SQL_INT(process), SQL_INT(id),
                   SQL_INT(group->key.thread), SQL_INT(group->key.stack), SQL_TEXT(kinds[found->kind]),
                   SQL_INT_IF(found->owner, found->owner), SQL_INT(found->blocks), SQL_INT(found->bytes),
                   SQL_TEXT(patterns[id]));
        if (is_lost(group) && !patterns[id]) {
            VEC_PUSH(&scan->charges, (struct charge){group->key, (int64_t)found->bytes});
            store_add(store, group->key, &(struct store_counters){.leaked = (int64_t)found->bytes});
        }
    }
    VEC_FOREACH (edge, &scan->edges)
        STORE_EXEC(store, "INSERT OR IGNORE INTO leak_edge VALUES (?, ?, ?)", SQL_INT(process), SQL_INT(edge->holder),
                   SQL_INT(edge->held));
    VEC_FOREACH (block, &scan->blocks)
        STORE_EXEC(store, "INSERT OR IGNORE INTO leak_block VALUES (?, ?, ?, ?)", SQL_INT(process),
                   SQL_INT(block->address), SQL_INT(block->size), SQL_INT(block->group));
}

/* NULL if the scan has a result. */
static const char *failure_of(const struct scan *scan, const struct region_scan *end)
{
    switch (end->failure) {
    case REGION_SCAN_SUCCEEDED:
        if (end->group_count == scan->groups.count && end->edge_count == scan->edges.count &&
            end->block_count == scan->blocks.count)
            return NULL;
        return "the scan's results were lost on the way";
    case REGION_SCAN_NOT_EXACT:
        return "its heap was not recorded exactly";
    case REGION_SCAN_NO_MEMORY:
        return "there was no memory for the scan";
    case REGION_SCAN_NO_PROC:
        return "it could not read /proc";
    default:
        return "a thread stayed inside the allocator";
    }
}

/* NULL if the scan is complete. The caller frees it. */
static char *doubt_about(struct image *image, const struct region_scan *end)
{
    if (end->is_listing)
        return NULL;
    if (end->silent_threads)
        return xformat("%u of its %u threads did not answer, so their registers are unknown", end->silent_threads,
                       end->threads);
    if (end->unread_bytes)
        return xformat("%s of protected blocks could not be read", format_size((int64_t)end->unread_bytes).text);
    if (image_header(image)->losses[REGION_LOST_HEAP_EVENTS])
        return xstrdup("some of its allocations and frees were not counted");
    return NULL;
}

static void note_limits(struct image *image, const struct region_scan *end)
{
    struct recorder *recorder = image_recorder(image);
    if (end->protected_bytes > end->unread_bytes)
        recorder_notice(recorder, image, &(struct record_notice){.kind = "protected-blocks", .affects = "leaks"},
                        "%s of heap blocks were unreadable to the program; the scan read them through the kernel",
                        format_size((int64_t)(end->protected_bytes - end->unread_bytes)).text);
    if (end->is_cautious)
        recorder_notice(recorder, image, &(struct record_notice){.kind = "cautious-scan", .affects = "leaks"},
                        "blocks from before a fork, or from before the recording, were not checked for leaks, and "
                        "may hide later ones");
}

static void save_scan(struct scan *scan, struct image *image, const struct region_scan *end)
{
    struct recorder *recorder = image_recorder(image);
    struct store_writer *store = recorder_store(recorder);
    const char *failure = failure_of(scan, end);
    CLEANUP(free) char *reason = failure ? xstrdup(failure) : doubt_about(image, end);
    const char *outcome = failure ? "failed" : end->is_listing ? "listed" : reason ? "incomplete" : "complete";

    drop_saved_scan(scan, store, image_id(image));
    STORE_EXEC(store, "INSERT OR REPLACE INTO leak_scan VALUES (?, ?, ?, ?, ?, ?, ?)", SQL_INT(image_id(image)),
               SQL_INT(recorder_time(recorder, end->started)), SQL_INT(end->ended - end->started), SQL_TEXT(outcome),
               SQL_TEXT(reason), SQL_INT(end->at_exit != 0), SQL_INT(end->threads));
    if (reason)
        recorder_notice(recorder, image,
                        &(struct record_notice){
                            .kind = failure ? "failed-scan" : "incomplete-scan", .affects = "leaks", .warning = true},
                        "the leak scan of %s %s: %s", image_name(image), failure ? "failed" : "is incomplete", reason);
    if (!failure) {
        recorder_flush_stacks(recorder);
        save_findings(scan, store, image_id(image));
        note_limits(image, end);
    }
}

/* ---- Records ---- An item that makes no sense is left out, and the counts at the end then fail the scan. */

static size_t list_length(const struct collected_record *record, size_t item_size)
{
    const struct region_list *list = (const struct region_list *)record->record;
    return record->size < sizeof *list ? 0 : MIN(list->count, (record->size - sizeof *list) / item_size);
}

static const void *list_items(const struct collected_record *record)
{
    return ((const struct region_list *)record->record)->items;
}

static bool is_group(const struct scan *scan, uint32_t id)
{
    return id >= 1 && id <= scan->groups.count;
}

static void add_groups(struct scan *scan, struct image *image, const struct collected_record *record)
{
    const struct region_leak_group *found = list_items(record);
    for (size_t i = 0; i < list_length(record, sizeof *found); i++) {
        struct group group = {.found = found[i]};
        if (found[i].kind < REGION_LEAK_KINDS && found[i].bytes <= INT64_MAX &&
            image_cell_key(image, found[i].cell, &group.key))
            VEC_PUSH(&scan->groups, group);
    }
}

static void add_edges(struct scan *scan, const struct collected_record *record)
{
    const struct region_leak_edge *edges = list_items(record);
    for (size_t i = 0; i < list_length(record, sizeof *edges); i++)
        if (is_group(scan, edges[i].holder) && is_group(scan, edges[i].held))
            VEC_PUSH(&scan->edges, (struct suppression_edge){edges[i].holder, edges[i].held});
}

static void add_blocks(struct scan *scan, const struct collected_record *record)
{
    const struct region_leak_block *blocks = list_items(record);
    for (size_t i = 0; i < list_length(record, sizeof *blocks); i++)
        if (is_group(scan, blocks[i].group))
            VEC_PUSH(&scan->blocks, blocks[i]);
}

static void forget_records(struct scan *scan)
{
    vec_deinit(&scan->groups);
    vec_deinit(&scan->edges);
    vec_deinit(&scan->blocks);
}

static void on_record(void *own, struct image *image, const struct collected_record *record)
{
    if (record->kind == REGION_RECORD_SCAN_GROUPS)
        add_groups(own, image, record);
    else if (record->kind == REGION_RECORD_SCAN_EDGES)
        add_edges(own, record);
    else if (record->kind == REGION_RECORD_SCAN_BLOCKS)
        add_blocks(own, record);
    else if (record->kind == REGION_RECORD_SCAN_END)
        save_scan(own, image, (const struct region_scan *)record->record);
    if (record->kind == REGION_RECORD_SCAN_BEGIN || record->kind == REGION_RECORD_SCAN_END)
        forget_records(own);
}

/* ---- The collector ---- */

static void finish(void *state)
{
    struct leak_collector *collector = state;
    map_deinit(&collector->pattern_of_location);
    free(collector);
}

static struct error *start(struct recorder *recorder, void **state)
{
    struct leak_collector *collector = xcalloc(1, sizeof *collector);
    collector->suppressions = &recorder_settings(recorder)->memory.suppressions;
    VEC_FOREACH (pattern, &collector->suppressions->patterns)
        STORE_EXEC(recorder_store(recorder), "INSERT OR IGNORE INTO leak_suppression VALUES (?)", SQL_TEXT(*pattern));
    *state = collector;
    return NULL;
}

static void *image_begin(void *state, struct image *image)
{
    if (!image_header(image))
        return NULL;
    struct scan *scan = xcalloc(1, sizeof *scan);
    scan->collector = state;
    return scan;
}

static void image_end(void *own, struct image *image)
{
    (void)image;
    struct scan *scan = own;
    forget_records(scan);
    vec_deinit(&scan->charges);
    free(scan);
}

const struct collector collector_leaks = {
    .start = start,
    .image_begin = image_begin,
    .record = on_record,
    .image_end = image_end,
    .finish = finish,
};
