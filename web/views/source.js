// The hot source files, with the cost of each line.

import { tally } from "#model/tally.js";
import { figure, headline } from "#views/weights.js";
import { h, show } from "#widgets/dom.js";
import { baseName, share } from "#widgets/format.js";

/** @import { Page, View } from "#model/page.js" */
/** @import { Source } from "#model/report.js" */
/** @import { Row } from "#model/tally.js" */

/** @type {(rows: Row[]) => Map<number, Row>} */
const byKey = (rows) => new Map(rows.map((row) => [row.key, row]));

/** @type {(page: Page, source: Source) => Map<number, Row>} */
function costsOfLines({ stacks, profile }, { file, lines }) {
    const { sites, site } = stacks;
    const limit = (lines.at(-1)?.[0] ?? 0) + 1;
    const lineOf = sites.line.map((line, id) => (sites.file[id] === file && line < limit ? line : 0));
    return byKey(tally(stacks, profile, limit, (node) => lineOf[site[node]]));
}

/** @type {(page: Page, source: Source) => HTMLElement} */
function listing(page, source) {
    const { profile } = page;
    const costs = costsOfLines(page, source);
    const hottest = [...costs.values()].sort((a, b) => Math.abs(b.self) - Math.abs(a.self) || b.total - a.total)[0];
    const wanted = Number(page.state.line) || hottest?.key;
    const rows = source.lines.flatMap(([number, text], index) => {
        const { self = 0, total = 0 } = costs.get(number) ?? {};
        const heat = total && 0.06 + 0.5 * Math.sqrt(Math.abs(total) / profile.whole) * (self ? 1 : 0.4);
        const row = h(
            "tr",
            { style: `--heat:${100 * heat}%`, class: number === wanted && "wanted" },
            h("td", { class: "number" }, self && figure(profile, self)),
            h("td", { class: "number" }, total && figure(profile, total)),
            h("td", { class: "number" }, total && share(total, profile.whole)),
            h("td", { class: "number muted" }, String(number)),
            h("td", { class: "text" }, text),
        );
        const follows = number === (source.lines[index - 1]?.[0] ?? 0) + 1;
        return follows ? [row] : [h("tr", { class: "gap" }, h("td", { colspan: 5 }, "⋯")), row];
    });
    const heads = ["Self", "Total", "Share", "Line"].map((title) => h("th", { class: "number" }, title));
    const head = h("thead", {}, h("tr", {}, heads, h("th", { class: "text" }, page.report.files[source.file])));
    const stale = source.changed && "This file was changed after the recording, so costs may be on the wrong lines.";
    const lines = h("table", {}, head, h("tbody", {}, rows));
    return h("div", { class: "listing", tabindex: 0 }, stale && h("p", { class: "remark" }, stale), lines);
}

/** @type {View} */
export const sourceView = {
    id: "source",
    title: "Source",
    controls: ["metric", "process", "thread", "label", "own"],
    isAvailable: (report) => report.sources?.length,
    render(page, element) {
        const { report, stacks, profile, state, go } = page;
        const { sites, site } = stacks;
        const costs = byKey(tally(stacks, profile, report.files.length, (node) => sites.file[site[node]]));
        /** @type {(source: Source) => number} */
        const weight = ({ file }) => costs.get(file)?.total ?? 0;
        const sources = (report.sources ?? []).toSorted((a, b) => Math.abs(weight(b)) - Math.abs(weight(a)));
        const current = sources.find(({ file }) => file === Number(state.file)) ?? sources[0];
        const listed = sources.filter((source) => weight(source) || source === current);
        const files = listed.map((source) => {
            const attributes = {
                title: report.files[source.file],
                style: `--share:${(100 * Math.abs(weight(source))) / (profile.whole || 1)}%`,
                "aria-current": source === current,
                "data-key": `file${source.file}`,
                onclick: () => go({ file: String(source.file), line: "" }),
            };
            const name = h("span", { class: "name" }, baseName(report.files[source.file]));
            return h("button", attributes, name, h("span", {}, share(weight(source), profile.whole)));
        });
        const lines = listing(page, current);
        const list = h("div", { class: "neighbours" }, h("h3", {}, "Files, by total"), files);
        show(element, h("div", { class: "bar" }, headline(page)), h("div", { class: "sources" }, list, lines));
        const wanted = lines.querySelector(".wanted");
        if (wanted instanceof HTMLElement) lines.scrollTop = wanted.offsetTop - lines.clientHeight / 3;
    },
};
