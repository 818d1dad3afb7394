// The tree of all stacks, in typed arrays. Nodes are numbered depth first, so the subtree of N is N up to end[N].
// Node 0 is the root. A site is one line of one function.

/** @import { Cursor } from "#model/report.js" */

/** @param {Cursor} cursor */
function readSites(cursor) {
    const count = cursor.unsigned();
    const sites = {
        count,
        fn: new Int32Array(count),
        file: new Int32Array(count),
        line: new Int32Array(count),
        own: new Uint8Array(count),
    };
    for (let site = 1; site < count; site++) {
        sites.fn[site] = cursor.unsigned();
        sites.file[site] = cursor.unsigned();
        sites.line[site] = cursor.unsigned();
        sites.own[site] = cursor.unsigned();
    }
    return sites;
}

export class Stacks {
    /** @param {Cursor} cursor at the stacks, parents first, which are followed by the sites */
    constructor(cursor) {
        const count = cursor.unsigned();
        const parents = new Int32Array(count);
        const sites = new Int32Array(count);
        for (let id = 1; id < count; id++) {
            parents[id] = id - cursor.unsigned();
            sites[id] = cursor.unsigned();
        }
        this.sites = readSites(cursor);
        this.count = count;
        /** The node of each stack id in the report. */
        this.nodeOf = new Int32Array(count);
        this.parent = new Int32Array(count);
        this.end = new Int32Array(count);
        this.site = new Int32Array(count);
        this.fn = new Int32Array(count);
        this.#number(parents, sites);
    }

    /**
     * @param {Int32Array} parents by id
     * @param {Int32Array} sites by id
     */
    #number(parents, sites) {
        const { count, nodeOf, parent, end, site, fn } = this;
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
            site[node] = sites[id];
            fn[node] = functionOf[sites[id]];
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

    /**
     * Lists the sites of a stack, innermost first.
     * @param {number} id as in the report
     */
    sitesOf(id) {
        const sites = [];
        for (let node = this.nodeOf[id]; node; node = this.parent[node]) sites.push(this.site[node]);
        return sites;
    }
}
