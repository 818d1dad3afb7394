// The boxes of a flame graph. A box gets its children only when it is wide enough to be drawn, so the work follows
// what is on the screen and not the number of stacks, and nothing is pruned: zooming in reaches every stack.

/** @import { Weights } from "#model/profile.js" */
/** @import { Stacks } from "#model/stacks.js" */

/**
 * @typedef {object} Box
 * @property {number} fn 0 for the root
 * @property {Box | null} parent
 * @property {number} depth
 * @property {number} start its left edge, in the unit of `width`
 * @property {number} width
 * @property {Int32Array} nodes those of the tree of stacks that it stands for
 * @property {Box[] | null} children
 */

/**
 * @typedef {object} Layout
 * @property {Box} root
 * @property {(box: Box) => Box[]} children widest first, unless the layout has a rank
 * @property {(box: Box, weights: Weights) => number} total
 * @property {(box: Box, weights: Weights) => number | null} self null where it has no meaning
 */

/** @typedef {{ fn: number, width: number, nodes: Int32Array }} Group */

/** @type {(nodes: Int32Array, weights: Float64Array) => number} */
function sum(nodes, weights) {
    let total = 0;
    for (let i = 0; i < nodes.length; i++) total += weights[nodes[i]];
    return total;
}

/**
 * Reorders `nodes` in place so that those of one function are adjacent. Function 0 gets no group.
 * @param {Int32Array} nodes
 * @param {(node: number) => number} functionOf
 * @param {Float64Array} widths by node
 * @param {Int32Array} slots by function; all zeros before and after
 * @returns {Group[]}
 */
function partition(nodes, functionOf, widths, slots) {
    const keys = new Int32Array(nodes.length);
    const seen = [];
    for (let i = 0; i < keys.length; i++) {
        keys[i] = functionOf(nodes[i]);
        if (!slots[keys[i]]++) seen.push(keys[i]);
    }
    let offset = 0;
    const groups = seen.map((fn) => {
        const group = { fn, width: 0, nodes: nodes.subarray(offset, offset + slots[fn]) };
        slots[fn] = offset;
        offset += group.nodes.length;
        return group;
    });
    const original = nodes.slice();
    for (let i = 0; i < keys.length; i++) nodes[slots[keys[i]]++] = original[i];
    for (const group of groups) {
        slots[group.fn] = 0;
        group.width = sum(group.nodes, widths);
    }
    return groups.filter((group) => group.fn && group.width > 0);
}

/** @type {(split: (box: Box) => Group[], rank: (group: Group) => number) => (box: Box) => Box[]} */
function lazily(split, rank) {
    return (parent) => {
        if (parent.children) return parent.children;
        let start = parent.start;
        const groups = split(parent).map((group) => ({ ...group, rank: rank(group) }));
        groups.sort((a, b) => b.rank - a.rank || b.width - a.width || a.fn - b.fn);
        return (parent.children = groups.map(({ fn, width, nodes }) => {
            start += width;
            return { fn, parent, depth: parent.depth + 1, start: start - width, width, nodes, children: null };
        }));
    };
}

/** @type {(nodes: Int32Array, width: Weights) => Box} */
function rootBox(nodes, width) {
    return { fn: 0, parent: null, depth: 0, start: 0, width: width.total[0], nodes, children: null };
}

/**
 * Lays the graph out from the entry points down to the leaves.
 * @param {Stacks} stacks
 * @param {Weights} width
 * @param {number} functionCount
 * @param {Weights | null} rank boxes with more of it come first
 * @returns {Layout}
 */
export function topDown({ end, fn }, width, functionCount, rank) {
    const slots = new Int32Array(functionCount);
    /** @param {Box} box */
    const split = (box) => {
        const below = [];
        for (const node of box.nodes)
            for (let child = node + 1; child < end[node]; child = end[child]) if (width.total[child]) below.push(child);
        return partition(new Int32Array(below), (node) => fn[node], width.total, slots);
    };
    return {
        root: rootBox(Int32Array.of(0), width),
        children: lazily(split, ({ nodes }) => (rank ? sum(nodes, rank.total) : 0)),
        total: (box, weights) => sum(box.nodes, weights.total),
        self: (box, weights) => sum(box.nodes, weights.self),
    };
}

/**
 * Lays the graph out from the leaves up to their callers.
 * A box's nodes are the leaves of its stacks, and a part of its parent's array.
 * @param {Stacks} stacks
 * @param {Weights} width
 * @param {number} functionCount
 * @param {Weights | null} rank boxes with more of it come first
 * @returns {Layout}
 */
export function bottomUp({ count, parent, fn }, width, functionCount, rank) {
    const slots = new Int32Array(functionCount);
    // This holds, for each leaf, the outermost frame of its stack that has no box yet.
    const next = new Int32Array(count);
    const leaves = new Int32Array(count);
    let leafCount = 0;
    for (let node = 1; node < count; node++) if (width.self[node]) leaves[leafCount++] = next[node] = node;
    /** @param {number} leaf */
    const advance = (leaf) => {
        const node = next[leaf];
        next[leaf] = parent[node];
        return fn[node];
    };
    return {
        root: rootBox(leaves.subarray(0, leafCount), width),
        children: lazily(
            (box) => partition(box.nodes, advance, width.self, slots),
            ({ nodes }) => (rank ? sum(nodes, rank.self) : 0),
        ),
        total: (box, weights) => sum(box.nodes, weights.self),
        self: () => null,
    };
}

/** @param {Box} box */
export function pathOf(box) {
    const path = [];
    for (let at = box; at.parent; at = at.parent) path.push(at.fn);
    return path.reverse();
}

/**
 * Finds the box at a path of functions, or the nearest one above it that exists.
 * @param {Layout} layout
 * @param {number[]} path
 */
export function boxAt(layout, path) {
    let box = layout.root;
    for (const fn of path) {
        const child = layout.children(box).find((candidate) => candidate.fn === fn);
        if (!child) break;
        box = child;
    }
    return box;
}
