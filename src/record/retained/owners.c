#include "record/retained/owners.h"

/* For a loop that visits the edges of these nodes in turn, and looks up both ends of each in `by_node`. GCC
 * drops a call to a function that only prefetches, so it must be inlined. */
__attribute__((always_inline)) static inline void prefetch_edges(const struct graph *graph, const uint32_t *nodes,
                                                                 size_t count, const uint32_t *by_node)
{
    const size_t near = LOOKAHEAD / 2, far = LOOKAHEAD + near;
    if (count <= far)
        return;
    __builtin_prefetch(&graph->first.items[nodes[far]]);
    __builtin_prefetch(&by_node[nodes[far]]);
    __builtin_prefetch(&graph->targets.items[graph->first.items[nodes[LOOKAHEAD]]]);
    __builtin_prefetch(&graph->places.items[graph->first.items[nodes[LOOKAHEAD]]]);
    uint32_t edge = graph->first.items[nodes[near]];
    if (edge < graph->targets.count) {
        __builtin_prefetch(&by_node[graph->targets.items[edge]]);
        __builtin_prefetch(&graph->blocks.items[graph->targets.items[edge]]);
    }
}

/* ---- Ranks and types ---- */

static struct type_field field_of(const struct graph *graph, const uint32_t *layouts, uint32_t node, uint32_t edge)
{
    uint32_t type = layouts[node] >> REGION_GRAPH_INNER_BITS, start = layouts[node] & REGION_GRAPH_FAR_INSIDE;
    uint32_t word = graph->places.items[edge] >> REGION_GRAPH_INNER_BITS;
    if (!type || word < start || word == UINT32_MAX >> REGION_GRAPH_INNER_BITS)
        return (struct type_field){"", 0};
    return types_field(graph->types, type, (uint64_t)(word - start) * REGION_GRAPH_WORD);
}

/* A block has a type if a pointer of that type leads into it, and the block ends where such a value does. So a pointer
 * to a base class, or to the first of several elements, says nothing. */
static uint32_t layout_of_target(const struct graph *graph, const uint32_t *layouts, uint32_t node, uint32_t edge)
{
    uint32_t start = graph->places.items[edge] & REGION_GRAPH_FAR_INSIDE;
    uint64_t size = graph->blocks.items[graph->targets.items[edge]].size;
    uint32_t type = start == REGION_GRAPH_FAR_INSIDE ? 0 : field_of(graph, layouts, node, edge).pointee;
    bool fills = types_fills(graph->types, type, (uint64_t)start * REGION_GRAPH_WORD, size);
    return fills ? type << REGION_GRAPH_INNER_BITS | start : 0;
}

/* Gives each node that the roots of one rank are the first to reach that rank, and its type. A node is visited again
 * if it gets its type late. */
static void spread_rank(const struct graph *graph, enum root_rank rank, uint8_t *ranks, uint32_t *layouts)
{
    CLEANUP(vec_deinit) VEC(uint32_t) waiting = {0};
    for (uint32_t node = (uint32_t)graph->blocks.count; node < graph_top(graph); node++) {
        if (graph_root(graph, node)->rank == rank) {
            ranks[node] = (uint8_t)rank;
            layouts[node] = graph_root(graph, node)->type << REGION_GRAPH_INNER_BITS;
            VEC_PUSH(&waiting, node);
        }
    }
    for (size_t i = 0; i < waiting.count; i++) {
        uint32_t node = waiting.items[i];
        prefetch_edges(graph, waiting.items + i, waiting.count - i, layouts);
        for (uint32_t edge = graph->first.items[node]; edge < graph->first.items[node + 1]; edge++) {
            uint32_t target = graph->targets.items[edge];
            if (edge + LOOKAHEAD < graph->first.items[node + 1]) {
                __builtin_prefetch(&layouts[graph->targets.items[edge + LOOKAHEAD]]);
                __builtin_prefetch(&graph->blocks.items[graph->targets.items[edge + LOOKAHEAD]]);
            }
            bool gets_type =
                layouts[node] && !layouts[target] && (layouts[target] = layout_of_target(graph, layouts, node, edge));
            if (ranks[target] == RANK_UNREACHED || gets_type) {
                ranks[target] = (uint8_t)rank;
                VEC_PUSH(&waiting, target);
            }
        }
    }
}

