// A lane for each thread, with its states and its stacks over time. Dragging over the lanes zooms in.

import { loadLanes } from "#model/lanes.js";
import { shortName } from "#model/names.js";
import { boundsOf, homeOf, kindOf, nameOf, timesOf } from "#model/page.js";
import { rangeState, WHOLE_TIME } from "#model/state.js";
import { axis } from "#widgets/axis.js";
import { h, legend, part } from "#widgets/dom.js";
import { drawLabel } from "#widgets/flame.js";
import { amount, counted, instant, share, timeOfDay } from "#widgets/format.js";
import { figures, hideTooltip, showTooltip } from "#widgets/tooltip.js";

/** @import { Lane, Lanes } from "#model/lanes.js" */
/** @import { Page } from "#model/page.js" */

/** @typedef {{ left: number, right: number, row: number, node: number }} Box the edges are columns */

const STRIP = 10;
const ROW = 20;
const SHADES = 5;
const MOST_ROWS = 80;
const MOST_IN_TOOLTIP = 8;
const LEAST_LABELLED_WIDTH = 28;
const LEAST_DRAG = 4;
const SHORTEST_RANGE = 1e6;

/** @type {(page: Page, node: number) => number[]} a stack's nodes, outermost first */
function pathOf({ stacks }, node) {
    const path = [];
    for (let at = node; at; at = stacks.parent[at]) path.push(at);
    return path.reverse();
}

/** @type {(page: Page, path: number[]) => number} the innermost node in own code, or else the innermost function */
function telling({ report, stacks }, path) {
    const own = path.findLast((node) => stacks.sites.own[stacks.site[node]]);
    const named = path.findLast((node) => !["wait", "marker"].includes(kindOf(report, stacks.fn[node])));
    return own ?? named ?? path[path.length - 1];
}

/** @type {(page: Page, paths: number[][]) => number} counts the outer frames that every stack has and nobody needs */
function hiddenDepth({ report, stacks }, paths) {
    const real = paths.filter(([outermost]) => outermost && kindOf(report, stacks.fn[outermost]) !== "marker");
    const [first = [], ...others] = real;
    const differs = (/** @type {number} */ node, /** @type {number} */ depth) =>
        others.some((path) => stacks.fn[path[depth]] !== stacks.fn[node]);
    const shared = [...first, 0].findIndex((node, depth) => !node || differs(node, depth));
    const foreign = first.findIndex((node) => stacks.sites.own[stacks.site[node]]);
    const deepest = Math.max(first.length, ...others.map((path) => path.length));
    return Math.max(Math.min(shared - 1, Math.max(foreign, deepest - MOST_ROWS)), 0);
}

/**
 * Joins neighbouring columns for as long as a function stays on the stack.
 * @param {Page} page
 * @param {Lane} lane
 * @param {boolean} isOpen if not, there is one row, which has the most telling function of each stack
 */
function boxesOf(page, { nodes }, isOpen) {
    const { fn } = page.stacks;
    /** @type {Box[]} */
    const boxes = [];
    /** @type {Box[]} */
    const growing = [];
    const paths = Array.from(nodes, (node) => pathOf(page, node));
    const top = isOpen ? hiddenDepth(page, paths) : 0;
    paths.forEach((whole, column) => {
        const path = isOpen || !whole.length ? whole.slice(top, top + MOST_ROWS) : [telling(page, whole)];
        path.forEach((step, row) => {
            if (!growing[row] || fn[growing[row].node] !== fn[step]) {
                growing.splice(row, Infinity, { left: column, right: column, row, node: step });
                boxes.push(growing[row]);
            }
            growing[row].right = column + 1;
        });
        growing.length = path.length;
    });
    return boxes;
}

