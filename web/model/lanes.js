// What each thread did in each column of a chart of the chosen time: its states, and the stack that took longest.

import { chosenSets } from "#model/labels.js";
import { timesOf } from "#model/page.js";
import { RUNNING, canUnpack, hasSamples, loadSamples } from "#model/samples.js";
import { loadSeries } from "#model/series.js";

/** @import { Page } from "#model/page.js" */

/** @typedef {{ thread: number, columns: number[][] }} CoarseLane a column is pairs of a state and its percentage */
/** @typedef {{ since: number, until: number, omitted: number, kinds: string[][], lanes: CoarseLane[] }} States */

/**
 * @typedef {object} Lane
 * @property {number} thread
 * @property {Float32Array} shares of each column, by state: the index is column * kinds.length + state
 * @property {Int32Array} nodes by column; 0 where no stack is known, or the work lacks the chosen labels
 */

/**
 * @typedef {object} Lanes
 * @property {string[][]} kinds of state, each a name and a title
 * @property {Lane[]} lanes
 * @property {number} omitted
 * @property {"shown" | "too many" | "missing"} stacks
 */

/** @typedef {(thread: number, start: number, end: number, state: number, node: number, share: number) => void} Visit */
/** @typedef {(visit: Visit) => void} Spans visits stretches of time, of which a thread spent a share in one state */

const MOST_LANES = 100;
const MOST_IN_ORDER_OF_BIRTH = 16;
const IDLE_STATES = ["condition", "sleep", "network"];

/** @type {(page: Page, parts: import("#model/samples.js").Samples[], isCpu: boolean) => Spans} */
const sampledSpans = ({ report, stacks, selection }, parts, isCpu) => (visit) => {
    const isChosen = chosenSets(report, selection.labels);
    for (const { count, thread, time, weight, state, stack, labels } of parts) {
        for (let row = 0; row < count; row++) {
            let start = time[row] - weight[row];
            // Timers jitter, and that must not make holes in a busy thread.
            if (isCpu && thread[row - 1] === thread[row] && start < time[row - 1] + weight[row] / 4)
                start = time[row - 1];
            const node = isChosen[labels?.[row] ?? 0] ? stacks.nodeOf[stack[row]] : 0;
            visit(thread[row], start, time[row], state[row], node, 1);
        }
    }
};

/** @type {(states: States) => Spans} */
const coarseStates = ({ since, until, lanes }) => (visit) => {
    for (const { thread, columns } of lanes) {
        const width = (until - since) / columns.length;
        columns.forEach((pairs, column) => {
            const start = since + column * width;
            for (let at = 0; at < pairs.length; at += 2)
                visit(thread, start, start + width, pairs[at], 0, pairs[at + 1] / 100);
        });
    }
};

/** @type {(times: number[], series: import("#model/series.js").Series) => Spans} */
const coarseCpu = (times, { starts, thread, value }) => (visit) => {
    for (let step = 1; step < times.length; step++) {
        /** @type {Map<number, number>} */
        const sums = new Map();
        for (let row = starts[step]; row < starts[step + 1]; row++)
            sums.set(thread[row], (sums.get(thread[row]) ?? 0) + value[row]);
        for (const [id, sum] of sums)
            visit(id, times[step - 1], times[step], RUNNING, 0, Math.min(sum / (times[step] - times[step - 1]), 1));
    }
};

/** @type {(page: Page, kinds: string[][], spans: Spans) => number[]} the threads that were there, least idle first */
function rankThreads(page, kinds, spans) {
    const { report, selection } = page;
    const [since, until] = timesOf(page);
    const importance = kinds.map(([name]) => (IDLE_STATES.includes(name) ? 0 : 1));
    /** @type {Map<number, number>} */
    const busy = new Map(selection.thread ? [[selection.thread, Infinity]] : []);
    spans((thread, start, end, state, _, share) => {
        const overlap = Math.min(end, until) - Math.max(start, since);
        if (overlap > 0) busy.set(thread, (busy.get(thread) ?? 0) + overlap * share * importance[state]);
    });
    return [...busy]
        .filter(([thread]) => [0, report.threads?.[thread]?.process].includes(selection.process))
        .sort((a, b) => b[1] - a[1])
        .map(([thread]) => thread);
}

/** @type {(page: Page, threads: number[], width: number, stateCount: number, spans: Spans) => Lane[]} */
function fillLanes(page, threads, width, stateCount, spans) {
    const [since, until] = timesOf(page);
    const scale = width / (until - since);
    const lanes = threads.map((thread) => ({
        thread,
        shares: new Float32Array(width * stateCount),
        nodes: new Int32Array(width),
        lead: new Float32Array(width),
    }));
    const laneOf = new Map(lanes.map((lane) => [lane.thread, lane]));
    spans((thread, start, end, state, node, share) => {
        const lane = laneOf.get(thread);
        const [left, right] = [Math.max((start - since) * scale, 0), Math.min((end - since) * scale, width)];
        for (let column = Math.floor(left); lane && left < right && column < right; column++) {
            const part = Math.min(right, column + 1) - Math.max(left, column);
            lane.shares[column * stateCount + state] += part * share;
            // This is a majority vote in one pass: a stack that fills half of a column is left in the lead.
            lane.lead[column] += lane.nodes[column] === node ? part : -part;
            if (lane.lead[column] >= 0) continue;
            lane.nodes[column] = node;
            lane.lead[column] *= -1;
        }
    });
    return lanes;
}

/** @type {(page: Page, width: number) => Promise<Lanes>} `width` is the number of columns */
export async function loadLanes(page, width) {
    const { report, selection: { range } } = page;
    const { states, samples } = report;
    const kind = states?.lanes.length ? "wall" : "cpu";
    const kinds = states && kind === "wall" ? states.kinds : [["running", "on a CPU"]];
    const last = report.times.length - 1;
    // A CPU sample is taken at the end of its time, so the next step may hold one that begins in the range.
    /** @type {[number, number]} */
    const steps = range ? [range[0], kind === "cpu" ? Math.min(range[1] + 1, last) : range[1]] : [0, last];
    const isFine = canUnpack(report, kind, steps) || Boolean(range && canUnpack(report, kind, range));
    /** @type {Spans} */
    let spans = () => {};
    if (isFine) {
        const parts = await loadSamples(report, kind, hasSamples(report, kind, steps) ? steps : range ?? steps);
        spans = sampledSpans(page, parts, kind === "cpu");
    } else if (states && kind === "wall") {
        spans = coarseStates(states);
    } else if (samples?.cpu.length) {
        spans = coarseCpu(samples.times, await loadSeries("cpu"));
    }
    const ranked = rankThreads(page, kinds, spans);
    const threads = ranked.slice(0, MOST_LANES);
    if (threads.length <= MOST_IN_ORDER_OF_BIRTH) threads.sort((a, b) => a - b);
    return {
        kinds,
        lanes: fillLanes(page, threads, width, kinds.length, spans),
        omitted: ranked.length - threads.length + (isFine ? 0 : states?.omitted ?? 0),
        stacks: isFine ? "shown" : hasSamples(report, kind, steps) ? "too many" : "missing",
    };
}