static void apply_ranks(struct graph *graph, uint32_t *layouts)
{
    uint32_t top = graph_top(graph), *first = graph->first.items, kept = 0;
    CLEANUP(free) uint8_t *ranks = xmalloc((size_t)top + 1);
    prefer_huge_pages(ranks, top);
    memset(ranks, RANK_UNREACHED, (size_t)top + 1);
    for (enum root_rank rank = 0; rank < RANK_UNREACHED; rank++)
        spread_rank(graph, rank, ranks, layouts);
    for (uint32_t node = 0; node <= top; node++) {
        uint32_t edge = first[node];
        for (first[node] = kept; edge < first[node + 1]; edge++) {
            if (node == top || ranks[graph->targets.items[edge]] == ranks[node]) {
                graph->targets.items[kept] = graph->targets.items[edge];
                graph->places.items[kept++] = graph->places.items[edge];
            }
        }
    }
    first[top + 1] = kept;
}

/* ---- Owners ----
 *
 * A block is reached from its dominator either directly, through a field, or by way of the subtree of another child of
 * that dominator. In the second case it has all the owners of that child, which is said to feed it. For example, the
 * nodes of a hash table are reached from each other and from the buckets, but all by way of the one field. */

struct feed {
    uint32_t target, next; /* `next` is the index + 1 of the same child's next feed */
};

struct flow {
    struct graph *graph;
    struct ownership *ownership;
    struct interner set_keys;
    struct map set_of_name, set_of_path, unions;
    uint32_t *first_feed;
    VEC(struct feed) feeds;
};

static uint32_t add_set(struct flow *flow, struct owner_set set)
{
    uint32_t id = intern_bytes(&flow->set_keys, &set, sizeof set);
    if (id == flow->ownership->sets.count)
        VEC_PUSH(&flow->ownership->sets, set);
    return id;
}

static void insert_name(struct owner_set *set, uint32_t name)
{
    uint32_t at = 0;
    while (at < set->count && set->names[at] < name)
        at++;
    if (at < set->count && set->names[at] == name)
        return;
    if (set->count == MOST_OWNERS) {
        set->has_more = true;
        return;
    }
    memmove(set->names + at + 1, set->names + at, (set->count++ - at) * sizeof name);
    set->names[at] = name;
}

/* Returns whether the node's owners have changed, which they can do only MOST_OWNERS + 1 times. */
static bool add_owners(struct flow *flow, uint32_t node, uint32_t added)
{
    uint32_t *owners = &flow->ownership->owners[node], before = *owners;
    if (!before || before == added) {
        *owners = added;
        return before != added;
    }
    uint64_t *joined = map_slot(&flow->unions, map_pair(before, added), NULL);
    if (!*joined) {
        struct owner_set set = flow->ownership->sets.items[before], other = flow->ownership->sets.items[added];
        for (uint32_t i = 0; i < other.count; i++)
            insert_name(&set, other.names[i]);
        set.has_more |= other.has_more;
        *joined = add_set(flow, set);
    }
    *owners = (uint32_t)*joined;
    return *owners != before;
}

static uint32_t set_of_name(struct flow *flow, uint32_t name)
{
    uint64_t *set = map_slot(&flow->set_of_name, name, NULL);
    if (!*set)
        *set = add_set(flow, (struct owner_set){.count = 1, .names = {name}});
    return (uint32_t)*set;
}

static uint32_t set_of_edge(struct flow *flow, uint32_t node, uint32_t edge)
{
    struct graph *graph = flow->graph;
    if (node == graph_top(graph))
        return set_of_name(flow, graph_root(graph, graph->targets.items[edge])->name);
    if (graph_root(graph, node) && graph_root(graph, node)->is_thread)
        return set_of_name(flow, graph->places.items[edge] >> REGION_GRAPH_INNER_BITS);
    const char *path = field_of(graph, flow->ownership->layouts, node, edge).path;
    uint64_t *set = map_slot(&flow->set_of_path, (uintptr_t)path, NULL);
    if (!*set)
        *set = set_of_name(flow, intern(&graph->names, path));
    return (uint32_t)*set;
}

