// Where the recording came from, how it was made, and the figures behind its trust.

import { h, show } from "#widgets/dom.js";

/** @type {import("#model/page.js").View} */
export const detailsView = {
    id: "details",
    title: "Details",
    controls: [],
    isAvailable: (report) => report.facts,
    render({ report }, element) {
        const lists = (report.facts ?? []).map(({ title, rows }) => {
            const terms = rows.flatMap(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]);
            return rows.length && h("section", {}, h("h3", {}, title), h("dl", {}, terms));
        });
        show(element, h("div", { class: "facts" }, lists));
    },
};
