/* A decoder's sites, functions and tree of stacks. */
#include "record/trace/trace_frames.h"

#include "base/hash.h"
#include "region/layout.h"

#define NO_EXIT UINT32_MAX /* No event has this tag. */

static void *pointer_in(const uint64_t *slot)
{
    return (void *)(uintptr_t)*slot;
}

static void *slot_fill(uint64_t *slot, size_t size)
{
    *slot = (uintptr_t)xcalloc(1, size);
    return pointer_in(slot);
}

static struct trace_function *function_of(struct trace_decoder *decoder, uint64_t address, uint32_t module)
{
    for (uint64_t key = hash_combine(address, module);; key++) {
        uint64_t *slot = map_slot(&decoder->functions, key, NULL);
        struct trace_function *function = pointer_in(slot);
        if (!function) {
            function = slot_fill(slot, sizeof *function);
            function->address = address;
            function->module = module;
            function->min = UINT64_MAX;
        }
        if (function->address == address && function->module == module)
            return function;
    }
}

void trace_site_add(struct trace_decoder *decoder, const struct region_trace_site *described)
{
    struct trace_site *site = xmalloc(sizeof *site);
    *site = (struct trace_site){
        .latest_edge = &decoder->outside,
        .function = function_of(decoder, described->function, described->function_module),
        .tag = described->flags & REGION_SITE_TAIL_CALL ? NO_EXIT : region_function_tag(described->function),
        .described = *described,
        .hook_depth = TRACE_DEPTH_UNASKED,
        .caller_depth = TRACE_DEPTH_UNASKED,
    };
    VEC_PUSH(&decoder->sites, site);
    decoder->host->name_site(decoder, site);
}

/* Blocks from malloc() are 16 bytes apart, which leaves room in a pointer for a node's id. */
static uint64_t child_key(const struct trace_node *parent, const void *child)
{
    return (uint64_t)parent->id << 44 ^ (uintptr_t)child >> 4;
}

static struct trace_node *node_below(struct trace_decoder *decoder, struct trace_node *parent,
                                     struct trace_function *function)
{
    uint64_t *slot = map_slot(&decoder->nodes, child_key(parent, function), NULL);
    if (!*slot) {
        uint32_t id = (uint32_t)decoder->nodes.count + TRACE_ROOTS;
        *(struct trace_node *)slot_fill(slot, sizeof *parent) =
            (struct trace_node){.parent = parent, .function = function, .id = id, .depth = parent->depth + 1};
        *decoder->nodes_left -= *decoder->nodes_left > 0;
    }
    return pointer_in(slot);
}

/* Past either limit, a function hangs straight from [truncated], and so do all that it calls. */
static struct trace_node *callee_node(struct trace_decoder *decoder, struct trace_node *caller,
                                      struct trace_function *function)
{
    struct trace_node *truncated = &decoder->roots[TRACE_ROOT_TRUNCATED];
    if (caller->parent == truncated || caller->depth >= REGION_MAX_DEPTH)
        return node_below(decoder, truncated, function);
    if (*decoder->nodes_left || map_find(&decoder->nodes, child_key(caller, function)))
        return node_below(decoder, caller, function);
    decoder->truncated_edges++;
    return node_below(decoder, truncated, function);
}

struct trace_edge *trace_edge_of(struct trace_decoder *decoder, struct trace_node *caller, struct trace_site *site,
                                 bool create)
{
    uint64_t key = child_key(caller, site);
    const uint64_t *slot = map_find(&decoder->edges, key);
    if (slot)
        return site->latest_edge = pointer_in(slot);
    if (!create)
        return NULL;
    struct trace_edge *edge = slot_fill(map_slot(&decoder->edges, key, NULL), sizeof *edge);
    edge->caller = caller;
    edge->callee = callee_node(decoder, caller, site->function);
    edge->site = site;
    edge->function = site->function;
    size_t depth = edge->callee->parent == caller ? edge->callee->depth : SIZE_MAX;
    if (site->function->is_shown && (!decoder->deepest_shown || depth <= decoder->deepest_shown))
        edge->shown_as = site->stored;
    return site->latest_edge = edge;
}

void trace_edge_note_change(struct trace_decoder *decoder, struct trace_edge *edge)
{
    edge->is_changed = true;
    VEC_PUSH(&decoder->changed, edge);
}

void trace_tree_init(struct trace_decoder *decoder)
{
    for (uint32_t root = 0; root < TRACE_ROOTS; root++)
        decoder->roots[root].id = root;
    VEC_PUSH(&decoder->sites, NULL);
}

static void free_values(struct map *map)
{
    struct map_entry entry;
    for (size_t at = 0; map_next(map, &at, &entry);)
        free(pointer_in(&entry.value));
    map_deinit(map);
}

void trace_tree_deinit(struct trace_decoder *decoder)
{
    struct map_entry entry;
    for (size_t at = 0; map_next(&decoder->functions, &at, &entry);) {
        struct trace_function *function = pointer_in(&entry.value);
        for (size_t octave = 0; octave < TRACE_OCTAVES; octave++)
            free(function->octaves[octave]);
    }
    free_values(&decoder->functions);
    free_values(&decoder->nodes);
    free_values(&decoder->edges);
    VEC_FOREACH (site, &decoder->sites)
        free(*site);
    vec_deinit(&decoder->sites);
    vec_deinit(&decoder->changed);
}
