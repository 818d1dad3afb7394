/* Gathers the records of a leak scan, applies the suppressions, and saves it in place of the process's previous one. */
#include "base/leak_suppressions.h"
#include "base/units.h"
#include "record/collector.h"
#include "record/memory/scan_outcome.h"
#include "store/write_leaks.h"

struct group {
    struct region_leak_group found;
    struct store_key key;
    const char *pattern; /* the suppression that matches its own stack, or NULL */
};

struct charge {
    struct store_key key;
    int64_t bytes;
};

struct scan {
    struct suppression_matcher matcher;
    VEC(struct group) groups; /* group N is at N - 1 */
    VEC(struct suppression_edge) edges;
    VEC(struct region_leak_block) blocks;
    struct region_scan end;
    VEC(struct charge) charges; /* what the saved scan added to `leaked` */
};

/* ---- Suppressions ---- */

#define ENTRY_NAME(name) #name,

/* NULL if the record is damaged. */
static const char *entry_of(const struct region_leak_group *group)
{
    static const char *const names[] = {REGION_ENTRIES(ENTRY_NAME)};
    return group->entry < COUNT_OF(names) ? names[group->entry] : NULL;
}

static bool push_frame(void *context, const char *module_path, const struct symbols_frame *frame)
{
    struct suppression_matcher *matcher = context;
    struct symbols_frame named = frame ? *frame : (struct symbols_frame){0};
    VEC_PUSH(&matcher->frames, (struct suppression_frame){named.function.name, named.function.linkage, named.file,
                                                          module_path, named.line});
    return true;
}

static const char *match_group(struct scan *scan, struct image *image, const struct region_leak_group *group)
{
    if (!scan->matcher.suppressions->items.count)
        return NULL;
    image_cell_frames(image, group->cell, push_frame, &scan->matcher);
    bool is_direct = group->kind == REGION_LEAK_DIRECT;
    return suppression_matcher_match(
        &scan->matcher,
        &(struct suppression_leak){entry_of(group), group->has_unknown_module, is_direct, !is_direct && !group->owner});
}

static bool is_lost(const struct group *group)
{
    return group->found.kind == REGION_LEAK_DIRECT || group->found.kind == REGION_LEAK_INDIRECT;
}

/* The pattern that suppresses each group, by its number. The caller frees the array. */
static const char **find_suppressed(const struct scan *scan)
{
    const char **patterns = xcalloc(scan->groups.count + 1, sizeof *patterns);
    if (!scan->matcher.suppressions->items.count)
        return patterns;
    for (size_t i = 0; i < scan->groups.count; i++)
        patterns[i + 1] = scan->groups.items[i].pattern;
    suppressions_spread(patterns, scan->groups.count + 1, scan->edges.items, scan->edges.count);
    return patterns;
}

/* ---- Saving ---- */

static void take_back_charges(struct scan *scan, struct store_writer *store)
{
    VEC_FOREACH (charge, &scan->charges)
        store_add(store, charge->key, &(struct store_counters){.leaked = -charge->bytes});
    scan->charges.count = 0;
}

static void save_findings(struct scan *scan, struct store_writer *store, uint32_t process)
{
    static const char *const kinds[REGION_LEAK_KINDS] = {"direct", "indirect", "reachable", "live"};
    CLEANUP(free) const char **patterns = find_suppressed(scan);
    for (size_t id = 1; id <= scan->groups.count; id++) {
        const struct group *group = &scan->groups.items[id - 1];
        const struct region_leak_group *found = &group->found;
        store_add_leak_group(store, process,
                             &(struct store_leak_group){(uint32_t)id, group->key.thread, group->key.stack,
                                                        kinds[found->kind], found->owner, found->blocks, found->bytes,
                                                        patterns[id], entry_of(found), found->has_unknown_module,
                                                        group->key.labels});
        if (is_lost(group) && !patterns[id]) {
            VEC_PUSH(&scan->charges, (struct charge){group->key, (int64_t)found->bytes});
            store_add(store, group->key, &(struct store_counters){.leaked = (int64_t)found->bytes});
        }
    }
    VEC_FOREACH (edge, &scan->edges)
        store_add_leak_edge(store, process, edge->holder, edge->held);
    VEC_FOREACH (block, &scan->blocks)
        store_add_leak_block(store, process, block->group, block->address, block->size);
}

/* A block that was freed unseen looks just like a lost one, so then no block is called lost. Returns whether any would
 * have been. */
static bool withhold_verdicts(struct scan *scan)
{
    bool found = false;
    VEC_FOREACH (group, &scan->groups) {
        if (is_lost(group) && !group->pattern) {
            group->found.kind = REGION_LEAK_UNSCANNED;
            found = true;
        }
        group->found.owner = 0;
    }
    return found;
}

/* Why the scan may have missed leaks, and what would help. */
struct blind_spot {
    const char *reason, *remedy;
};

static struct blind_spot find_blind_spot(struct scan *scan, const struct region_scan *end)
{
    if (end->limits & REGION_SCAN_UNSEEN_FREES && withhold_verdicts(scan))
        return (struct blind_spot){
            "it frees blocks where Sonde cannot see, so those that nothing points to may not be lost",
            "have the program free its blocks with free() or delete"};
    if (end->limits & REGION_SCAN_GLIB_SLICES)
        return (struct blind_spot){"GLib keeps its small objects in pools, where lost ones are not found",
                                   "start the program with G_SLICE=always-malloc"};
    return (struct blind_spot){0};
}

