// CPU, heap and resident memory over time. Dragging over it chooses the range that the other views show.

import { timesOf } from "#model/page.js";
import { isTimed } from "#model/samples.js";
import { edgesOfSteps, rangeState, WHOLE_TIME } from "#model/state.js";
import { axis } from "#widgets/axis.js";
import { h, link, show, svg, swatch } from "#widgets/dom.js";
import { amount, moment, period } from "#widgets/format.js";
import { figures, hideTooltip, showTooltip } from "#widgets/tooltip.js";

/** @import { Page } from "#model/page.js" */
/** @import { Point } from "#model/report.js" */

/**
 * @typedef {object} Lane
 * @property {"cpu" | "heap" | "rss"} key
 * @property {string} title
 * @property {string} meaning
 * @property {boolean} isRate of the interval that ends at a point, and so drawn as steps
 * @property {(value: number) => string} format
 */

const NOTICEABLE = 1.1;

/** @type {(bytes: number) => string} */
const size = (bytes) => amount(bytes, "bytes");

/** @type {Lane[]} */
const LANES = [
    {
        key: "cpu",
        title: "CPU",
        meaning: "How busy all threads together were at each time, where 100% is one core",
        isRate: true,
        format: (cores) => `${Math.round(100 * cores)}%`,
    },
    { key: "heap", title: "Heap", meaning: "Bytes not yet freed", isRate: false, format: size },
    { key: "rss", title: "RSS", meaning: "Resident memory", isRate: false, format: size },
];

/** @type {(lane: Lane, points: Point[]) => number} */
const highest = ({ key }, points) => Math.max(...points.map((point) => point[key] ?? 0));

/**
 * @param {Lane} lane
 * @param {Point[]} points
 * @param {(time: number) => number} percentOf
 */
function chart(lane, points, percentOf) {
    const top = highest(lane, points) || 1;
    const corners = points.flatMap((point, index) => {
        const value = point[lane.key];
        if (value === null) return [];
        const times = lane.isRate && index ? [points[index - 1].time, point.time] : [point.time];
        return times.map((time) => [percentOf(time), 100 - (88 * value) / top]);
    });
    const area = [[corners[0][0], 100], ...corners, [corners[corners.length - 1][0], 100]];
    return svg(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none", style: `color:var(--${lane.key})` },
        svg("polygon", { points: area.join(" ") }),
        svg("polyline", { points: corners.join(" ") }),
    );
}

/** @type {(times: number[], time: number) => number} */
const nearest = (times, time) =>
    times.reduce((best, other, index) => (Math.abs(other - time) < Math.abs(times[best] - time) ? index : best), 0);

/** @type {(page: Page, first: number, last: number) => void} */
function choose({ report, go }, first, last) {
    const times = edgesOfSteps(report);
    if (first < 0 || first >= last || last >= times.length) return;
    go(last - first < times.length - 1 ? rangeState(times[first], times[last]) : WHOLE_TIME);
}

/** @type {(page: Page, event: KeyboardEvent) => void} */
function press(page, event) {
    const [first, last] = page.latest().range ?? [0, page.report.times.length - 1];
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step && event.shiftKey) choose(page, first + step, last);
    else if (step) choose(page, first, last + step);
    else if (event.key === "Escape") page.go(WHOLE_TIME);
    else return;
    event.preventDefault();
}

/** @type {(lanes: Lane[], points: Point[], time: number, event: PointerEvent) => void} */
function describe(lanes, points, time, event) {
    const point = points.find((candidate) => candidate.time >= time) ?? points[points.length - 1];
    const rows = lanes.map(({ key, title, format }) => {
        const value = point[key];
        return { label: title, value: value === null ? "not known" : format(value), colour: key };
    });
    showTooltip(event, h("b", {}, `Up to ${moment(point.time)}`), figures(rows));
}

/**
 * Draws the charts. Dragging over them selects a range, which snaps to the report's steps unless the
 * metric's samples have their time.
 * @param {Page} page
 * @param {Lane[]} lanes
 * @param {Point[]} points
 */
