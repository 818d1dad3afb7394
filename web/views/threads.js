// The chosen metric by thread and, where --wall recorded it, what each thread was doing over time.

import { isSelected, timesOf } from "#model/page.js";
import { headline, weightColumns } from "#views/weights.js";
import { axis } from "#widgets/axis.js";
import { h, legend, show, svg } from "#widgets/dom.js";
import { counted, moment } from "#widgets/format.js";
import { table } from "#widgets/table.js";
import { figures, hideTooltip, showTooltip } from "#widgets/tooltip.js";

/** @import { Page, View } from "#model/page.js" */
/** @import { Row } from "#model/tally.js" */

/** @typedef {{ thread: number, columns: number[][] }} Lane a column is pairs of a state and its percentage */
/** @typedef {{ since: number, until: number, omitted: number, kinds: string[][], lanes: Lane[] }} States */

/** @type {(column: number[]) => number[][]} */
const pairsOf = (column) => column.flatMap((state, index) => (index % 2 ? [] : [[state, column[index + 1]]]));

/** @type {(page: Page, id: number) => import("#model/report.js").Thread} */
const threadOf = ({ report }, id) => report.threads?.[id] ?? { process: 0, tid: 0, name: "" };

/** @type {(states: States, lane: Lane, column: number, event: PointerEvent) => void} */
function describe({ since, until, kinds }, { columns }, column, event) {
    const rows = pairsOf(columns[column] ?? []).map(([state, percent]) => {
        return { label: kinds[state][1], value: `${percent}%`, colour: `state-${kinds[state][0]}` };
    });
    const time = moment(since + ((until - since) * column) / columns.length);
    if (rows.length) showTooltip(event, h("b", {}, `At ${time}`), figures(rows));
    else hideTooltip();
}

/** @type {(page: Page, states: States, lane: Lane) => HTMLElement} */
function laneRow(page, states, lane) {
    const paths = states.kinds.map(() => "");
    lane.columns.forEach((column, x) => {
        let y = 100;
        for (const [state, percent] of pairsOf(column)) paths[state] += `M${x} ${(y -= percent)}h1v${percent}h-1z`;
    });
    const scale = lane.columns.length / (states.until - states.since || 1);
    const [left, right] = timesOf(page).map((time) => (time - states.since) * scale);
    /** @param {PointerEvent} event */
    const onpointermove = (event) => {
        const { x, width } = strip.getBoundingClientRect();
        describe(states, lane, Math.floor(left + ((right - left) * (event.clientX - x)) / width), event);
    };
    const viewBox = `${left} 0 ${right - left} 100`;
    const strip = svg(
        "svg",
        { viewBox, preserveAspectRatio: "none", onpointermove, onpointerleave: hideTooltip },
        paths.map((d, state) => d && svg("path", { d, fill: `var(--state-${states.kinds[state][0]})` })),
    );
    const { name, tid } = threadOf(page, lane.thread);
    const onclick = () => page.go({ view: "flame", metric: "wall", thread: String(lane.thread), zoom: "" });
    return h("div", { class: "lanes" }, h("button", { onclick }, name, h("small", {}, ` ${tid}`)), strip);
}

/** @type {(page: Page, states: States) => HTMLElement} */
function stateTimeline(page, states) {
    const lanes = states.lanes.filter(({ thread }) => isSelected(page, thread));
    const seen = new Set(lanes.flatMap(({ columns }) => columns.flatMap(pairsOf).map(([state]) => state)));
    const key = states.kinds.filter((_, state) => seen.has(state)).map(([name, title]) => [`state-${name}`, title]);
    return h(
        "section",
        { class: "states" },
        h("div", { class: "bar" }, h("h3", {}, "Thread states"), legend(key)),
        lanes.map((lane) => laneRow(page, states, lane)),
        h("div", { class: "lanes" }, h("span"), axis(...timesOf(page))),
        states.omitted && h("small", {}, `Not drawn: the idlest ${counted(states.omitted, "thread")}.`),
    );
}

/** @param {Page} page */
function threadTable(page) {
    const { report, profile, state, go } = page;
    /** @type {(row: Row) => string} */
    const name = ({ key }) => threadOf(page, key).name;
    /** @type {(row: Row) => number} */
    const tid = ({ key }) => threadOf(page, key).tid;
    /** @type {(row: Row) => string} */
    const process = ({ key }) => {
        const owner = report.processes?.[threadOf(page, key).process];
        return owner ? `${owner.name} (${owner.pid})` : "";
    };
    const plain = { before: null, variance: null, margin: null };
    return table({
        rows: [...profile.byThread].map(([key, total]) => ({ key, self: total, total, ...plain })),
        columns: [
            ...weightColumns(profile, "total", profile.metric.title),
            { id: "tid", title: "Id", style: "number", order: tid, cell: (row) => String(tid(row)) },
            { id: "name", title: "Thread", style: "wide", order: name, cell: name },
            { id: "process", title: "Process", style: "place", order: process, cell: process },
        ],
        sort: state.sort,
        defaultSort: "total",
        onSort: (sort) => go({ sort }),
        onPick: ({ key }) => go({ view: "flame", thread: String(key), zoom: "" }),
    });
}

/** @type {View} */
export const threadsView = {
    id: "threads",
    title: "Threads",
    controls: ["metric", "process", "thread"],
    isAvailable: (report) => report.states?.lanes.length || Object.keys(report.threads ?? {}).length > 1,
    render(page, element) {
        const { states } = page.report;
        const timeline = states?.lanes.length && stateTimeline(page, states);
        show(element, timeline, h("div", { class: "bar" }, headline(page)), threadTable(page));
    },
};
