// A row that opens to show a whole stack, with a link from each frame to its source.

import { hasSource, moduleOf, placeOf } from "#model/page.js";
import { functionLabel } from "#views/weights.js";
import { h, show } from "#widgets/dom.js";

/** @import { Page } from "#model/page.js" */
/** @import { Child } from "#widgets/dom.js" */

/** @type {(page: Page, site: number, metric: string) => HTMLElement} */
function placeLink({ report, stacks: { sites }, go }, site, metric) {
    const [file, line] = [sites.file[site], sites.line[site]];
    const text = placeOf(report, file, line) || moduleOf(report, sites.fn[site]);
    const onclick = () => go({ view: "source", metric, file: String(file), line: String(line) });
    return hasSource(report, file) ? h("button", { class: "link", onclick }, text) : h("small", {}, text);
}

/** @type {(page: Page, site: number, metric: string) => HTMLElement[]} the source opens on that metric */
export function frame(page, site, metric) {
    return [functionLabel(page, page.stacks.sites.fn[site]), placeLink(page, site, metric)];
}

/** @type {(page: Page, stack: number, metric: string, summary: (Child | Child[])[]) => HTMLElement} */
export function stackDetails(page, stack, metric, summary) {
    const frames = h("ol");
    const sites = () => page.stacks.sitesOf(stack).map((site) => h("li", {}, frame(page, site, metric)));
    return h("details", { class: "leak", ontoggle: () => show(frames, sites()) }, h("summary", {}, ...summary), frames);
}