static void find_feeds(struct flow *flow)
{
    const struct graph *graph = flow->graph;
    const struct dominators *tree = &flow->ownership->dominators;
    /* By node: its child on the way down to the node that is being visited. */
    CLEANUP(free) uint32_t *way_down = node_array(graph_top(graph));
    for (uint32_t i = 0; i < tree->reached; i++) {
        uint32_t node = tree->order[i];
        prefetch_edges(graph, tree->order + i, tree->reached - i, tree->parent);
        if (i + LOOKAHEAD < tree->reached) {
            __builtin_prefetch(&flow->ownership->layouts[tree->order[i + LOOKAHEAD]]);
            __builtin_prefetch(&way_down[tree->order[i + LOOKAHEAD]]);
            __builtin_prefetch(&flow->ownership->owners[tree->order[i + LOOKAHEAD]]);
        }
        if (i)
            way_down[tree->parent[node]] = node;
        for (uint32_t edge = graph->first.items[node]; edge < graph->first.items[node + 1]; edge++) {
            uint32_t target = graph->targets.items[edge], holder = tree->parent[target];
            if (edge + LOOKAHEAD < graph->first.items[node + 1]) {
                __builtin_prefetch(&tree->parent[graph->targets.items[edge + LOOKAHEAD]]);
                __builtin_prefetch(&flow->ownership->owners[graph->targets.items[edge + LOOKAHEAD]]);
            }
            if (holder < graph->blocks.count && !flow->ownership->layouts[holder])
                continue; /* It has no fields to tell apart. */
            if (holder == node) {
                add_owners(flow, target, set_of_edge(flow, node, edge));
            } else if (way_down[holder] != target) {
                VEC_PUSH(&flow->feeds, (struct feed){target, flow->first_feed[way_down[holder]]});
                flow->first_feed[way_down[holder]] = (uint32_t)flow->feeds.count;
            }
        }
    }
}

static void follow_feeds(struct flow *flow)
{
    const uint32_t *owners = flow->ownership->owners;
    CLEANUP(vec_deinit) VEC(uint32_t) waiting = {0};
    CLEANUP(free) bool *has_fed = xcalloc((size_t)graph_top(flow->graph) + 1, sizeof *has_fed);
    for (uint32_t start = 0; start < graph_top(flow->graph); start++) {
        if (owners[start] && !has_fed[start])
            VEC_PUSH(&waiting, start);
        while (waiting.count) {
            uint32_t node = VEC_POP(&waiting);
            has_fed[node] = true;
            for (uint32_t feed = flow->first_feed[node]; feed; feed = flow->feeds.items[feed - 1].next)
                if (add_owners(flow, flow->feeds.items[feed - 1].target, owners[node]))
                    VEC_PUSH(&waiting, flow->feeds.items[feed - 1].target);
        }
    }
}

void ownership_init(struct ownership *ownership, struct graph *graph)
{
    uint32_t count = graph_top(graph) + 1;
    *ownership = (struct ownership){.layouts = node_array(count)};
    apply_ranks(graph, ownership->layouts);
    dominators_init(&ownership->dominators, &(struct digraph){count, graph->first.items, graph->targets.items},
                    graph_top(graph));

    ownership->owners = node_array(count);
    struct flow flow = {graph, ownership, .first_feed = node_array(count)};
    add_set(&flow, (struct owner_set){0});
    find_feeds(&flow);
    follow_feeds(&flow);
    free(flow.first_feed);
    vec_deinit(&flow.feeds);
    interner_deinit(&flow.set_keys);
    map_deinit(&flow.set_of_name);
    map_deinit(&flow.set_of_path);
    map_deinit(&flow.unions);
}

void ownership_deinit(struct ownership *ownership)
{
    dominators_deinit(&ownership->dominators);
    free(ownership->layouts);
    free(ownership->owners);
    vec_deinit(&ownership->sets);
}
