#include "runtime/leaks/leak_graph.h"

#include "runtime/records.h"

enum {
    LONGEST_ITEM = 32,
    LOWEST_ADDRESS = 64 * 1024,
};

static void publish_part(struct leak_graph *graph)
{
    if (!graph->part)
        return;
    graph->part->length = (uint32_t)(graph->at - graph->part->bytes);
    record_publish(&graph->part->record, REGION_RECORD_GRAPH_PART);
    graph->part = NULL;
    graph->at = graph->end = NULL;
}

static COLD bool begin_part(struct leak_graph *graph)
{
    publish_part(graph);
    graph->part = graph->is_out_of_memory ? NULL : record_reserve(REGION_PAGE_EVENTS, REGION_MAX_RECORD, NULL);
    graph->is_out_of_memory = !graph->part;
    if (!graph->part)
        return false;
    graph->part->scan = graph->started;
    graph->part->number = graph->part_count++;
    graph->at = graph->part->bytes;
    graph->end = (unsigned char *)graph->part + REGION_MAX_RECORD;
    return true;
}

INLINE void put(struct leak_graph *graph, uint64_t number)
{
    unsigned char *at = graph->at;
    for (; number >= 0x80; number >>= 7)
        *at++ = (unsigned char)(number | 0x80);
    *at++ = (unsigned char)number;
    graph->at = at;
}

/* Returns false if there is no room for the item. */
INLINE bool begin_item(struct leak_graph *graph, enum region_graph_item item, uint64_t value)
{
    if (unlikely(graph->end - graph->at < LONGEST_ITEM) && !begin_part(graph))
        return false;
    put(graph, value << REGION_GRAPH_ITEM_BITS | item);
    return true;
}

void leak_graph_pointer(struct leak_graph *graph, const struct leak_block *target, uintptr_t word, uintptr_t address)
{
    uint32_t number = (uint32_t)(target - graph->marker->index.blocks);
    if (!begin_item(graph, REGION_GRAPH_POINTER, region_graph_difference(graph->last_target, number)))
        return;
    uintptr_t inner = word - target->address, offset = address > graph->base ? address - graph->base : 0;
    bool is_near = inner % REGION_GRAPH_WORD == 0 && inner / REGION_GRAPH_WORD < REGION_GRAPH_FAR_INSIDE;
    put(graph, offset / REGION_GRAPH_WORD << REGION_GRAPH_INNER_BITS |
                   (is_near ? inner / REGION_GRAPH_WORD : REGION_GRAPH_FAR_INSIDE));
    graph->last_target = number;
}

void leak_graph_root(struct leak_graph *graph, enum region_root_kind kind, uint32_t thread, uintptr_t address,
                     uintptr_t base)
{
    if (!graph || !begin_item(graph, REGION_GRAPH_ROOT, kind))
        return;
    put(graph, thread);
    put(graph, address);
    graph->base = base;
}

static bool may_be_vtable(struct leak_graph *graph, uintptr_t word)
{
    const struct leak_areas *areas = &graph->marker->space.areas;
    if (word % sizeof word || !areas->count || word < areas->items[0].start ||
        word >= areas->items[areas->count - 1].end)
        return false;
    const struct leak_area *area = graph->last_area;
    if (!area || word < area->start || word >= area->end)
        area = graph->last_area = leak_areas_find(areas, word);
    return area && (area->kind == AREA_FILE || area->kind == AREA_MODULE || area->kind == AREA_UNKNOWN);
}

static void write_words(void *context, const uintptr_t *words, size_t count, uintptr_t address)
{
    struct leak_graph *graph = context;
    struct address_range bounds = graph->marker->index.bounds;
    for (size_t i = 0; i < count; i++) {
        uintptr_t word = words[i], place = address + i * sizeof word;
        const struct leak_block *target = word - bounds.start > bounds.size ? NULL : leak_target(graph->marker, word);
        if (target && target != graph->holder)
            leak_graph_pointer(graph, target, word, place);
        else if (!target && place == graph->base && word >= LOWEST_ADDRESS && may_be_vtable(graph, word))
            begin_item(graph, REGION_GRAPH_VTABLE, word);
    }
}

void leak_graph_begin(struct leak_graph *graph, struct leak_marker *marker, uint64_t started)
{
    const struct leak_index *index = &marker->index;
    graph->marker = marker;
    graph->started = started;
    marker->graph = graph;
    for (const struct leak_block *block = index->blocks; block < index->blocks + index->count; block++) {
        if (!begin_item(graph, REGION_GRAPH_BLOCK, block->size))
            return;
        put(graph, region_graph_difference(graph->last_cell, block->cell));
        graph->last_cell = block->cell;
        graph->base = block->address;
        graph->holder = block;
        /* What lies between the parts of a divided block is read later, as a root. */
        if (block < index->blocks + index->sorted_count)
            leak_read_block(marker, block, write_words, graph);
    }
}

bool leak_graph_end(struct leak_graph *graph, struct region_scan *scan)
{
    publish_part(graph);
    scan->group_count = graph->part_count;
    scan->block_count = graph->marker->index.count;
    return !graph->is_out_of_memory;
}
