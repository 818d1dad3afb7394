#include "runtime/leaks/leak_report.h"

#include <string.h>

#include "runtime/lane.h"
#include "runtime/modules.h"
#include "runtime/os/private.h"
#include "runtime/os/table.h"
#include "runtime/records.h"

/* Collects items of one kind, and writes a record whenever they fill one. */
struct list_writer {
    uint32_t kind;
    size_t item_size, count;
    uint64_t *total;
    unsigned char items[REGION_MAX_RECORD - sizeof(struct region_list)];
};

struct report {
    struct leak_marker *marker;
    struct region_leak_group *groups; /* group N is at N - 1 */
    uint32_t group_count, group_capacity;
    struct table group_ids;      /* owner and cell, kind -> value: the group */
    struct table edges;          /* holder, held */
    struct table loaded_modules; /* the records of those found to be still loaded */
    uint32_t holder;             /* the group of the block whose pointers are being followed */
    bool is_out_of_memory;
    struct list_writer list;
};

/* ---- Records ---- */

static void list_flush(struct list_writer *writer)
{
    size_t size = writer->count * writer->item_size;
    struct region_list *list = size ? record_reserve(REGION_PAGE_EVENTS, sizeof *list + size, NULL) : NULL;
    if (list) {
        list->count = writer->count;
        memcpy(list->items, writer->items, size);
        record_publish(&list->record, writer->kind);
    }
    writer->count = 0;
}

static void list_begin(struct list_writer *writer, uint32_t kind, size_t item_size, uint64_t *total)
{
    list_flush(writer);
    writer->kind = kind;
    writer->item_size = item_size;
    writer->total = total;
}

static void list_add(struct list_writer *writer, const void *item)
{
    if ((writer->count + 1) * writer->item_size > sizeof writer->items)
        list_flush(writer);
    memcpy(writer->items + writer->count++ * writer->item_size, item, writer->item_size);
    ++*writer->total;
}

/* ---- Groups ---- */

static bool make_room(struct report *report)
{
    enum {
        FIRST_CAPACITY = 120
    };
    if (report->group_count < report->group_capacity)
        return true;
    uint32_t capacity = report->group_capacity ? 2 * report->group_capacity : FIRST_CAPACITY;
    struct region_leak_group *groups = private_alloc(capacity * sizeof *groups);
    if (!groups)
        return false;
    if (report->groups)
        memcpy(groups, report->groups, report->group_count * sizeof *groups);
    private_free(report->groups);
    report->groups = groups;
    report->group_capacity = capacity;
    return true;
}

/* LeakSanitizer calls the module of such a frame "<unknown module>", and suppressions can name that. */
static bool has_unknown_module(struct report *report, region_ref stack)
{
    for (const struct region_node *node; stack >= REGION_ROOTS; stack = node->parent) {
        node = region_at(stack);
        if (node->module && table_find(&report->loaded_modules, node->module, 0))
            continue;
        if (!node->module || !module_range(node->address).size)
            return true;
        table_put(&report->loaded_modules, (struct table_entry){.key = node->module});
    }
    return false;
}

static void join_group(struct report *report, struct leak_block *block, enum region_leak_kind kind, uint32_t owner)
{
    struct table_entry key = {
        .key = (uint64_t)owner << 32 | block->cell, .subkey = kind, .value = report->group_count + 1};
    const struct table_entry *known = table_find(&report->group_ids, key.key, key.subkey);
    if (!known) {
        if (!make_room(report) || !table_put(&report->group_ids, key)) {
            report->is_out_of_memory = true;
            return;
        }
        const struct region_cell_key *key_of_cell = cell_key(region_at(block->cell));
        bool is_lost = kind == REGION_LEAK_DIRECT || kind == REGION_LEAK_INDIRECT;
        report->groups[report->group_count++] =
            (struct region_leak_group){.cell = block->cell,
                                       .kind = kind,
                                       .owner = owner,
                                       .entry = key_of_cell->entry,
                                       .has_unknown_module = is_lost && has_unknown_module(report, key_of_cell->stack)};
    }
    block->group = (uint32_t)(known ? known->value : key.value);
    report->groups[block->group - 1].blocks++;
    report->groups[block->group - 1].bytes += block->size;
}

