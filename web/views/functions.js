// Sortable tables by function, line, file or module, with the callers and callees of the chosen function.

import { hasSource, homeOf, moduleOf, nameOf, placeOf } from "#model/page.js";
import { literal } from "#model/state.js";
import { neighbours, tally } from "#model/tally.js";
import { figure, functionLabel, headline, markedChange, nothingRecorded, weightColumns } from "#views/weights.js";
import { empty, h, segmented, show } from "#widgets/dom.js";
import { baseName, clipped, share } from "#widgets/format.js";
import { table } from "#widgets/table.js";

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
        return h("button", { style, onclick }, functionLabel(page, row.key), h("span", {}, text));
    });
    const rest = rows.length > items.length ? `and ${rows.length - items.length} more` : !rows.length && "None";
    return h("div", { class: "neighbours" }, h("h3", {}, title), buttons, rest && h("p", { class: "muted" }, rest));
}

/** @type {(page: Page, fn: number) => HTMLElement} */
function inspector(page, fn) {
    const { report, stacks, profile, go } = page;
    const [name, , , file, line] = report.functions[fn];
    const { callers, callees } = neighbours(stacks, profile, report.functions.length, fn);
    const [row] = tally(stacks, profile, 2, (node) => Number(stacks.fn[node] === fn));
    /** @type {(label: string, value: number) => string} */
    const sum = (label, value) => `${label} ${figure(profile, value)} (${share(value, profile.whole)})`;
    const search = `^${literal(name.slice(0, 500))}${name.length > 500 ? "" : "$"}`;
    const toFlame = () => go({ view: "flame", search, zoom: "" });
    const toSource = () => go({ view: "source", file: String(file), line: String(line) });
    return h(
        "aside",
        { "aria-label": "Callers and callees" },
        h("b", { class: "code" }, clipped(name, 600)),
        h("p", { class: "muted" }, [...new Set([homeOf(report, fn), moduleOf(report, fn)])].join(" · ")),
        h("p", {}, `${sum("Self", row?.self ?? 0)} · ${sum("Total", row?.total ?? 0)}`),
        h(
            "p",
            { class: "tools" },
            h("button", { class: "link", onclick: toFlame }, "Find in flame graph"),
            hasSource(report, file) && h("button", { class: "link", onclick: toSource }, "Show source"),
        ),
        neighbourList(page, "Callers", callers),
        neighbourList(page, "Callees", callees),
    );
}

/** @type {(page: Page, grouping: Grouping, rows: Row[]) => (HTMLElement | false)[]} */
function tableWithInspector(page, { title, name, placeTitle, place, fn }, rows) {
    const { report, profile, state, go } = page;
    const heaviest = rows.reduce((best, row) => (Math.abs(row.self) > Math.abs(best.self) ? row : best));
    const asked = Number(state.selected);
    const selected = asked && report.functions[asked] ? asked : fn?.(heaviest.key);
    /** @type {(row: Row) => HTMLElement | string} */
    const label = ({ key }) => (fn ? functionLabel(page, fn(key)) : name(key));
    const list = table({
        rows,
        columns: [
            ...weightColumns(profile, "self", "Self"),
            ...weightColumns(profile, "total", "Total"),
            { id: "name", title: fn ? "Function" : title, style: "wide", order: ({ key }) => name(key), cell: label },
            { id: "place", title: placeTitle, style: "place", order: (r) => place(r.key), cell: (r) => place(r.key) },
        ],
        sort: state.sort,
        defaultSort: "self",
        onSort: (sort) => go({ sort }),
        onPick: fn && ((row) => go({ selected: String(fn(row.key)) })),
        isPicked: fn && ((row) => fn(row.key) === selected),
    });
    return [list, Boolean(fn && selected) && inspector(page, Number(selected))];
}

/** @type {View} */
export const functionsView = {
    id: "functions",
    title: "Functions",
    controls: ["metric", "process", "thread", "label", "own", "search"],
    isAvailable: () => true,
    render(page, element) {
        const { report, stacks, profile, state, search } = page;
        const all = Object.entries(groupings(page)).slice(0, report.comparison ? 1 : undefined);
        const [by, grouping] = all.find(([id]) => id === state.by) ?? all[0];
        const choices = all.map(([id, { title }]) => [id, title]);
        const picker = all.length > 1 && segmented("Group by", choices, by, (id) => page.go({ by: id }));
        const rows = tally(stacks, profile, grouping.count, grouping.keyOf);
        const found = rows.filter(({ key }) => search?.test(grouping.name(key)) ?? true);
        const nothing = rows.length ? empty("Nothing matches the search.") : nothingRecorded(page);
        const body = found.length ? h("div", { class: "split" }, tableWithInspector(page, grouping, found)) : nothing;
        show(element, h("div", { class: "bar" }, headline(page), picker), body);
    },
};
