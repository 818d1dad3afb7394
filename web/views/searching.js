// What a view says when the search has taken some of its rows away.

import { h, link } from "#widgets/dom.js";
import { clipped, counted } from "#widgets/format.js";

/** @type {(page: import("#model/page.js").Page, shown: number, all: number, noun: string) => HTMLElement | false} */
export function searchNote({ state, search, go }, shown, all, noun) {
    if (!search || shown === all) return false;
    const quoted = `The search “${clipped(state.search, 60)}”`;
    const text = `${quoted} matches ${shown ? shown.toLocaleString("en-US") : "none"} of ${counted(all, noun)}. `;
    return h("p", { class: "searched" }, text, link("Clear the search", () => go({ search: "" })));
}
