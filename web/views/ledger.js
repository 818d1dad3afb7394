// The memory ledger: rows that add up to a process's resident memory, over time and at its highest.

import { timesOfSteps } from "#model/page.js";
import { axis } from "#widgets/axis.js";
import { empty, h, show, svg, swatch } from "#widgets/dom.js";
import { amount, moment, share } from "#widgets/format.js";
import { meter } from "#widgets/table.js";
import { figures, hideTooltip, showTooltip } from "#widgets/tooltip.js";

/** @import { Page, View } from "#model/page.js" */

/** @typedef {{ key: string, title: string, meaning: string }} LedgerRow */
/** @typedef {{ time: number, rss: number, rows: (number | null)[], around: (number | null)[] }} Reading */
/** @typedef {{ process: number, peak: Reading, points: Reading[] }} Ledger */

/** The titles of a reading's `around`. */
const AROUND = ["swapped out", "cgroup usage", "cgroup working set", "cgroup limit", "OOM kills in the cgroup"];

/** @type {(bytes: number | null) => string} */
const size = (bytes) => (bytes === null ? "not known" : amount(bytes, "bytes"));

/** @type {(reading: Reading, rows: number) => number} the sum of the first rows */
const level = (reading, rows) => reading.rows.slice(0, rows).reduce((/** @type {number} */ a, b) => a + (b ?? 0), 0);

/** @type {(rows: LedgerRow[], reading: Reading, event: PointerEvent) => void} */
function describe(rows, reading, event) {
    const parts = rows.flatMap(({ key, title }, row) =>
        reading.rows[row] ? [{ label: title, value: size(reading.rows[row]), colour: `ledger-${key}` }] : [],
    );
    const heading = h("b", {}, `${size(reading.rss)} resident at ${moment(reading.time)}`);
    showTooltip(event, heading, figures(parts.reverse()));
}

/** @type {(rows: LedgerRow[], points: Reading[]) => HTMLElement} */
function chart(rows, points) {
    const [since, span] = [points[0].time, points[points.length - 1].time - points[0].time || 1];
    const top = Math.max(1, ...points.map(({ rss }) => rss));
    /** @type {(count: number) => string[]} */
    const edge = (count) => points.map((at) => `${(at.time - since) / span},${1 - level(at, count) / top}`);
    const areas = rows.map(({ key }, row) =>
        svg("polygon", { points: [...edge(row + 1), ...edge(row).reverse()].join(" "), fill: `var(--ledger-${key})` }),
    );
    /** @param {PointerEvent} event */
    const onpointermove = (event) => {
        const { x, width } = area.getBoundingClientRect();
        const time = since + (span * (event.clientX - x)) / width;
        describe(rows, points.reduce((a, b) => (Math.abs(b.time - time) < Math.abs(a.time - time) ? b : a)), event);
    };
    const attributes = { viewBox: "0 0 1 1", preserveAspectRatio: "none", onpointermove, onpointerleave: hideTooltip };
    const area = svg("svg", attributes, areas);
    const scale = h("div", { class: "scale" }, [top, top / 2, 0].map((bytes) => h("small", {}, size(bytes))));
    return h("div", { class: "ledger" }, scale, area, h("span"), axis(since, since + span));
}

/** @type {(rows: LedgerRow[], peak: Reading, last: Reading) => HTMLElement} */
function balance(rows, peak, last) {
    /** @type {(reading: Reading, bytes: number | null) => HTMLElement[]} */
    const cells = ({ rss }, bytes) => [
        h("td", { class: "number" }, size(bytes)),
        h("td", { class: "share" }, bytes && meter(bytes / rss, share(bytes, rss))),
    ];
    const parts = rows.map(({ key, title, meaning }, row) => {
        if (peak.rows[row] === null && last.rows[row] === null) return null;
        const name = h("td", {}, swatch(`ledger-${key}`), title);
        const about = h("td", { class: "wide place", title: meaning }, meaning);
        return h("tr", {}, name, cells(peak, peak.rows[row]), cells(last, last.rows[row]), about);
    });
    /** @type {(text: string) => HTMLElement[]} */
    const plain = (text) => [h("td", { class: "number" }, text), h("td", { class: "share" })];
    const total = h("tr", { class: "sum" }, h("td", {}, "RSS"), plain(size(peak.rss)), plain(size(last.rss)));
    const around = AROUND.map((title, index) => {
        const values = [peak.around[index], last.around[index]];
        const texts = values.map((value) => (title.startsWith("OOM") ? String(value ?? 0) : size(value)));
        return values.some(Boolean) && h("tr", { class: "muted" }, h("td", {}, title), texts.flatMap(plain));
    });
    const heads = [`Highest, at ${moment(peak.time)}`, `Last, at ${moment(last.time)}`].flatMap((title) => [
        h("th", { class: "number" }, title),
        h("th", { class: "share" }),
    ]);
    const head = h("thead", {}, h("tr", {}, h("th"), heads, h("th", { class: "place" })));
    const body = h("tbody", {}, parts, total, around);
    return h("div", { class: "table", "data-scroll": "ledger" }, h("table", {}, head, body));
}

/** @type {View} */
export const ledgerView = {
    id: "memory",
    title: "Memory",
    controls: ["process"],
    isAvailable: (report) => report.ledgers?.length,
    render(page, element) {
        const { report: { ledgers = [], ledgerRows = [], processes }, selection } = page;
        const ledger = ledgers.find(({ process }) => [0, process].includes(selection.process));
        if (!ledger) return show(element, empty("No ledger of this process here.", "Export with --process to see it."));
        const [since, until] = timesOfSteps(page.report.times, selection.range);
        /** @type {(reading: Reading) => boolean} */
        const isInRange = ({ time }) => !selection.range || (time >= since && time <= until);
        const points = ledger.points.filter(isInRange);
        if (!points.length) return show(element, empty("No reading in this range.", "Try a wider one."));
        const peak = [ledger.peak, ...points].filter(isInRange).reduce((a, b) => (b.rss > a.rss ? b : a));
        const { name = "", pid = 0 } = processes?.[ledger.process] ?? {};
        const about = h("span", { class: "muted" }, `resident at the highest reading of ${name} (${pid})`);
        show(
            element,
            h("div", { class: "bar" }, h("div", { class: "headline" }, h("b", {}, size(peak.rss)), about)),
            points.length > 1 && chart(ledgerRows, points),
            balance(ledgerRows, peak, points[points.length - 1]),
        );
    },
};
