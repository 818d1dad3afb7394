// Hiding frames, leaving out inlined functions and folding recursion, as --hide, --no-inline and --fold-recursion do.
// These give a new tree of stacks, as does leaving out the frames that only start a program or a thread. Every stack
// of the report still has a node in that tree, so no total changes.

import { functionsMatching } from "#model/hidden.js";
import { HIDDEN, KINDS } from "#model/report.js";
import { FLAG_BITS, INLINED, Stacks, START_UP } from "#model/stacks.js";

/** @import { Report } from "#model/report.js" */
/** @import { Search } from "#model/search.js" */
/** @import { State } from "#model/state.js" */

/** @typedef {Pick<State, "hide" | "physical" | "fold"> & { startup: boolean }} Shape */
/** @typedef {{ stacks: Stacks, remarks: string[] }} Shaped */

/** @type {(state: Pick<State, "hide">) => string[]} */
export const hiddenPatterns = ({ hide }) => hide.split("\n").filter(Boolean);

/** @type {(state: State, pattern: string) => Partial<State>} */
export const hiding = (state, pattern) => ({
    hide: [...new Set([...hiddenPatterns(state), pattern])].join("\n"),
    zoom: "",
});

/** @type {(report: Report, whole: Stacks) => number} the last site is spare, for a report that has no such stack yet */
function markerSite({ functions }, { sites }) {
    const marker = functions.findIndex(([name]) => name === HIDDEN);
    sites.fn[sites.count - 1] = marker;
    return sites.fn.indexOf(marker);
}

/**
 * Start-up frames are left out unless they are asked for, or are all that the search finds. What keeps memory alive
 * is no stack of calls, and has none.
 * @type {(report: Report, whole: Stacks, state: State, search: Search | null) => boolean}
 */
export function showsStartUp({ functions }, { flags, fn }, state, search) {
    if (state.startup || state.metric.startsWith("retained")) return true;
    if (!search) return !flags.some((bits) => bits & START_UP);
    const isFound = functions.map(([name]) => search.test(name));
    const finds = (/** @type {number} */ wanted) =>
        flags.some((bits, node) => (bits & START_UP) === wanted && isFound[fn[node]]);
    return finds(START_UP) && !finds(0);
}

/** @type {(report: Report, whole: Stacks, isHidden: Uint8Array, shape: Shape) => Stacks} */
function reshape(report, whole, isHidden, { physical, fold, startup }) {
    const { count, parent, fn, site, flags, sites } = whole;
    // A stack that ends at a node gets its `idOf`, and one that goes on is put under its `callerOf`.
    const [parents, frames, idOf, callerOf] = [0, 1, 2, 3].map(() => new Int32Array(count + 1));
    frames[1] = markerSite(report, whole) << FLAG_BITS;
    /** @type {Map<string, number>} */
    const numbers = new Map(fold ? report.functions.map(([name], number) => [name, number]) : []);
    const nameOf = report.functions.map(([name]) => numbers.get(name));
    const nameAt = (/** @type {number} */ id) => nameOf[sites.fn[frames[id] >> FLAG_BITS]];
    const isMarker = report.functions.map(([, kind]) => kind >= KINDS.indexOf("wait"));
    let used = 2;
    for (let node = 1; node < count; node++) {
        const isStartUp = !startup && flags[node] & START_UP;
        let caller = isStartUp ? 0 : (isMarker[fn[node]] ? idOf : callerOf)[parent[node]];
        idOf[node] = idOf[parent[node]];
        callerOf[node] = caller;
        if (isHidden[fn[node]] || (physical && flags[node] & INLINED)) continue;
        let earlier = fold ? caller : 0;
        while (earlier && nameAt(earlier) !== nameOf[fn[node]]) earlier = parents[earlier];
        // The later call takes the place of the earlier one, since it has the line that the cost arose at.
        if (earlier) caller = parents[earlier];
        idOf[node] = used;
        callerOf[node] = isStartUp ? 0 : used;
        parents[used] = caller;
        frames[used++] = (site[node] << FLAG_BITS) | flags[node];
    }
    const stacks = new Stacks(parents.subarray(0, used), frames, sites);
    stacks.nodeOf = whole.nodeOf.map((node) => node && stacks.nodeOf[idOf[node] || 1]);
    return stacks;
}

/** @type {(report: Report, whole: Stacks, shape: Shape) => Promise<Shaped>} */
export async function shapeStacks(report, whole, shape) {
    if (!shape.hide && !shape.physical && !shape.fold && shape.startup) return { stacks: whole, remarks: [] };
    const patterns = hiddenPatterns(shape);
    const results = await Promise.all(patterns.map((pattern) => functionsMatching(report, pattern)));
    const isHidden = new Uint8Array(report.functions.length);
    for (const fn of results.flat()) if (fn) isHidden[fn] = 1;
    const remarks = results.flatMap((found, index) => {
        const why = found ? "matches no function" : "takes too long to match";
        return found?.length ? [] : [`“${patterns[index]}” ${why}, so it hides nothing.`];
    });
    return { stacks: reshape(report, whole, isHidden, shape), remarks };
}