static void claim(void *marker, struct leak_block *target)
{
    if (target->mark == MARK_POINTED_AT)
        leak_push(marker, target, MARK_GROUPED);
}

/* Puts every lost block that `from` leads to, and that has no group yet, in a group under `owner`. */
static void group_held(struct report *report, const struct leak_block *from, uint32_t owner)
{
    leak_for_each_target(report->marker, from, claim, report->marker);
    for (struct leak_block *block; (block = leak_pop(report->marker));) {
        join_group(report, block, REGION_LEAK_INDIRECT, owner);
        leak_for_each_target(report->marker, block, claim, report->marker);
    }
}

static void group_blocks(struct report *report, bool is_listing)
{
    struct leak_block *first = report->marker->index.blocks, *end = first + report->marker->index.count;
    for (struct leak_block *block = first; block < end; block++) {
        if (is_listing || block->mark == MARK_REACHABLE) {
            join_group(report, block, is_listing ? REGION_LEAK_UNSCANNED : REGION_LEAK_REACHABLE, 0);
        } else if (block->mark == MARK_NONE) {
            join_group(report, block, REGION_LEAK_DIRECT, 0);
            group_held(report, block, block->group);
        }
    }
    /* No direct leak leads to the blocks that are left, so they lie in a cycle or are held by one. */
    for (struct leak_block *block = first; block < end; block++)
        if (block->mark == MARK_POINTED_AT)
            join_group(report, block, REGION_LEAK_INDIRECT, 0);
}

/* ---- Edges and blocks ---- */

static void add_edge(void *context, struct leak_block *target)
{
    struct report *report = context;
    if (target->mark == MARK_REACHABLE || target->group == report->holder ||
        table_find(&report->edges, report->holder, target->group))
        return;
    report->is_out_of_memory |=
        !table_put(&report->edges, (struct table_entry){.key = report->holder, .subkey = target->group});
    list_add(&report->list, &(struct region_leak_edge){report->holder, target->group});
}

static void write_edges(struct report *report)
{
    const struct leak_index *index = &report->marker->index;
    for (const struct leak_block *block = index->blocks; block < index->blocks + index->count; block++) {
        report->holder = block->group;
        if (block->mark != MARK_REACHABLE)
            leak_for_each_target(report->marker, block, add_edge, report);
    }
}

static void write_blocks(struct report *report, uint64_t limit)
{
    const struct leak_index *index = &report->marker->index;
    uint64_t reachable = 0, others = 0;
    for (const struct leak_block *block = index->blocks; block < index->blocks + index->count; block++)
        if (++*(block->mark == MARK_REACHABLE ? &reachable : &others) <= limit)
            list_add(&report->list, &(struct region_leak_block){block->address, block->size, block->group, 0});
}

bool leak_report(struct leak_marker *marker, struct region_scan *scan)
{
    struct report report = {.marker = marker};
    group_blocks(&report, scan->is_listing);
    if (!report.is_out_of_memory) {
        list_begin(&report.list, REGION_RECORD_SCAN_GROUPS, sizeof *report.groups, &scan->group_count);
        for (uint32_t i = 0; i < report.group_count; i++)
            list_add(&report.list, &report.groups[i]);
        list_begin(&report.list, REGION_RECORD_SCAN_EDGES, sizeof(struct region_leak_edge), &scan->edge_count);
        if (!scan->is_listing)
            write_edges(&report);
        list_begin(&report.list, REGION_RECORD_SCAN_BLOCKS, sizeof(struct region_leak_block), &scan->block_count);
        write_blocks(&report, scan->is_listing ? UINT64_MAX : REGION_MAX_LISTED_BLOCKS);
        list_flush(&report.list);
    }
    private_free(report.groups);
    private_free(report.group_ids.entries);
    private_free(report.edges.entries);
    private_free(report.loaded_modules.entries);
    return !report.is_out_of_memory;
}
