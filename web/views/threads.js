// What each thread was doing over time, and the chosen metric by thread.

import { laneChart } from "#views/lanes.js";
import { headline, weightColumns } from "#views/weights.js";
import { h, show } from "#widgets/dom.js";
import { table } from "#widgets/table.js";

/** @import { Page, View } from "#model/page.js" */
/** @import { Row } from "#model/tally.js" */

/** @type {(page: Page, id: number) => import("#model/report.js").Thread} */
const threadOf = ({ report }, id) => report.threads?.[id] ?? { process: 0, tid: 0, name: "" };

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
        id: "threads",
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
        onPick: ({ key }) => page.jump({ view: "flame", thread: String(key), zoom: "" }),
    });
}

/** @type {View} */
export const threadsView = {
    id: "threads",
    title: "Threads",
    controls: ["metric", "process", "thread", "label", "frames", "search"],
    isAvailable: ({ states, samples, threads }) =>
        states?.lanes.length || samples?.cpu.some(Boolean) || Object.keys(threads ?? {}).length > 1,
    prepare: laneChart,
    render(page, element, lanes) {
        show(element, lanes, h("div", { class: "bar" }, headline(page)), threadTable(page));
    },
};