/** @type {(page: Page, chart: Lanes, lane: Lane, boxes: Box[]) => HTMLCanvasElement} */
function drawLane({ report, stacks, search }, { kinds, stacks: detail }, { nodes, shares }, boxes) {
    const strip = detail === "shown" ? STRIP : ROW;
    const height = strip + 1 + ROW * boxes.reduce((rows, { row }) => Math.max(rows, row + 1), 0);
    const [width, ratio] = [nodes.length, devicePixelRatio];
    const canvas = h("canvas", { width: width * ratio, height: height * ratio, style: `height:${height}px` });
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    const style = getComputedStyle(document.body);
    context.scale(ratio, ratio);
    const tops = new Float32Array(width).fill(strip);
    kinds.forEach(([name], state) => {
        context.fillStyle = style.getPropertyValue(`--state-${name}`);
        for (let column = 0; column < width; column++) {
            const rise = strip * shares[column * kinds.length + state];
            if (rise) context.fillRect(column, (tops[column] -= rise), 1, rise);
        }
    });
    context.font = `12px ${style.fontFamily}`;
    context.textBaseline = "middle";
    for (const { left, right, row, node } of boxes) {
        const [name, y] = [nameOf(report, stacks.fn[node]), strip + 1 + row * ROW];
        const colour = search?.test(name) ? "match" : kindOf(report, stacks.fn[node]);
        context.fillStyle = style.getPropertyValue(`--${colour}`);
        const length = right - left - (right - left > 2 ? 1 : 0);
        context.fillRect(left, y, length, ROW - 1);
        // Shades tell functions apart where their boxes are too narrow for a name.
        context.fillStyle = `rgb(255 255 255 / ${colour === "match" ? 0 : 12 * (stacks.fn[node] % SHADES)}%)`;
        context.fillRect(left, y, length, ROW - 1);
        context.fillStyle = style.getPropertyValue("--frame-ink");
        if (right - left >= LEAST_LABELLED_WIDTH)
            drawLabel(context, shortName(report, stacks.fn[node]), [], left, y, right - left);
        context.globalAlpha = 1;
    }
    return canvas;
}

/** @type {(page: Page, since: number, until: number, replace?: boolean) => void} keeps the range within bounds */
function zoomTo(page, since, until, replace) {
    const [first, last] = boundsOf(page.report);
    const span = Math.max(until - since, SHORTEST_RANGE);
    const start = Math.max(Math.min((since + until - span) / 2, last - span), first);
    const unit = 10 ** Math.floor(Math.log10(span / 1000));
    const [from, to] = [start, start + span].map((time) => Math.round(time / unit) * unit);
    page.go(span < last - first ? rangeState(from, to) : WHOLE_TIME, replace);
}

/** @type {(page: Page, factor: number, around?: number, replace?: boolean) => void} `around` is from 0 to 1 */
function zoomBy(page, factor, around = 0.5, replace = false) {
    const [since, until] = timesOf({ ...page, selection: page.latest() });
    const growth = (factor - 1) * (until - since);
    zoomTo(page, since - growth * around, until + growth * (1 - around), replace);
}

