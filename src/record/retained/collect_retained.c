/* Gathers the graph of a scan for retainers, and saves its sums in place of those of the process's previous scan. */
#include "record/memory/scan_outcome.h"
#include "record/retained/paths.h"

struct retained {
    struct graph *graph;    /* NULL between scans */
    struct region_scan end; /* `is_graph` is set once the graph is all there */
    uint64_t started;       /* of the latest scan */
    bool is_waiting;
    retained_sum_vec sums; /* what the saved scan added */
};

static void warn(struct image *image, const char *kind, const char *verdict, const char *reason, const char *remedy)
{
    recorder_notice(image_recorder(image), image,
                    &(struct store_notice){.kind = kind, .affects = "retained", .remedy = remedy, .warning = true},
                    "the scan for what keeps the memory of %s alive %s: %s", image_name(image), verdict, reason);
}

static void note_limits(struct image *image, const struct region_scan *end)
{
    CLEANUP(free) char *doubt = scan_doubt(image, end);
    if (doubt)
        warn(image, "incomplete-scan", "is incomplete", doubt, NULL);
    if (end->limits & REGION_SCAN_UNSEEN_FREES)
        warn(image, "incomplete-scan", "is incomplete",
             "it frees blocks where Sonde cannot see, and those are counted too",
             "have the program free its blocks with free() or delete");
    if ((end->is_cautious || end->limits & REGION_SCAN_UNSEEN_LIBRARY) && end->block_count)
        warn(image, "unknown-owners", "is incomplete",
             "blocks from before a fork or the recording are not known, and what only they hold is under [unknown "
             "memory]",
             "record the process from its start, with `sonde run --retainers`");
    if (end->broken_calls && !end->at_exit)
        recorder_notice(image_recorder(image), image,
                        &(struct store_notice){.kind = "interrupted-calls", .affects = "retained"},
                        "the scan made %u system calls fail with EINTR", end->broken_calls);
}

static void charge(const struct retained *retained, struct store_writer *store, int64_t sign)
{
    VEC_FOREACH (sum, &retained->sums)
        store_add(store, sum->key,
                  &(struct store_counters){.retained = sign * sum->bytes, .retained_blocks = sign * sum->blocks});
}

static void save(struct retained *retained, struct image *image)
{
    const struct region_scan *end = &retained->end;
    struct store_writer *store = recorder_store(image_recorder(image));
    charge(retained, store, -1);
    retained->sums.count = 0;
    const char *failure =
        scan_failure(end, !end->failure && graph_finish(retained->graph, end->group_count, end->block_count));
    if (failure) {
        warn(image, "failed-scan", "failed", failure, NULL);
        return;
    }
    paths_sum(retained->graph, &retained->sums);
    charge(retained, store, 1);
    note_limits(image, end);
}

static void forget_graph(struct retained *retained)
{
    graph_destroy(TAKE(retained->graph));
    retained->end.is_graph = retained->is_waiting = false;
}

/* Returns whether a record of the scan that started at this time is wanted. A later scan replaces an earlier one. */
static bool follow_scan(struct retained *retained, struct image *image, uint64_t started)
{
    if (started > retained->started) {
        forget_graph(retained);
        retained->started = started;
        retained->graph = graph_create(image);
    }
    return started == retained->started && retained->graph;
}

static void on_record(void *own, struct image *image, const struct collected_record *record)
{
    struct retained *retained = own;
    const struct region_graph_part *part = (const struct region_graph_part *)record->record;
    const struct region_scan *end = (const struct region_scan *)record->record;
    if (record->kind == REGION_RECORD_GRAPH_PART && follow_scan(retained, image, part->scan))
        graph_add_part(retained->graph, record);
    else if (record->kind == REGION_RECORD_GRAPH_END && follow_scan(retained, image, end->started))
        memcpy(&retained->end, end, sizeof retained->end);
}

/* A region without a recorder keeps the graphs of all earlier scans, so the work waits until the latest is known. A
 * part that was missed when the end was found comes with the next reading. */
static void on_checkpoint(void *own, struct image *image, bool last)
{
    struct retained *retained = own;
    if (!retained->end.is_graph)
        return;
    bool lacks_parts = retained->graph->part_count < retained->end.group_count;
    retained->is_waiting = lacks_parts && !retained->is_waiting && !last;
    if (retained->is_waiting)
        return;
    save(retained, image);
    forget_graph(retained);
}

static struct error *start(struct recorder *recorder, void **state)
{
    *state = recorder;
    return NULL;
}

static void *image_begin(void *state, struct image *image)
{
    (void)state;
    return image_header(image) ? xcalloc(1, sizeof(struct retained)) : NULL;
}

static void image_end(void *own, struct image *image)
{
    (void)image;
    struct retained *retained = own;
    forget_graph(retained);
    vec_deinit(&retained->sums);
    free(retained);
}

const struct collector collector_retained = {
    .start = start,
    .image_begin = image_begin,
    .record = on_record,
    .image_checkpoint = on_checkpoint,
    .image_end = image_end,
};
