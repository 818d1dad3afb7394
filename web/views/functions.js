// Sortable tables by function, line, file or module, with the callers and callees of the chosen function.

import { onlyPattern } from "#model/hidden.js";
import { homeOf, moduleOf, nameOf, placeOf, sourceState } from "#model/page.js";
import { hiding } from "#model/shape.js";
import { literal } from "#model/state.js";
import { neighbours, tally } from "#model/tally.js";
import { searchNote } from "#views/searching.js";
import { hottestSite } from "#views/source.js";
import {
    beforeAndAfter, chargePicker, figure, functionLabel, headline, listedProfile, markedChange, nothingRecorded,
    orderPicker, weightColumns,
} from "#views/weights.js";
import { h, link, segmented, show } from "#widgets/dom.js";
import { amount, baseName, clipped, share } from "#widgets/format.js";
import { sortRows, table } from "#widgets/table.js";

/** @import { Page, View } from "#model/page.js" */
/** @import { KeyOf, Row } from "#model/tally.js" */

/**
 * @typedef {object} Grouping
 * @property {string} title
 * @property {number} count every key is below this
 * @property {KeyOf} keyOf
 * @property {(key: number) => string} name
 * @property {string} placeTitle
 * @property {(key: number) => string} place
 * @property {(key: number) => number} [fn] the function that a key belongs to
 */

const NEIGHBOURS_SHOWN = 30;

/** @type {(page: Page) => Record<string, Grouping>} */
function groupings({ report, stacks: { sites, site, fn } }) {
    const { functions, files, modules } = report;
    /** @type {(node: number) => number} */
    const moduleAt = (node) => functions[fn[node]][2];
    /** @type {(key: number) => string} code without line information is listed under its module */
    const pathOf = (key) => (key < files.length ? files[key] : modules[key - files.length]);
    return {
        function: {
            title: "Function",
            count: functions.length,
            keyOf: (node) => fn[node],
            name: (key) => nameOf(report, key),
            placeTitle: "Defined at",
            place: (key) => homeOf(report, key),
            fn: (key) => key,
        },
        line: {
            title: "Line",
            count: sites.count,
            keyOf: (node) => site[node],
            name: (key) => nameOf(report, sites.fn[key]),
            placeTitle: "Where",
            place: (key) => placeOf(report, sites.file[key], sites.line[key]) || moduleOf(report, sites.fn[key]),
            fn: (key) => sites.fn[key],
        },
        file: {
            title: "File",
            count: files.length + modules.length,
            keyOf: (node) => sites.file[site[node]] || files.length + moduleAt(node),
            name: (key) => baseName(pathOf(key)) || "[none]",
            placeTitle: "Path",
            place: pathOf,
        },
        module: {
            title: "Module",
            count: modules.length + 1,
            keyOf: (node) => moduleAt(node) + 1,
            name: (key) => baseName(modules[key - 1]) || "[none]",
            placeTitle: "Path",
            place: (key) => modules[key - 1],
        },
    };
}

/** @type {(page: Page, title: string, rows: Row[]) => HTMLElement} */
function neighbourList(page, title, rows) {
    const { profile } = page;
    /** @type {(row: Row) => number} */
    const weight = (row) => row.total - (row.before?.total ?? 0);
    const sum = rows.reduce((total, row) => total + Math.abs(weight(row)), 0);
    const items = rows.sort((a, b) => Math.abs(weight(b)) - Math.abs(weight(a))).slice(0, NEIGHBOURS_SHOWN);
    const buttons = items.map((row) => {
        const style = `--share:${(100 * Math.abs(weight(row))) / (sum || 1)}%`;
        const text = row.margin
            ? markedChange({ delta: weight(row), margin: row.margin.total }, profile.metric.unit)
            : figure(profile, row.total);
        const onclick = () => page.go({ selected: String(row.key) });
        const sides = row.before && beforeAndAfter(row.before.total, row.total, profile.metric.unit);
        const attributes = { style, onclick, "data-key": `${title} ${row.key}` };
        return h("button", attributes, functionLabel(page, row.key), h("span", { title: sides }, text));
    });
    const rest = rows.length > items.length ? `and ${rows.length - items.length} more` : !rows.length && "None";
    return h("div", { class: "neighbours" }, h("h3", {}, title), buttons, rest && h("p", { class: "muted" }, rest));
}