/** @type {(page: Page, event: KeyboardEvent) => void} */
function press(page, event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const [since, until] = timesOf({ ...page, selection: page.latest() });
    const shift = ({ ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? 0) * ((until - since) / 4);
    const factor = { "+": 0.5, "=": 0.5, "-": 2 }[event.key];
    if (shift) zoomTo(page, since + shift, until + shift);
    else if (factor) zoomBy(page, factor);
    else if (event.key === "Escape") page.go(WHOLE_TIME);
    else return;
    event.preventDefault();
}

/** @type {(page: Page, chart: Lanes, lane: Lane, column: number, box: Box | undefined, event: MouseEvent) => void} */
function describe(page, { kinds }, { nodes, shares }, column, box, event) {
    const { report, stacks } = page;
    const [since, until] = timesOf(page);
    const step = (until - since) / nodes.length;
    const time = since + column * step;
    const rows = kinds
        .map(([name, label], state) => ({ label, colour: `state-${name}`, of: shares[column * kinds.length + state] }))
        .filter(({ of }) => of >= 0.005)
        .map((row) => ({ ...row, value: share(Math.min(row.of, 1), 1) }));
    const clock = report.samples?.unixTime ? ` (${timeOfDay(report.samples.unixTime + time)})` : "";
    const names = pathOf(page, nodes[column]).map((node) => shortName(report, stacks.fn[node]));
    const length = box && amount((box.right - box.left) * step, "ns");
    showTooltip(
        event,
        box && h("b", { class: "code" }, shortName(report, stacks.fn[box.node])),
        box && h("span", { class: "muted" }, `${homeOf(report, stacks.fn[box.node])} · about ${length}`),
        h("span", {}, `At ${instant(time, step)}${clock}`),
        figures(rows),
        h("span", { class: "code muted" }, names.reverse().slice(0, MOST_IN_TOOLTIP).join(" ← ")),
    );
}

/** @type {(page: Page, chart: Lanes, lane: Lane, brush: HTMLElement) => HTMLElement} */
function laneRow(page, chart, lane, brush) {
    const isChosen = lane.thread === page.selection.thread;
    const boxes = boxesOf(page, lane, isChosen || chart.lanes.length === 1);
    const canvas = drawLane(page, chart, lane, boxes);
    const width = lane.nodes.length;
    const [since, until] = timesOf(page);
    /** @type {(event: MouseEvent) => number} */
    const columnAt = ({ clientX }) => {
        const frame = canvas.getBoundingClientRect();
        return Math.max(Math.min(Math.floor((width * (clientX - frame.left)) / frame.width), width - 1), 0);
    };
    /** @type {(event: MouseEvent) => Box | undefined} */
    const boxAt = (event) => {
        const [column, wanted] = [columnAt(event), Math.floor((event.offsetY - STRIP - 1) / ROW)];
        return boxes.find(({ left, right, row }) => row === wanted && left <= column && column < right);
    };
    /** @type {(...columns: number[]) => void} */
    const zoomToColumns = (left, right) =>
        zoomTo(page, since + ((until - since) * left) / width, since + ((until - since) * right) / width);
    /** @type {number | null} */
    let anchor = null;
    canvas.onpointerleave = hideTooltip;
    canvas.onpointerdown = (event) => {
        if (event.button) return;
        anchor = columnAt(event);
        canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
        const column = columnAt(event);
        describe(page, chart, lane, column, boxAt(event), event);
        brush.hidden = anchor === null || Math.abs(column - anchor) < LEAST_DRAG;
        const [left, right] = [Math.min(anchor ?? 0, column), Math.max(anchor ?? 0, column)];
        brush.style.inset = `0 ${100 - (100 * right) / width}% 0 ${(100 * left) / width}%`;
    };
    canvas.onpointerup = (event) => {
        const [from, column, box] = [anchor, columnAt(event), boxAt(event)];
        anchor = null;
        brush.hidden = true;
        if (from === null) return;
        if (Math.abs(column - from) >= LEAST_DRAG) zoomToColumns(Math.min(from, column), Math.max(from, column));
        else if (box) zoomToColumns(box.left, box.right);
    };
    canvas.onwheel = (event) => {
        if (!event.ctrlKey) return;
        event.preventDefault();
        zoomBy(page, event.deltaY > 0 ? 1.25 : 0.8, columnAt(event) / width, true);
    };
    const { name = "", tid = 0 } = page.report.threads?.[lane.thread] ?? {};
    const onclick = () => page.go({ thread: isChosen ? "" : String(lane.thread) });
    const key = `lane${lane.thread}`;
    const attributes = { class: isChosen && "wanted", "aria-expanded": String(isChosen), "data-key": key, onclick };
    return h("div", { class: "lanes" }, h("button", attributes, name, h("small", {}, ` ${tid}`)), canvas);
}

/** @type {(page: Page, chart: Lanes) => string} */
function advice({ report }, { stacks, omitted }) {
    const sentences = [
        stacks === "shown" && "Drag or click to zoom in. Click a thread for its whole stacks.",
        stacks === "too many" && "Drag to zoom in, and the stacks appear.",
        stacks === "missing" && "This page has no samples with their time for some of this range, and so no stacks.",
        !report.states && "Record with --wall 100 to see what threads wait for.",
        omitted && `Not drawn: the idlest ${counted(omitted, "thread")}.`,
    ];
    return sentences.filter(Boolean).join(" ");
}

/** @type {(page: Page) => Promise<HTMLElement | null>} */
export async function laneChart(page) {
    const [since, until] = timesOf(page);
    // The style sheet gives the rest of the width to the margins and to the threads' names.
    const inner = part("view").clientWidth - 28;
    const width = Math.max(Math.floor(inner - Math.min(190, 0.3 * inner)), 1);
    const chart = until > since && (await loadLanes(page, width));
    if (!chart || (!chart.lanes.length && !page.selection.range)) return null;
    const { kinds, lanes } = chart;
    const seen = kinds.map(() => false);
    for (const { shares } of lanes) shares.forEach((of, index) => (seen[index % kinds.length] ||= of > 0));
    const key = kinds.filter((_, state) => seen[state]).map(([name, title]) => [`state-${name}`, title]);
    const brush = h("div", { class: "brush", hidden: true });
    const attributes = {
        class: "chart",
        tabindex: 0,
        role: "application",
        "data-key": "lanes",
        "aria-label": "Threads over time. Plus and minus zoom, arrow keys pan, Escape shows everything.",
        onkeydown: (/** @type {KeyboardEvent} */ event) => press(page, event),
    };
    const zoomOut = h("button", { class: "link", "data-key": "out", onclick: () => zoomBy(page, 4) }, "Zoom out");
    const rows = lanes.map((lane) => laneRow(page, chart, lane, brush));
    return h(
        "section",
        { class: "states" },
        h("div", { class: "bar" }, h("h3", {}, "Threads over time"), legend(key), page.selection.range && zoomOut),
        h("div", { class: "lanes" }, h("span"), axis(since, until)),
        h("div", attributes, rows, h("div", { class: "veil" }, brush)),
        h("small", {}, advice(page, chart)),
    );
}
