// Hiding frames, leaving out inlined functions and folding recursion, as --hide, --no-inline and --fold-recursion do.
// These give a new tree of stacks, as does leaving out the frames that only start a program or a thread. Every stack
// of the report still has a node in that tree, so no total changes.

import { functionsMatching } from "#model/hidden.js";
import { HIDDEN, KINDS } from "#model/report.js";
import { FLAG_BITS, INLINED, Stacks, START_UP } from "#model/stacks.js";

/** @import { Report } from "#model/report.js" */
/** @import { Search } from "#model/search.js" */
/** @import { ExportedStacks } from "#model/stacks.js" */
/** @import { State } from "#model/state.js" */

/** @typedef {Pick<State, "hide" | "physical" | "fold"> & { startup: boolean }} Shape */
/** @typedef {{ stacks: Stacks, remarks: string[] }} Shaped */

const FOLDED_BITS = 16;

/** @type {(state: Pick<State, "hide">) => string[]} */
export const hiddenPatterns = ({ hide }) => hide.split("\n").filter(Boolean);

/** @type {(state: State, pattern: string) => Partial<State>} */
export const hiding = (state, pattern) => ({
    hide: [...new Set([...hiddenPatterns(state), pattern])].join("\n"),
    zoom: "",
});

/** @type {(report: Report, whole: ExportedStacks) => number} the last site is spare, in case none has it */
function markerSite({ functions }, { sites }) {
    const marker = functions.findIndex(([name]) => name === HIDDEN);
    sites.fn[sites.count - 1] = marker;
    return sites.fn.indexOf(marker);
}

/**
 * Start-up frames are left out unless they are asked for, or are all that the search finds. What keeps memory alive
 * is no stack of calls, and has none.
 * @type {(report: Report, whole: ExportedStacks, state: State, search: Search | null) => boolean}
 */
export function showsStartUp({ functions }, { sites, siteFlags, doesWork }, state, search) {
    if (state.startup || state.metric.startsWith("retained")) return true;
    if (!search) return false;
    const isFound = (/** @type {number} */ site) => search.test(functions[sites.fn[site]][0]);
    const findsWork = doesWork.some((works, site) => works && isFound(site));
    return !findsWork && siteFlags.some((flags, site) => flags & START_UP && isFound(site));
}

/** Builds a tree, one frame at a time. Id 1 is for the stacks that have nothing left. */
class Builder {
    count = 2;
    /** The latest results of folding, each a caller, a frame and its id. Finding one again keeps the tree small. */
    #folded = new Int32Array(3 << FOLDED_BITS);

    /**
     * @param {number} room
     * @param {Int32Array} nameOf by site: a number that is the same for functions of one name
     */
    constructor(room, nameOf) {
        this.parents = new Int32Array(room);
        this.frames = new Int32Array(room);
        this.nameOf = nameOf;
    }

    /** @type {(caller: number, frame: number) => number} */
    add(caller, frame) {
        this.parents[this.count] = caller;
        this.frames[this.count] = frame;
        return this.count++;
    }

    /** @type {(caller: number, frame: number) => number} a later call of a function takes the earlier one's place */
    addFolded(caller, frame) {
        const { parents, frames, nameOf } = this;
        const folded = this.#folded;
        const slot = 3 * (Math.imul(Math.imul(caller, 0x85ebca6b) ^ frame, 0x9e3779b1) >>> (32 - FOLDED_BITS));
        if (folded[slot] === caller && folded[slot + 1] === frame) return folded[slot + 2];
        let earlier = caller;
        while (earlier && nameOf[frames[earlier] >> FLAG_BITS] !== nameOf[frame >> FLAG_BITS])
            earlier = parents[earlier];
        const id = earlier ? this.addFolded(parents[earlier], frame) : this.add(caller, frame);
        [folded[slot], folded[slot + 1], folded[slot + 2]] = [caller, frame, id];
        return id;
    }
}

/** @type {(report: Report, whole: ExportedStacks, isHidden: Uint8Array, shape: Shape) => Stacks} */
function reshape(report, whole, isHidden, { physical, fold, startup }) {
    const { count, parents, frames, sites } = whole;
    const marker = markerSite(report, whole);
    const numbers = new Map(fold ? report.functions.map(([name], number) => [name, number]) : []);
    const tree = new Builder(count + 1, sites.fn.map((fn) => numbers.get(report.functions[fn][0]) ?? 0));
    tree.frames[1] = marker << FLAG_BITS;
    const isMarker = sites.fn.map((fn) => Number(report.functions[fn][1] >= KINDS.indexOf("wait")));
    const [leftOut, starting] = [physical ? INLINED : 0, startup ? 0 : START_UP];
    const idOf = new Int32Array(count);
    for (let stack = 1; stack < count; stack++) {
        const parent = parents[stack];
        const frame = frames[stack];
        const site = frame >> FLAG_BITS;
        let caller = idOf[parent];
        if (isHidden[sites.fn[site]] || frame & leftOut) {
            idOf[stack] = caller;
            continue;
        }
        // A stack that ends during start-up keeps its last frame, since its cost needs a name.
        if (frame & starting || (tree.frames[caller] & starting && !isMarker[site])) caller = 0;
        idOf[stack] = fold ? tree.addFolded(caller, frame) : tree.add(caller, frame);
    }
    const stacks = new Stacks(tree.parents.subarray(0, tree.count), tree.frames, sites);
    for (let stack = 1; stack < count; stack++) idOf[stack] = stacks.nodeOf[idOf[stack] || 1];
    stacks.nodeOf = idOf;
    return stacks;
}

/** @type {(report: Report, whole: ExportedStacks, shape: Shape) => Promise<Shaped>} */
export async function shapeStacks(report, whole, shape) {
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
