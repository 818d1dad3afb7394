/* A profile as a tree of calls, merged by function name: the shape of folded output and of a flame graph. */
#pragma once

#include "analysis/names/matching.h"
#include "analysis/profile.h"
#include "base/map.h"

/* Node 0 is the root: it has no function, and its total is the profile's. A parent's id is always lower than its
 * children's. In a link to a child or a sibling, 0 means none. */
struct call_node {
    uint32_t parent, first_child, next_sibling; /* siblings are in order of falling magnitude, then of name */
    uint32_t name;                              /* the function's name_id, or its name in the tree's `matching` */
    uint32_t function;                          /* one of the functions with this name */
    uint32_t depth;                             /* 1 for the root's children */
    const struct recording *recording;          /* the one that `function` belongs to */
};

struct call_tree {
    const struct matching *matching; /* NULL unless the tree has the stacks of several recordings */
    struct call_node *nodes;
    struct estimate *selves, *totals; /* by node: its own weight, and that of its whole subtree */
    uint32_t node_count;
    uint32_t max_depth;

    /* These are used only while nodes are being added. */
    size_t capacity;
    struct map children; /* by parent and name */
};

/* Builds the tree top down, from the entry points, in time linear in the number of stacks. */
struct call_tree *call_tree_create(const struct profile *profile);

/* Bottom up: the root's children are the leaves, and a node's children are its callers. A node's self is the weight of
 * the stacks that have no further caller. Such a tree can have a node for every frame of every stack, so nodes lighter
 * than `min_weight` are given no children, and keep all their weight as self. */
struct call_tree *call_tree_create_inverted(const struct profile *profile, uint64_t min_weight);

/* Starts a top-down tree that several profiles share, as in a comparison. `matching` gives the functions of their
 * recordings common names, and may be NULL if there is only one. Such a tree is a shape alone: its nodes have parents,
 * but no other links and no weights. */
struct call_tree *call_tree_create_shared(const struct matching *matching);

/* Adds a profile's stacks to a shared tree. For each node that exists so far, it gives the profile's weight that ends
 * there, which the caller frees. The profile's recording must outlive the tree. */
struct estimate *call_tree_add(struct call_tree *tree, const struct profile *profile);

void call_tree_destroy(struct call_tree *tree);
DEFINE_CLEANUP(call_tree_destroy, struct call_tree *)

/* Gives the node after `node` in depth-first order, or 0 at the end; start from 0. Without `descend` it skips the
 * children. Trees can be thousands of levels deep, so walk them with this and not by recursion. */
uint32_t call_tree_next(const struct call_tree *tree, uint32_t node, bool descend);

static inline const char *call_node_name(const struct call_tree *tree, uint32_t node)
{
    const struct call_node *call = &tree->nodes[node];
    if (!node)
        return "all";
    return tree->matching ? interner_text(&tree->matching->names, call->name)
                          : call->recording->functions[call->function].name;
}
