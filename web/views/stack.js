// A row that opens to show a whole stack, with a link from each frame to its source. It leads with the user's code:
// the frames that this called are folded into one line.

import { hasSource, moduleOf, nameOf, placeOf, sourceState } from "#model/page.js";
import { FLAG_BITS } from "#model/stacks.js";
import { EVERYTHING } from "#model/state.js";
import { functionLabel } from "#views/weights.js";
import { disclosure, h, link } from "#widgets/dom.js";
import { counted } from "#widgets/format.js";

/** @import { Page } from "#model/page.js" */
/** @import { Child } from "#widgets/dom.js" */

/** @type {(page: Page, stack: number) => boolean} whether the search finds any frame of a stack */
export const isFound = ({ report, stacks, search }, stack) =>
    !search || stacks.nodesOf(stack).some((node) => search.test(nameOf(report, stacks.fn[node])));

/** @type {(page: Page, node: number, metric: string) => HTMLElement[]} the source opens on that metric */
function frame(page, node, metric) {
    const { report, stacks: { sites, site, fn } } = page;
    const [file, line] = [sites.file[site[node]], sites.line[site[node]]];
    const text = placeOf(report, file, line) || moduleOf(report, fn[node]);
    // These lists are of the whole recording, so the source must be too if it is to show the same cost.
    const open = () => page.jump({ ...EVERYTHING, own: "", metric, ...sourceState(page, site[node]) });
    const place = hasSource(report, file) ? link(text, open, `${metric} frame ${node}`) : h("small", {}, text);
    return [functionLabel(page, fn[node]), place];
}

/** @type {(page: Page, stack: number, metric: string) => HTMLElement[]} the frame that a stack is charged to */
export const chargedFrame = (page, stack, metric) =>
    frame(page, page.stacks.charged[page.stacks.nodeOf[stack]], metric);

/** @type {(page: Page, key: string, stack: number, metric: string) => Child[]} */
function frameList(page, key, stack, metric) {
    const nodes = page.stacks.nodesOf(stack);
    const first = Math.max(nodes.indexOf(page.stacks.charged[nodes[0]]), 0);
    /** @type {(some: number[]) => HTMLElement[]} */
    const items = (some) => some.map((node) => h("li", {}, frame(page, node, metric)));
    const inner = () => items(nodes.slice(0, first));
    const folded = first && disclosure(`${key} inner`, "folded", [counted(first, "inner frame")], inner);
    return [folded, ...items(nodes.slice(first))];
}

/** @type {(page: Page, stack: number) => number} is the same after a reload, when the stack has another number */
function fingerprint({ report, whole: { sites, parents, frames } }, stack) {
    let hash = 0;
    for (let id = stack; id; id = parents[id]) {
        const site = frames[id] >> FLAG_BITS;
        const name = nameOf(report, sites.fn[site]);
        hash = Math.imul(hash, 65599) + sites.line[site] + name.length;
        for (const letter of name.slice(-24)) hash = (Math.imul(hash, 31) + letter.charCodeAt(0)) | 0;
    }
    return hash;
}

/**
 * @param {Page} page
 * @param {string} list names the list that the row is in
 * @param {number} stack
 * @param {string} metric
 * @param {(Child | Child[])[]} summary
 */
export function stackDetails(page, list, stack, metric, summary) {
    const key = `${list} ${fingerprint(page, stack)}`;
    return disclosure(key, "leak", summary, () => frameList(page, key, stack, metric));
}
