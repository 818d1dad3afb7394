#include "analysis/call_tree.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/map.h"
#include "base/vec.h"

static uint32_t add_node(struct call_tree *tree, struct call_node node)
{
    tree->nodes = vec_reserve(tree->nodes, &tree->capacity, (size_t)tree->node_count + 1, sizeof *tree->nodes);
    node.depth = tree->node_count ? tree->nodes[node.parent].depth + 1 : 0;
    tree->nodes[tree->node_count] = node;
    tree->max_depth = MAX(tree->max_depth, node.depth);
    return tree->node_count++;
}

struct call_tree *call_tree_create_shared(const struct matching *matching)
{
    struct call_tree *tree = xcalloc(1, sizeof *tree);
    tree->matching = matching;
    add_node(tree, (struct call_node){0});
    return tree;
}

/* Gives the child of `parent` that stands for the last frame of `stack`, and adds it if it is new. */
static uint32_t find_child(struct call_tree *tree, uint32_t parent, const struct recording *recording, uint32_t stack)
{
    uint32_t function = stack_frame(recording, stack)->function;
    uint32_t name =
        tree->matching ? matching_names(tree->matching, recording)[function] : recording->functions[function].name_id;
    uint64_t *child = map_slot(&tree->children, map_pair(parent, name), NULL);
    if (!*child)
        *child = add_node(
            tree, (struct call_node){.parent = parent, .name = name, .function = function, .recording = recording});
    return (uint32_t)*child;
}

static int compare_nodes(const void *left, const void *right, void *context)
{
    const struct call_tree *tree = context;
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    int order = compare_magnitudes(tree->totals[a].value, tree->totals[b].value);
    return order ? order : strcmp(call_node_name(tree, a), call_node_name(tree, b));
}

static void sort_children(struct call_tree *tree, uint32_t parent, uint32_t *scratch)
{
    size_t count = 0;
    for (uint32_t id = tree->nodes[parent].first_child; id; id = tree->nodes[id].next_sibling)
        scratch[count++] = id;
    if (count < 2)
        return;
    qsort_r(scratch, count, sizeof *scratch, compare_nodes, tree);
    tree->nodes[parent].first_child = scratch[0];
    for (size_t i = 0; i < count; i++)
        tree->nodes[scratch[i]].next_sibling = i + 1 < count ? scratch[i + 1] : 0;
}

/* Works out each node's total and its links to children and siblings, from the own weights and the parents. */
static struct call_tree *finish(struct call_tree *tree)
{
    struct call_node *nodes = tree->nodes;
    map_deinit(&tree->children);
    size_t size = tree->node_count * sizeof *tree->totals;
    tree->totals = memcpy(xmalloc(size), tree->selves, size);
    for (uint32_t id = tree->node_count - 1; id > 0; id--) {
        struct call_node *parent = &nodes[nodes[id].parent];
        estimate_add(&tree->totals[nodes[id].parent], tree->totals[id]);
        nodes[id].next_sibling = parent->first_child;
        parent->first_child = id;
    }
    CLEANUP(free) uint32_t *scratch = xcalloc(tree->node_count, sizeof(uint32_t));
    for (uint32_t id = 0; id < tree->node_count; id++)
        sort_children(tree, id, scratch);
    return tree;
}

struct estimate *call_tree_add(struct call_tree *tree, const struct profile *profile)
{
    const struct recording *recording = profile->recording;
    const struct stack *stacks = recording->stacks;
    CLEANUP(free) struct estimate *weights = profile_by_stack(profile);
    CLEANUP(free) bool *is_used = xcalloc(recording->stack_count, sizeof(bool));
    for (uint32_t id = recording->stack_count - 1; id > 0; id--) {
        is_used[id] |= weights[id].value != 0;
        is_used[stacks[id].parent] |= is_used[id];
    }

    CLEANUP(free) uint32_t *node_of = xcalloc(recording->stack_count, sizeof(uint32_t));
    for (uint32_t id = 1; id < recording->stack_count; id++)
        if (is_used[id])
            node_of[id] = find_child(tree, node_of[stacks[id].parent], recording, id);
    struct estimate *by_node = xcalloc(tree->node_count, sizeof *by_node);
    for (uint32_t id = 1; id < recording->stack_count; id++)
        if (is_used[id])
            estimate_add(&by_node[node_of[id]], weights[id]);
    return by_node;
}

struct call_tree *call_tree_create(const struct profile *profile)
{
    struct call_tree *tree = call_tree_create_shared(NULL);
    tree->selves = call_tree_add(tree, profile);
    return finish(tree);
}

/* An inverted tree is built by following every stack from its leaf to its root. This is one stack on that way: the node
 * that it has reached, and the frames that are left. */
struct climber {
    uint32_t node, rest;
    struct estimate weight;
};

/* Moves every climber up one frame, which makes one level of the tree. Returns how many go on. */
static size_t climb(struct call_tree *tree, const struct recording *recording, struct climber *climbers, size_t count,
                    uint64_t min_weight)
{
    const struct stack *stacks = recording->stacks;
    uint32_t level_start = tree->node_count;
    CLEANUP(free) uint64_t *magnitudes = xcalloc(count, sizeof(uint64_t)); /* signed weights could cancel */
    for (size_t i = 0; i < count; i++) {
        climbers[i].node = find_child(tree, climbers[i].node, recording, climbers[i].rest);
        climbers[i].rest = stacks[climbers[i].rest].parent;
        magnitudes[climbers[i].node - level_start] += magnitude(climbers[i].weight.value);
    }
    map_deinit(&tree->children);
    tree->selves = xreallocarray(tree->selves, tree->node_count, sizeof *tree->selves);
    memset(tree->selves + level_start, 0, (tree->node_count - level_start) * sizeof *tree->selves);

    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (climbers[i].rest && magnitudes[climbers[i].node - level_start] >= min_weight)
            climbers[kept++] = climbers[i];
        else
            estimate_add(&tree->selves[climbers[i].node], climbers[i].weight);
    }
    return kept;
}

struct call_tree *call_tree_create_inverted(const struct profile *profile, uint64_t min_weight)
{
    const struct recording *recording = profile->recording;
    CLEANUP(free) struct estimate *weights = profile_by_stack(profile);
    CLEANUP(free) struct climber *climbers = xcalloc(profile->entry_count + 1, sizeof *climbers);
    size_t count = 0;
    for (uint32_t id = 1; id < recording->stack_count; id++)
        if (weights[id].value)
            climbers[count++] = (struct climber){.rest = id, .weight = weights[id]};

    struct call_tree *tree = call_tree_create_shared(NULL);
    tree->selves = xcalloc(1, sizeof *tree->selves);
    while (count)
        count = climb(tree, recording, climbers, count, min_weight);
    return finish(tree);
}

void call_tree_destroy(struct call_tree *tree)
{
    if (!tree)
        return;
    map_deinit(&tree->children);
    free(tree->nodes);
    free(tree->selves);
    free(tree->totals);
    free(tree);
}

uint32_t call_tree_next(const struct call_tree *tree, uint32_t node, bool descend)
{
    if (descend && tree->nodes[node].first_child)
        return tree->nodes[node].first_child;
    while (node && !tree->nodes[node].next_sibling)
        node = tree->nodes[node].parent;
    return tree->nodes[node].next_sibling;
}
