// CPU and wall samples with their time. They give those metrics over a moment, which is any range of time, where the
// series know only whole steps.

import { readBlock } from "#model/report.js";
import { loadSeries } from "#model/series.js";

/** @import { Selection } from "#model/profile.js" */
/** @import { Cursor, Metric, Report } from "#model/report.js" */
/** @import { Series } from "#model/series.js" */

/** @typedef {"cpu" | "wall"} Kind */
/** @typedef {[number, number]} Pair */

/**
 * @typedef {object} SampleIndex
 * @property {number} unit most times are multiples of this
 * @property {number} [unixTime] of the recording's start
 * @property {number[]} times as the report's, but the two ends are exactly those that were exported
 * @property {({ count: number, grain: number } | null)[]} cpu by step; null where the page has no samples
 * @property {({ count: number, grain: number } | null)[]} wall the same; `grain` is how coarse thinning made them
 */

/** The state of a thread that is on a CPU. */
export const RUNNING = 0;

/** With more samples than this in a range, the steps are fine enough and far quicker. */
const MOST_UNPACKED = 600_000;
const MOST_KEPT = 4 * MOST_UNPACKED;

/** One step's samples, by thread and then by time. Each stands for the `weight` that ends at its `time`. */
export class Samples {
    /**
     * @param {Cursor} cursor
     * @param {Report} report
     * @param {Kind} kind
     * @param {number} step
     */
    constructor(cursor, { samples, states }, kind, step) {
        const { unit, times } = /** @type {SampleIndex} */ (samples);
        const readTime = () => {
            const code = cursor.signed();
            return code % 2 ? (code - 1) / 2 : (code / 2) * unit;
        };
        const count = (this.count = cursor.unsigned());
        const thread = (this.thread = new Int32Array(count));
        const time = (this.time = new Float64Array(count));
        const weight = (this.weight = new Float64Array(count));
        this.stack = new Int32Array(count);
        this.state = new Uint8Array(count);
        for (let row = 0; row < count; ) {
            const [id, length] = [cursor.unsigned(), cursor.unsigned()];
            thread.fill(id, row, row + length);
            row += length;
        }
        const start = times[step - 1] - (times[step - 1] % unit);
        for (let row = 0; row < count; row++) {
            weight[row] = readTime();
            time[row] = weight[row] + (row && thread[row - 1] === thread[row] ? time[row - 1] : start);
        }
        for (let row = 0, last = 0; row < count; row++)
            last = weight[row] = readTime() + (kind === "cpu" ? last : weight[row]);
        const stateCount = (kind === "wall" && states?.kinds.length) || 1;
        for (let row = 0; row < count; row++) {
            const code = cursor.unsigned();
            this.state[row] = code % stateCount;
            this.stack[row] = code / stateCount;
        }
        this.labels = cursor.unsigned() ? Int32Array.from({ length: count }, () => cursor.unsigned()) : null;
    }
}

/** @type {Map<string, Promise<Samples>>} */
const loaded = new Map();
let loadedCount = 0;

/** @type {(report: Report, kind: Kind, step: number) => Promise<Samples>} */
function loadStep(report, kind, step) {
    const name = `${kind}-samples-${step}`;
    const known = loaded.get(name);
    if (known) return known;
    if (loadedCount > MOST_KEPT) {
        loaded.clear();
        loadedCount = 0;
    }
    const samples = readBlock(name).then((cursor) => new Samples(cursor, report, kind, step));
    loaded.set(name, samples);
    loadedCount += report.samples?.[kind][step]?.count ?? 0;
    return samples;
}

/** @type {(range: Pair) => number[]} the steps between two indexes of the report's times */
const stepsIn = ([first, last]) => Array.from({ length: last - first }, (_, index) => first + 1 + index);

/** @type {(metric: Metric) => Kind | undefined} */
const kindOf = ({ name }) => /** @type {Record<string, Kind>} */ ({ cpu: "cpu", wall: "wall", wait: "wall" })[name];

/** @type {(report: Report, kind: Kind, range: Pair) => boolean} whether the page has all the samples of a range */
export const hasSamples = ({ samples }, kind, range) => stepsIn(range).every((step) => samples?.[kind][step]);

