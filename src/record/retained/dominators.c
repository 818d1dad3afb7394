/* This is the algorithm of Lengauer and Tarjan, with simple path compression. Inside it, a node is known by its place
 * in a depth-first search, counted from 1, so that 0 can mean none. */
#include "record/retained/dominators.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/vec.h"

struct search {
    uint32_t reached;
    uint32_t *node;            /* by place */
    uint32_t *ancestor;        /* at first the parent in the search; compression moves it upward */
    uint32_t *first, *sources; /* the edges, reversed */
    uint32_t *semi, *best;     /* the semidominator, and the place with the lowest one on the way to `ancestor` */
    VEC(uint32_t) path;
};

void prefer_huge_pages(void *array, size_t size)
{
    const size_t least = 4 << 20;
    size_t before = (uintptr_t)array % (size_t)getpagesize();
    if (size >= least)
        madvise((char *)array - before, before + size, MADV_HUGEPAGE);
}

uint32_t *node_array(size_t count)
{
    uint32_t *array = xcalloc(count + 2, sizeof *array);
    prefer_huge_pages(array, count * sizeof *array);
    return array;
}

/* Returns the place of each node. */
static uint32_t *number_nodes(struct search *search, const struct digraph *graph, uint32_t start)
{
    uint32_t *place = node_array(graph->count);
    CLEANUP(free) uint32_t *followed = node_array(graph->count);
    search->node = node_array(graph->count);
    search->ancestor = node_array(graph->count);
    place[start] = search->reached = 1;
    search->node[1] = start;
    for (uint32_t at = 1; at;) {
        uint32_t node = search->node[at], edge = graph->first[node] + followed[at]++;
        if (edge + LOOKAHEAD < graph->first[node + 1]) {
            __builtin_prefetch(&place[graph->targets[edge + LOOKAHEAD]]);
            __builtin_prefetch(&graph->first[graph->targets[edge + LOOKAHEAD]]);
            __builtin_prefetch(&graph->targets[graph->first[graph->targets[edge + LOOKAHEAD / 2]]]);
        }
        if (edge == graph->first[node + 1]) {
            at = search->ancestor[at];
        } else if (!place[graph->targets[edge]]) {
            search->ancestor[++search->reached] = at;
            at = place[graph->targets[edge]] = search->reached;
            search->node[at] = graph->targets[edge];
        }
    }
    return place;
}

/* It takes two passes, which count the edges that lead to each place and then fill them in. */
static void reverse_edges(struct search *search, const struct digraph *graph, const uint32_t *place)
{
    uint32_t *first = search->first = node_array(search->reached), edges = graph->first[graph->count];
    for (int fills = 0; fills < 2; fills++) {
        for (uint32_t node = 0; node < graph->count; node++) {
            for (uint32_t edge = graph->first[node]; place[node] && edge < graph->first[node + 1]; edge++) {
                if (edge + 2 * LOOKAHEAD < edges) {
                    __builtin_prefetch(&place[graph->targets[edge + 2 * LOOKAHEAD]]);
                    __builtin_prefetch(&first[place[graph->targets[edge + LOOKAHEAD]]]);
                }
                uint32_t *slot = &first[place[graph->targets[edge]]];
                if (fills)
                    search->sources[--*slot] = place[node];
                else
                    ++*slot;
            }
        }
        for (uint32_t at = 1; !fills && at <= search->reached + 1; at++)
            first[at] += first[at - 1];
        search->sources = search->sources ?: node_array(first[search->reached]);
    }
}

/* The places beyond `current` are done. Of those on the way up from `at`, this gives the one with the lowest
 * semidominator. */
static uint32_t evaluate(struct search *search, uint32_t at, uint32_t current)
{
    if (at <= current)
        return at;
    for (uint32_t up = at; search->ancestor[up] > current; up = search->ancestor[up])
        VEC_PUSH(&search->path, up);
    while (search->path.count) {
        uint32_t lower = VEC_POP(&search->path), upper = search->ancestor[lower];
        if (search->semi[search->best[upper]] < search->semi[search->best[lower]])
            search->best[lower] = search->best[upper];
        search->ancestor[lower] = search->ancestor[upper];
    }
    return search->best[at];
}

/* Returns the nearest dominator of each place. Until that is known, its slot links the places that wait for the same
 * semidominator. Until a place is done, its slot in `best` holds the first that waits for it. */
static uint32_t *find_nearest(struct search *search)
{
    uint32_t *nearest = node_array(search->reached), *semi = search->semi = node_array(search->reached);
    uint32_t *waiting = search->best = node_array(search->reached);
    for (uint32_t at = 1; at <= search->reached; at++)
        semi[at] = at;
    for (uint32_t at = search->reached; at; at--) {
        for (uint32_t other = waiting[at], next; other; other = next) {
            next = nearest[other];
            uint32_t lowest = evaluate(search, other, at);
            nearest[other] = semi[lowest] < at ? lowest : at;
        }
        for (uint32_t edge = search->first[at]; edge < search->first[at + 1]; edge++) {
            uint32_t candidate = semi[evaluate(search, search->sources[edge], at)];
            semi[at] = MIN(semi[at], candidate);
        }
        search->best[at] = at;
        nearest[at] = waiting[semi[at]];
        waiting[semi[at]] = at;
    }
    for (uint32_t at = 2; at <= search->reached; at++)
        if (nearest[at] != semi[at])
            nearest[at] = nearest[nearest[at]];
    return nearest;
}

/* Each subtree gets a run of the order, as long as it has nodes. */
static uint32_t *order_tree(const struct search *search, const uint32_t *nearest)
{
    CLEANUP(free) uint32_t *room = node_array(search->reached);
    uint32_t *order = node_array(search->reached);
    for (uint32_t at = search->reached; at > 1; at--)
        room[nearest[at]] += ++room[at];
    order[0] = search->node[1];
    room[1] = 1; /* From here on it is where the next child of a place goes. */
    for (uint32_t at = 2; at <= search->reached; at++) {
        uint32_t position = room[nearest[at]];
        room[nearest[at]] += room[at];
        room[at] = position + 1;
        order[position] = search->node[at];
    }
    return order;
}

void dominators_init(struct dominators *dominators, const struct digraph *graph, uint32_t start)
{
    struct search search = {0};
    uint32_t *place = number_nodes(&search, graph, start);
    reverse_edges(&search, graph, place);
    free(place);
    CLEANUP(free) uint32_t *nearest = find_nearest(&search);
    free(search.ancestor);
    free(search.first);
    free(search.sources);
    free(search.semi);
    free(search.best);
    vec_deinit(&search.path);

    *dominators = (struct dominators){node_array(graph->count), order_tree(&search, nearest), search.reached};
    for (uint32_t node = 0; node < graph->count; node++)
        dominators->parent[node] = NO_NODE;
    for (uint32_t at = 2; at <= search.reached; at++)
        dominators->parent[search.node[at]] = search.node[nearest[at]];
    free(search.node);
}

void dominators_deinit(struct dominators *dominators)
{
    free(dominators->parent);
    free(dominators->order);
}
