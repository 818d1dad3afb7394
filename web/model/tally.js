// Flat tables from the tree: self and total by function, line, file or module, and callers and callees.

import { marginOf } from "#model/comparison.js";

/** @import { Profile, Weights } from "#model/profile.js" */
/** @import { Stacks } from "#model/stacks.js" */

/** @typedef {{ self: number, total: number }} Pair */
/** @typedef {Pair & { key: number, before: Pair | null, variance: Pair | null, margin: Pair | null }} Row */

/** @typedef {(node: number) => number} KeyOf gives 0 for a node that does not count */

/**
 * A stack counts once towards a key's total, however often the key recurs in it: a node adds its total only when it
 * lies outside the subtree of the last node that did.
 * @param {Stacks} stacks
 * @param {Weights} weights
 * @param {number} keyCount
 * @param {KeyOf} keyOf
 */
function sumByKey({ count, end }, weights, keyCount, keyOf) {
    const self = new Float64Array(keyCount);
    const total = new Float64Array(keyCount);
    const coveredUntil = new Int32Array(keyCount);
    for (let node = 1; node < count; node++) {
        const key = keyOf(node);
        self[key] += weights.self[node];
        if (node < coveredUntil[key]) continue;
        total[key] += weights.total[node];
        coveredUntil[key] = end[node];
    }
    return { self, total };
}

/**
 * @param {Stacks} stacks
 * @param {Profile} profile
 * @param {number} keyCount
 * @param {KeyOf} keyOf
 * @returns {Row[]}
 */
export function tally(stacks, profile, keyCount, keyOf) {
    const value = sumByKey(stacks, profile.value, keyCount, keyOf);
    const before = profile.before && sumByKey(stacks, profile.before, keyCount, keyOf);
    const variance = profile.variance && sumByKey(stacks, profile.variance, keyCount, keyOf);
    /** @type {(sums: Weights | null, key: number) => Pair | null} */
    const pair = (sums, key) => sums && { self: sums.self[key], total: sums.total[key] };
    const { noise } = profile;
    /** @type {(weights: Weights) => Weights} */
    const byKey = (weights) => sumByKey(stacks, weights, keyCount, keyOf);
    const sums = noise && {
        ...noise,
        runs: noise.spreadFactor ? noise.runs.map((side) => side.map(byKey)) : [],
        variance: byKey(noise.variance),
    };
    /** @type {(key: number) => Pair | null} */
    const margin = (key) =>
        sums && { self: marginOf(sums, ({ self }) => self[key]), total: marginOf(sums, ({ total }) => total[key]) };
    const rows = [];
    for (let key = 1; key < keyCount; key++) {
        const [self, total] = [value.self[key], value.total[key]];
        if (!self && !total && !before?.total[key]) continue;
        rows.push({ key, self, total, before: pair(before, key), variance: pair(variance, key), margin: margin(key) });
    }
    return rows;
}

/**
 * Lists the functions that call one directly, and those that it calls. A row's total is what passes through that call.
 * @param {Stacks} stacks
 * @param {Profile} profile
 * @param {number} functionCount
 * @param {number} target
 */
export function neighbours(stacks, profile, functionCount, target) {
    const { fn, parent } = stacks;
    return {
        callers: tally(stacks, profile, functionCount, (node) => (fn[node] === target ? fn[parent[node]] : 0)),
        callees: tally(stacks, profile, functionCount, (node) => (fn[parent[node]] === target ? fn[node] : 0)),
    };
}

/**
 * Sums the weight of the stacks that pass through any marked function.
 * @param {Stacks} stacks
 * @param {Weights} weights
 * @param {Uint8Array} marked by function
 */
export function weightThrough({ count, end, fn }, weights, marked) {
    let sum = 0;
    for (let node = 1; node < count; node = marked[fn[node]] ? end[node] : node + 1)
        if (marked[fn[node]]) sum += weights.total[node];
    return sum;
}