/** @type {(report: Report, kind: Kind, range: Pair) => boolean} whether it is also worth unpacking them all */
export function canUnpack(report, kind, range) {
    const count = stepsIn(range).reduce((sum, step) => sum + (report.samples?.[kind][step]?.count ?? 0), 0);
    return hasSamples(report, kind, range) && (count <= MOST_UNPACKED || range[1] - range[0] <= 2);
}

/** @type {(report: Report, kind: Kind, range: Pair) => Promise<Samples[]>} */
export const loadSamples = (report, kind, range) =>
    Promise.all(stepsIn(range).map((step) => loadStep(report, kind, step)));

/** @type {(report: Report, metric: Metric) => number[]} the edges of a metric's steps */
export const edgesOf = (report, metric) => (kindOf(metric) && report.samples?.times) || report.times;

/** @type {(report: Report, metric: Metric) => boolean} whether any of a metric's samples have their time */
export function isTimed({ samples }, metric) {
    const kind = kindOf(metric);
    return Boolean(kind && samples?.[kind].some(Boolean));
}

/**
 * Tells by how much the ends of the selected moment may be off, because the samples there were thinned.
 * @type {(report: Report, selection: Selection) => number | null} null if the figures are of whole steps
 */
export function grainOf({ samples }, { metric, range, moment }) {
    const kind = kindOf(metric);
    if (!kind || !range || !moment) return null;
    const [first, last] = [samples?.[kind][range[0] + 1], samples?.[kind][range[1]]];
    return first && last ? Math.max(first.grain, last.grain) : null;
}

/**
 * Gives the selected moment as a series of one step, as src/analysis/time/exact_range.c does: its ends come from the
 * samples, and what lies between from the steps. While CPU samples are whole, they give it all.
 * @param {Report} report
 * @param {Selection} selection for which grainOf() is not null
 * @returns {Promise<Series>}
 */
export async function loadMoment(report, { metric, range, moment }) {
    const kind = /** @type {Kind} */ (kindOf(metric));
    const [[first, last], [since, until]] = /** @type {Pair[]} */ ([range, moment]);
    const { times, cpu } = /** @type {SampleIndex} */ (report.samples);
    const isWhole = kind === "cpu" && stepsIn([first, last]).every((step) => !cpu[step]?.grain);
    const usesAll = isWhole && canUnpack(report, kind, [first, last]);
    const sampled = stepsIn([first, last]).filter((step) => usesAll || times[step - 1] < since || times[step] > until);
    const series = await loadSeries(metric.name);
    const parts = await Promise.all(sampled.map((step) => loadStep(report, kind, step)));

    const room = parts.reduce((sum, { count }) => sum + count, series.starts[last + 1] - series.starts[first + 1]);
    const [stack, thread, value] = [new Int32Array(room), new Int32Array(room), new Float64Array(room)];
    const labels = new Int32Array(room);
    let count = 0;
    /** @type {(source: Series | Samples, row: number, weight: number) => void} */
    const add = (source, row, weight) => {
        stack[count] = source.stack[row];
        thread[count] = source.thread[row];
        labels[count] = source.labels?.[row] ?? 0;
        value[count++] = weight;
    };
    for (const step of stepsIn([first, last]).filter((other) => !sampled.includes(other)))
        for (let row = series.starts[step]; row < series.starts[step + 1]; row++) add(series, row, series.value[row]);
    // The last checkpoint reads the counters a moment after its time, so a few samples lie beyond the end.
    const end = until < times[times.length - 1] ? until : Infinity;
    for (const part of parts) {
        for (let row = 0; row < part.count; row++) {
            const [time, weight] = [part.time[row], part.weight[row]];
            const overlap = Math.min(time, until) - Math.max(time - weight, since);
            const counted = kind === "wall" ? overlap : time >= since && time < end ? weight : 0;
            if (counted > 0 && (metric.name !== "wait" || part.state[row] !== RUNNING)) add(part, row, counted);
        }
    }
    return { starts: Int32Array.of(0, count), variance: null, stack, thread, labels, value };
}