function plot(page, lanes, points) {
    const { times } = page.report;
    const [start, span] = [times[0], times[times.length - 1] - times[0]];
    /** @type {(time: number) => number} */
    const percentOf = (time) => (100 * (time - start)) / span;
    /** @type {(event: PointerEvent) => number} */
    const timeAt = ({ clientX }) => {
        const { left, width } = element.getBoundingClientRect();
        return start + (span * (clientX - left)) / width;
    };
    const brush = h("div", { class: "brush" });
    /** @param {number[] | null} ends */
    const place = (ends) => {
        brush.hidden = !ends;
        if (ends) brush.style.inset = `0 ${100 - percentOf(ends[1])}% 0 ${percentOf(ends[0])}%`;
    };
    /** @type {number | null} */
    let anchor = null;
    /** @type {(from: number, to: number) => number[]} at least the one step under the pointer */
    const rangeOf = (from, to) => {
        const [first, last] = [nearest(times, Math.min(from, to)), nearest(times, Math.max(from, to))];
        const step = times.slice(0, -1).findLastIndex((time, index) => !index || time <= (from + to) / 2);
        return first < last ? [first, last] : [step, step + 1];
    };
    const isFine = isTimed(page.report, page.selection.metric);
    const unit = 10 ** Math.floor(Math.log10(span / 2000));
    /** @type {(...ends: number[]) => number[]} */
    const endsOf = (from, to) =>
        isFine
            ? [Math.min(from, to), Math.max(from, to)].map((time) => Math.max(Math.round(time / unit) * unit, 0))
            : rangeOf(from, to).map((index) => times[index]);
    const element = h("div", {
        class: "plot",
        tabindex: 0,
        role: "application",
        "data-key": "plot",
        "aria-label": "Time range. Arrow keys move its end, with Shift its start. Escape shows everything.",
        onkeydown: (event) => press(page, event),
        onpointerleave: hideTooltip,
        onpointerdown: (event) => {
            if (event.button) return;
            anchor = timeAt(event);
            element.setPointerCapture(event.pointerId);
        },
        onpointermove: (event) => {
            describe(lanes, points, timeAt(event), event);
            if (anchor !== null) place(endsOf(anchor, timeAt(event)));
        },
        onpointerup: (event) => {
            if (anchor === null) return;
            const [first, last] = rangeOf(anchor, timeAt(event));
            const [since, until] = endsOf(anchor, timeAt(event));
            if (Math.abs(timeAt(event) - anchor) < span / 500) page.go(WHOLE_TIME);
            else if (isFine) page.go(rangeState(since, until));
            else choose(page, first, last);
        },
    });
    const spikes = (page.report.findings ?? []).flatMap(({ moment: at }) =>
        at ? [h("i", { class: "spike", style: `left:${percentOf((at.since + at.until) / 2)}%` })] : [],
    );
    element.append(...lanes.map((lane) => chart(lane, points, percentOf)), ...spikes, brush);
    place(page.selection.range && timesOf(page));
    return element;
}

/** @param {Page} page */
function caption(page) {
    const steps = page.report.times.length - 1;
    const reset = link("Show everything", () => page.go(WHOLE_TIME));
    if (page.selection.range) return [h("b", {}, period(...timesOf(page))), reset];
    const isFine = isTimed(page.report, page.selection.metric);
    if (steps < 2 && isFine) return "The run fits in one checkpoint. See it over time under Threads.";
    if (steps < 2) return "The run fits in one checkpoint. Record with a shorter -i to see it over time.";
    const detail = isFine ? "The lanes under Threads zoom to milliseconds." : `It snaps to ${steps} steps.`;
    return `Drag to narrow every view to a range. ${detail}`;
}

/** @type {(page: Page, points: Point[]) => string} says why the charts differ from the totals above them */
function differences({ report, selection: { process, thread, labels } }, points) {
    const totalOf = (/** @type {string} */ name) => report.metrics.find((metric) => metric.name === name)?.total?.value;
    const [, heap, rss] = LANES.map((lane) => highest(lane, points) * NOTICEABLE || Infinity);
    const overhead = report.runtimeCpu ?? 0;
    const cpu = totalOf("cpu") ?? Infinity;
    const sentences = [
        (process || thread || labels.length) && "The charts are of all threads and processes.",
        cpu + overhead > cpu * NOTICEABLE &&
            `The CPU chart includes ${amount(overhead, "ns")} of Sonde's own work, which CPU time leaves out.`,
        ((totalOf("peak") ?? 0) > heap || (report.highestRss ?? 0) > rss) &&
            "Memory is drawn at checkpoints, and its peak came between two.",
    ];
    return sentences.filter(Boolean).join(" ");
}

/** @type {(page: Page, element: HTMLElement) => void} */
export function renderTimeline(page, element) {
    const { times, timeline: points = [] } = page.report;
    const lanes = LANES.filter(({ key }) => points.some((point) => point[key] !== null));
    element.hidden = !lanes.length || times[0] === times[times.length - 1];
    if (element.hidden) return;
    const labels = lanes.map((lane) => {
        const top = h("small", {}, `up to ${lane.format(highest(lane, points))}`);
        return h("div", { title: lane.meaning }, h("span", {}, swatch(lane.key), lane.title), top);
    });
    const bar = h("div", { class: "bar" }, h("h2", {}, "Timeline"), h("p", { class: "caption" }, caption(page)));
    if (times.length < 3) return show(element, bar);
    show(
        element,
        bar,
        h("div", { class: "lanes" }, h("div", { class: "labels" }, labels), plot(page, lanes, points)),
        h("div", { class: "lanes" }, h("span"), axis(times[0], times[times.length - 1])),
        h("p", { class: "caption" }, differences(page, points)),
    );
}