static void note_limits(struct scan *scan, struct image *image, const struct region_scan *end)
{
    struct recorder *recorder = image_recorder(image);
    struct store_notice note = {.affects = "leaks"};
    note.kind = "protected-blocks";
    if (end->protected_bytes > end->unread_bytes)
        recorder_notice(recorder, image, &note,
                        "%s of heap blocks were unreadable to the program; the scan read them through the kernel",
                        format_size((int64_t)(end->protected_bytes - end->unread_bytes)).text);
    note.kind = "scan-without-proc";
    if (end->limits & REGION_SCAN_UNLISTED_THREADS)
        recorder_notice(recorder, image, &note,
                        "without /proc, the scan found only the threads that pthread_create started or that allocated");
    note.kind = "interrupted-calls";
    if (end->broken_calls && !end->at_exit)
        recorder_notice(recorder, image, &note, "the scan made %u system calls fail with EINTR", end->broken_calls);

    /* The blocks that a child has inherited are its parent's to judge, and most children have none of their own. */
    bool is_brief_child =
        image_header(image)->origin == REGION_ORIGIN_FORK && (end->is_before_exec || !scan->groups.count);
    note.kind = "cautious-scan";
    if (end->is_cautious && !is_brief_child)
        recorder_notice(recorder, image, &note,
                        "blocks from before a fork, or from before the recording, were not checked for leaks, and "
                        "may hide later ones");
    else if (end->limits & REGION_SCAN_UNSEEN_LIBRARY)
        recorder_notice(
            recorder, image, &note,
            "the blocks of a library that Sonde cannot see were not checked for leaks, and may hide others");
}

static void warn(struct image *image, const char *kind, const char *verdict, const char *reason, const char *remedy)
{
    recorder_notice(image_recorder(image), image,
                    &(struct store_notice){.kind = kind, .affects = "leaks", .remedy = remedy, .warning = true},
                    "the leak scan of %s %s: %s", image_name(image), verdict, reason);
}

static void save_scan(struct scan *scan, struct image *image, const struct region_scan *end)
{
    struct recorder *recorder = image_recorder(image);
    struct store_writer *store = recorder_store(recorder);
    const char *failure =
        scan_failure(end, end->group_count == scan->groups.count && end->edge_count == scan->edges.count &&
                              end->block_count == scan->blocks.count);
    CLEANUP(free) char *doubt = failure ? NULL : scan_doubt(image, end);
    struct blind_spot blind = failure ? (struct blind_spot){0} : find_blind_spot(scan, end);
    const char *reason = failure ? failure : blind.reason ? blind.reason : doubt;
    const char *outcome = failure ? "failed" : end->is_listing ? "listed" : reason ? "incomplete" : "complete";

    take_back_charges(scan, store);
    store_replace_leak_scan(store, image_id(image),
                            &(struct store_leak_scan){recorder_time(recorder, end->started),
                                                      (int64_t)(end->ended - end->started), outcome, reason,
                                                      end->at_exit || end->is_before_exec, end->threads});
    if (failure) {
        warn(image, "failed-scan", "failed", failure, NULL);
        return;
    }
    if (doubt)
        warn(image, "incomplete-scan", "is incomplete", doubt, NULL);
    if (blind.reason)
        warn(image, "blind-scan", "is incomplete", blind.reason, blind.remedy);
    save_findings(scan, store, image_id(image));
    note_limits(scan, image, end);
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
        if (found[i].kind >= REGION_LEAK_KINDS || found[i].bytes > INT64_MAX ||
            !image_cell_key(image, found[i].cell, &group.key))
            continue;
        group.pattern = is_lost(&group) ? match_group(scan, image, &found[i]) : NULL;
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
    scan->end.is_before_exec = false;
    suppression_matcher_deinit(&scan->matcher);
    vec_deinit(&scan->groups);
    vec_deinit(&scan->edges);
    vec_deinit(&scan->blocks);
}

/* A scan before an exec counts only if the exec succeeds, so it is kept until the image ends. */
static void on_scan_end(struct scan *scan, struct image *image, const struct collected_record *record)
{
    if (record->size < sizeof scan->end)
        return;
    memcpy(&scan->end, record->record, sizeof scan->end);
    if (scan->end.is_before_exec)
        return;
    save_scan(scan, image, &scan->end);
    forget_records(scan);
}

static void on_record(void *own, struct image *image, const struct collected_record *record)
{
    if (record->kind == REGION_RECORD_SCAN_BEGIN)
        forget_records(own);
    else if (record->kind == REGION_RECORD_SCAN_GROUPS)
        add_groups(own, image, record);
    else if (record->kind == REGION_RECORD_SCAN_EDGES)
        add_edges(own, record);
    else if (record->kind == REGION_RECORD_SCAN_BLOCKS)
        add_blocks(own, record);
    else if (record->kind == REGION_RECORD_SCAN_END)
        on_scan_end(own, image, record);
}

static void on_checkpoint(void *own, struct image *image, bool last)
{
    struct scan *scan = own;
    if (last && scan->end.is_before_exec && image_header(image)->state == REGION_EXECING)
        save_scan(scan, image, &scan->end);
}

/* ---- The collector ---- */

static struct error *start(struct recorder *recorder, void **state)
{
    VEC_FOREACH (suppression, &recorder_settings(recorder)->memory.suppressions.items)
        store_add_leak_suppression(recorder_store(recorder), suppression->name);
    *state = recorder;
    return NULL;
}

static void *image_begin(void *state, struct image *image)
{
    if (!image_header(image))
        return NULL;
    struct scan *scan = xcalloc(1, sizeof *scan);
    scan->matcher.suppressions = &recorder_settings(state)->memory.suppressions;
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
    .image_checkpoint = on_checkpoint,
    .image_end = image_end,
};