/** @type {(page: Page, row: Row | undefined) => HTMLElement} */
function sums({ profile }, row) {
    const { unit } = profile.metric;
    /** @type {(label: string, part: "self" | "total") => string[]} */
    const cells = (label, part) => {
        const [before, now] = [row?.before?.[part] ?? 0, row?.[part] ?? 0];
        if (!profile.before) return [label, figure(profile, now), share(now, profile.whole)];
        const change = markedChange({ delta: now - before, margin: row?.margin?.[part] ?? 0 }, unit);
        return [label, amount(before, unit), amount(now, unit), change];
    };
    const heads = profile.before ? [["", "Before", "After", "Change"]] : [];
    const lines = [...heads, cells("Self", "self"), cells("Total", "total")];
    const style = `grid-template-columns:repeat(${lines[0].length}, max-content)`;
    return h("div", { class: "sums", style }, lines.flat().map((text) => h("span", {}, text)));
}

/** @type {(page: Page, fn: number) => HTMLElement} */
function inspector(page, fn) {
    const { report, stacks, profile, state, go, jump } = page;
    const [name] = report.functions[fn];
    const { callers, callees } = neighbours(stacks, profile, report.functions.length, fn);
    const [row] = tally(stacks, profile, 2, (node) => Number(stacks.fn[node] === fn));
    const small = name.toLowerCase();
    const isInOthers = report.functions.some(([other]) => other !== name && other.toLowerCase().includes(small));
    const search = isInOthers ? `^${literal(name)}$` : name;
    const site = hottestSite(page, fn);
    return h(
        "aside",
        { "aria-label": "Callers and callees", "data-scroll": `inspector ${fn}` },
        h("b", { class: "code" }, clipped(name, 2000)),
        h("p", { class: "muted" }, [...new Set([homeOf(report, fn), moduleOf(report, fn)])].join(" · ")),
        sums(page, row),
        h(
            "p",
            { class: "tools" },
            link("Find in flame graph", () => jump({ view: "flame", search, zoom: "" })),
            site && link("Show source", () => jump(sourceState(page, site))),
            link("Hide", () => go({ ...hiding(state, onlyPattern(name)), selected: "" })),
        ),
        neighbourList(page, "Callers", callers),
        neighbourList(page, "Callees", callees),
    );
}

/** @type {(page: Page, by: string, grouping: Grouping, rows: Row[]) => (HTMLElement | false)[]} */
function tableWithInspector(page, by, { title, name, placeTitle, place, fn }, rows) {
    const { profile, state, go } = page;
    /** @type {(row: Row) => HTMLElement | string} */
    const label = ({ key }) => (fn ? functionLabel(page, fn(key)) : name(key));
    const style = by === "line" ? "place line" : "place";
    /** @type {import("#widgets/table.js").Column<Row>[]} */
    const columns = [
        ...weightColumns(profile, "self", "Self", state.order),
        ...weightColumns(profile, "total", "Total", state.order),
        { id: "name", title: fn ? "Function" : title, style: "wide", order: ({ key }) => name(key), cell: label },
        { id: "place", title: placeTitle, style, order: (row) => place(row.key), cell: (row) => place(row.key) },
    ];
    // The sort is stable, so rows that have no self stay in the order of their totals.
    const byTotal = sortRows({ rows, columns, sort: "", defaultSort: "total" }).rows.map(({ row }) => row);
    const spec = { rows: byTotal, columns, sort: state.sort, defaultSort: "self" };
    const selected = Number(state.selected) || fn?.(sortRows({ ...spec, sort: "" }).rows[0].row.key);
    const list = table({
        ...spec,
        id: by,
        onSort: (sort) => go({ sort }),
        onPick: fn && ((row) => go({ selected: String(fn(row.key)) })),
        isPicked: fn && ((row) => fn(row.key) === selected),
    });
    return [list, Boolean(fn && selected) && inspector(page, Number(selected))];
}

/** @type {(page: Page, element: HTMLElement) => void} */
function render(page, element) {
    const { report, stacks, profile, state, search } = page;
    const all = Object.entries(groupings(page)).slice(0, report.comparison ? 1 : undefined);
    const [by, grouping] = all.find(([id]) => id === state.by) ?? all[0];
    const choices = all.map(([id, { title }]) => [id, title]);
    const picker = all.length > 1 && segmented("Group by", choices, by, (id) => page.go({ by: id }));
    const rows = tally(stacks, profile, grouping.count, grouping.keyOf);
    const found = rows.filter(({ key }) => search?.test(grouping.name(key)) ?? true);
    const style = profile.before ? "split compared" : "split";
    show(
        element,
        h("div", { class: "bar" }, headline(page), chargePicker(page), orderPicker(page), picker),
        searchNote(page, found.length, rows.length, by),
        found.length && h("div", { class: style }, tableWithInspector(page, by, grouping, found)),
        !rows.length && nothingRecorded(page),
    );
}

/** @type {View} */
export const functionsView = {
    id: "functions",
    title: "Functions",
    controls: ["metric", "process", "thread", "label", "own", "frames", "search"],
    isAvailable: () => true,
    render: (page, element) => render({ ...page, profile: listedProfile(page) }, element),
};
