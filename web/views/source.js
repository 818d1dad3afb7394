// The hot source files, with the cost of each line.

import { shortName, templateOf } from "#model/names.js";
import { hasSource } from "#model/page.js";
import { tally } from "#model/tally.js";
import { picker } from "#views/controls.js";
import { chargePicker, figure, headline, listedProfile, nothingRecorded } from "#views/weights.js";
import { h, remark, show } from "#widgets/dom.js";
import { baseName, counted, share } from "#widgets/format.js";
import { recall } from "#widgets/place.js";

/** @import { Page, View } from "#model/page.js" */
/** @import { Source } from "#model/report.js" */
/** @import { Row } from "#model/tally.js" */

/** @type {(rows: Row[]) => Map<number, Row>} */
const byKey = (rows) => new Map(rows.map((row) => [row.key, row]));

/** @type {(rows: Iterable<Row>) => number | undefined} */
const hottest = (rows) =>
    [...rows].sort((a, b) => Math.abs(b.self) - Math.abs(a.self) || Math.abs(b.total) - Math.abs(a.total))[0]?.key;

/** @type {(page: Page, fn: number) => number | undefined} a function's hottest site whose source the page has */
export function hottestSite({ report, stacks, profile }, fn) {
    const { sites, site } = stacks;
    const rows = tally(stacks, profile, sites.count, (node) => (stacks.fn[node] === fn ? site[node] : 0));
    return hottest(rows.filter(({ key }) => sites.line[key] && hasSource(report, sites.file[key])));
}

/** @type {(page: Page, file: number, fn: number) => number[]} the functions that were made of the same text as one */
function instancesOf({ report: { functions }, stacks: { sites } }, file, fn) {
    const [name, , , home, line] = functions[fn];
    const inFile = [...sites.fn.keys()].filter((site) => sites.file[site] === file);
    const lines = new Set(inFile.filter((site) => sites.fn[site] === fn).map((site) => sites.line[site]));
    /** @type {(site: number) => boolean} */
    const isAlike = (site) => {
        const [other, , , otherHome, otherLine] = functions[sites.fn[site]];
        if (otherHome !== home || otherLine !== line) return false;
        return (line > 0 && lines.has(sites.line[site])) || templateOf(other) === templateOf(name);
    };
    return lines.size ? [...new Set(inFile.filter(isAlike).map((site) => sites.fn[site]))] : [];
}

/** @type {(page: Page, source: Source, leftOut: Set<number>) => Map<number, Row>} */
function costsOfLines({ stacks, profile }, { file, lines }, leftOut) {
    const { sites, site } = stacks;
    const limit = (lines.at(-1)?.[0] ?? 0) + 1;
    const counts = (/** @type {number} */ id) => sites.file[id] === file && !leftOut.has(sites.fn[id]);
    const lineOf = sites.line.map((line, id) => (counts(id) && line < limit ? line : 0));
    return byKey(tally(stacks, profile, limit, (node) => lineOf[site[node]]));
}

/** @type {(from: number, to: number) => HTMLElement[]} says that the lines between two are not in the page */
const gap = (from, to) =>
    to > from + 1
        ? [h("tr", { class: "gap" }, h("td", { colspan: 5 }, `${counted(to - from - 1, "line")} left out`))]
        : [];

/** @type {(page: Page, source: Source, costs: Map<number, Row>, wanted: number | undefined) => HTMLElement} */
function lineTable({ report, profile }, { file, lines, lineCount }, costs, wanted) {
    const rows = lines.flatMap(([number, text], index) => {
        const { self = 0, total = 0 } = costs.get(number) ?? {};
        const heat = total && 0.06 + 0.5 * Math.sqrt(Math.abs(total) / profile.whole) * (self ? 1 : 0.4);
        const row = h(
            "tr",
            { style: `--heat:${100 * heat}%`, class: number === wanted && "wanted" },
            h("td", { class: "number self" }, self && figure(profile, self)),
            h("td", { class: "number" }, total && figure(profile, total)),
            h("td", { class: "number share" }, total && share(total, profile.whole)),
            h("td", { class: "number muted" }, String(number)),
            h("td", { class: "text" }, text),
        );
        return [...gap(lines[index - 1]?.[0] ?? 0, number), row];
    });
    const heads = ["Self", "Total", "Share", "Line"].map((title) =>
        h("th", { class: `number ${title.toLowerCase()}` }, title),
    );
    const head = h("thead", {}, h("tr", {}, heads, h("th", { class: "text" }, report.files[file])));
    return h("table", {}, head, h("tbody", {}, rows, gap(lines.at(-1)?.[0] ?? 0, lineCount + 1)));
}

