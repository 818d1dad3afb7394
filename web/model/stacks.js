// The tree of all stacks, in typed arrays. Nodes are numbered depth first, so the subtree of N is N up to end[N].
// Node 0 is the root. A site is one line of one function.

/** @import { Cursor } from "#model/report.js" */

/** The flags of a frame, as in src/export/html/frames.h. */
export const INLINED = 1;
export const START_UP = 2;
const RANK_SHIFT = 2;
export const FLAG_BITS = 5;

/** @param {Cursor} cursor */
function readSites(cursor) {
    const count = cursor.unsigned() + 1; // model/shape.js needs one to spare
    const sites = {
        count,
        fn: new Int32Array(count),
        file: new Int32Array(count),
        line: new Int32Array(count),
        own: new Uint8Array(count),
    };
    for (let site = 1; site < count - 1; site++) {
        sites.fn[site] = cursor.unsigned();
        sites.file[site] = cursor.unsigned();
        sites.line[site] = cursor.unsigned();
        sites.own[site] = cursor.unsigned();
    }
    return sites;
}

/** @typedef {ReturnType<typeof readStacks>} ExportedStacks */

/**
 * Reads the stacks under their ids in the report. model/shape.js makes the tree of them.
 * @param {Cursor} cursor at the stacks, parents first, which are followed by the sites
 */
export function readStacks(cursor) {
    const count = cursor.unsigned();
    const parents = new Int32Array(count);
    const frames = new Int32Array(count);
    for (let id = 1; id < count; id++) {
        parents[id] = id - cursor.unsigned();
        frames[id] = cursor.unsigned();
    }
    const sites = readSites(cursor);
    /** For each site: the flags of all its frames together, and whether any of them is no start-up frame. */
    const [siteFlags, doesWork] = [new Uint8Array(sites.count), new Uint8Array(sites.count)];
    for (let id = 1; id < count; id++) {
        siteFlags[frames[id] >> FLAG_BITS] |= frames[id] & (INLINED | START_UP);
        if (!(frames[id] & START_UP)) doesWork[frames[id] >> FLAG_BITS] = 1;
    }
    return { count, parents, frames, sites, siteFlags, doesWork };
}

export class Stacks {
    /** @type {Int32Array | null} */
    #charged = null;

    /**
     * @param {Int32Array} parents by id
     * @param {Int32Array} frames by id; each is a site with flags in its low bits
     * @param {ReturnType<typeof readSites>} sites
     */
    constructor(parents, frames, sites) {
        const count = parents.length;
        this.sites = sites;
        this.count = count;
        /** The node of each stack id in the report. */
        this.nodeOf = new Int32Array(count);
        this.parent = new Int32Array(count);
        this.end = new Int32Array(count);
        this.site = new Int32Array(count);
        this.fn = new Int32Array(count);
        this.flags = new Uint8Array(count);
        this.#number(parents, frames);
    }

    /**
     * @param {Int32Array} parents by id
     * @param {Int32Array} frames by id
     */
    #number(parents, frames) {
        const { count, nodeOf, parent, end, site, fn, flags } = this;
        const functionOf = this.sites.fn;
        const sizes = new Int32Array(count).fill(1);
        for (let id = count - 1; id > 0; id--) sizes[parents[id]] += sizes[id];
        const nextFree = new Int32Array(count);
        nextFree[0] = 1;
        end[0] = count;
        for (let id = 1; id < count; id++) {
            const node = nextFree[parents[id]];
            nextFree[parents[id]] += sizes[id];
            nextFree[id] = node + 1;
            nodeOf[id] = node;
            parent[node] = nodeOf[parents[id]];
            end[node] = node + sizes[id];
            site[node] = frames[id] >> FLAG_BITS;
            flags[node] = frames[id] & ((1 << FLAG_BITS) - 1);
            fn[node] = functionOf[site[node]];
        }
    }

    /**
     * Finds for each node its innermost frame in the user's own code.
     * @param {number} fallback the node for stacks that have none
     */
    ownAncestors(fallback) {
        const owner = new Int32Array(this.count);
        owner[0] = fallback;
        for (let node = 1; node < this.count; node++)
            owner[node] = this.sites.own[this.site[node]] ? node : owner[this.parent[node]];
        return owner;
    }

    /** Gives for each node the one that `sonde report` would charge: in the user's code, and no allocator wrapper. */
    get charged() {
        if (this.#charged) return this.#charged;
        const charged = new Int32Array(this.count);
        for (let node = 1; node < this.count; node++) {
            const outer = charged[this.parent[node]];
            charged[node] = this.flags[node] >> RANK_SHIFT >= this.flags[outer] >> RANK_SHIFT ? node : outer;
        }
        return (this.#charged = charged);
    }

    /**
     * Lists the nodes of a stack, innermost first.
     * @param {number} id as in the report
     */
    nodesOf(id) {
        const nodes = [];
        for (let node = this.nodeOf[id]; node; node = this.parent[node]) nodes.push(node);
        return nodes;
    }
}