/** @type {(page: Page, sources: Source[], current: Source, costs: Map<number, Row>) => HTMLElement} */
function fileList({ report, profile, go }, sources, current, costs) {
    const files = sources
        .filter((source) => costs.has(source.file) || source === current)
        .map(({ file }) => {
            const weight = costs.get(file)?.total ?? 0;
            const attributes = {
                title: report.files[file],
                style: `--share:${(100 * Math.abs(weight)) / (profile.whole || 1)}%`,
                "aria-current": file === current.file,
                "data-key": `file${file}`,
                onclick: () => file !== current.file && go({ file: String(file), line: "", instance: "" }),
            };
            const name = h("span", { class: "name" }, baseName(report.files[file]));
            return h("button", attributes, name, h("span", {}, share(weight, profile.whole)));
        });
    const absent = [...costs.keys()].filter((file) => !hasSource(report, file)).length;
    const rest = absent && h("small", {}, `Not in this page: ${counted(absent, "file")} with little cost or no text.`);
    return h("div", { class: "neighbours", "data-scroll": "files" }, h("h3", {}, "Files, yours first"), files, rest);
}

/** @type {(page: Page, instances: number[], chosen: number) => HTMLElement | false} */
function instancePicker({ report, go }, instances, chosen) {
    const choices = instances.map((fn) => [String(fn), shortName(report, fn)]);
    const all = ["", `All ${instances.length} instances`];
    const menu = picker("Instance", [all, ...choices], chosen || "", (instance) => go({ instance }), 300);
    return instances.length > 1 && h("label", { class: "instance" }, "Costs of", menu);
}

/** @type {(page: Page, element: HTMLElement) => void} */
function render(page, element) {
    const { report, stacks, profile, state } = page;
    const { sites, site } = stacks;
    const byFile = byKey(tally(stacks, profile, report.files.length, (node) => sites.file[site[node]]));
    const own = new Set(sites.file.filter((file, id) => sites.own[id] && byFile.has(file)));
    /** @type {(source: Source) => number} */
    const weight = ({ file }) => Math.abs(byFile.get(file)?.total ?? 0);
    const sources = (report.sources ?? []).toSorted(
        (a, b) => Number(own.has(b.file)) - Number(own.has(a.file)) || weight(b) - weight(a),
    );
    const current = sources.find(({ file }) => file === Number(state.file)) ?? sources[0];
    const asked = current.file === Number(state.file) ? Number(state.line) : 0;
    const atLine = (/** @type {number} */ _, /** @type {number} */ id) =>
        sites.file[id] === current.file && sites.line[id] === asked;
    const chosen = Number(state.instance);
    const instances = instancesOf(page, current.file, chosen || (asked && sites.fn.find(atLine)) || 0);
    const costs = costsOfLines(page, current, new Set(chosen ? instances.filter((fn) => fn !== chosen) : []));
    const nearest = () => current.lines.find(([number]) => number >= asked)?.[0];
    const wanted = (asked && nearest()) || hottest(costs.values());
    const key = `source ${report.files[current.file]} ${wanted}`;
    const listing = h(
        "div",
        { class: "listing", tabindex: 0, "data-key": "listing", "data-scroll": key },
        remark(current.changed && "This file was changed after the recording, so costs may be on the wrong lines."),
        lineTable(page, current, costs, wanted),
    );
    const isNew = !recall(`scroll ${key}`) && !element.querySelector(`[data-scroll="${CSS.escape(key)}"]`);
    show(
        element,
        h("div", { class: "bar" }, headline(page), instancePicker(page, instances, chosen), chargePicker(page)),
        remark(Boolean(state.file) && !hasSource(report, Number(state.file)) && "This page lacks that file's text."),
        !profile.width.total[0] && nothingRecorded(page),
        h("div", { class: "sources" }, fileList(page, sources, current, byFile), listing),
    );
    const row = listing.querySelector(".wanted");
    if (isNew && row instanceof HTMLElement) listing.scrollTop = row.offsetTop - listing.clientHeight / 3;
}

/** @type {View} */
export const sourceView = {
    id: "source",
    title: "Source",
    controls: ["metric", "process", "thread", "label", "own", "frames"],
    isAvailable: (report) => report.sources?.length,
    render: (page, element) => render({ ...page, profile: listedProfile(page) }, element),
};
