// One metric over the chosen range and threads, as weights on the tree of stacks.

import { chosenSets } from "#model/labels.js";
import { grainOf, loadMoment } from "#model/samples.js";
import { loadSeries } from "#model/series.js";

/** @import { Metric, Report } from "#model/report.js" */
/** @import { Series } from "#model/series.js" */
/** @import { Stacks } from "#model/stacks.js" */

/**
 * @typedef {object} Selection
 * @property {Metric} metric
 * @property {[number, number] | null} range indexes of the report's times
 * @property {[number, number] | null} moment times within that range, for the metrics whose samples have a time
 * @property {number} process an id, or 0 for all
 * @property {number} thread an id, or 0 for all
 * @property {import("#model/labels.js").Label[]} labels those that the work must have
 * @property {boolean} own whether to charge each stack to its innermost frame in the user's own code
 */

/** @typedef {{ self: Float64Array, total: Float64Array }} Weights by node */

/**
 * @typedef {object} Profile
 * @property {Metric} metric
 * @property {Weights} value
 * @property {Weights} width what a flame graph is laid out by; never negative
 * @property {Weights | null} before in a comparison
 * @property {import("#model/comparison.js").Noise | null} noise in a comparison
 * @property {Weights | null} variance for estimates
 * @property {number} whole what shares are taken of
 * @property {Map<number, number>} byThread
 * @property {import("#model/report.js").Total[]} bySet of labels
 * @property {number | null} instant the time that a peak in a range stands for
 */

/** @typedef {{ series: Series, first: number, last: number, process: number, instant: number | null }} Slice */

/**
 * @param {Stacks} stacks
 * @param {Float64Array} self
 * @returns {Weights}
 */
function accumulate({ parent }, self) {
    const total = self.slice();
    for (let node = total.length - 1; node > 0; node--) total[parent[node]] += total[node];
    return { self, total };
}

/**
 * Finds the process and step at which a level is highest.
 * @param {Report} report
 * @param {Series} series
 * @param {[number, number]} range of steps
 * @param {number} only a process, or 0 for any
 */
function highest(report, series, [first, last], only) {
    /** @type {Map<number, number>} */
    const levels = new Map();
    let best = { level: -1, process: only, step: first };
    for (let step = 0; step <= last; step++) {
        for (let row = series.starts[step]; row < series.starts[step + 1]; row++) {
            const process = report.threads?.[series.thread[row]].process ?? 0;
            levels.set(process, (levels.get(process) ?? 0) + series.value[row]);
        }
        if (step < first) continue;
        for (const [process, level] of levels)
            if (level > best.level && (!only || process === only)) best = { level, process, step };
    }
    return best;
}

/**
 * Chooses the steps, first to last, that sum to the selected metric.
 * @param {Report} report
 * @param {Selection} selection
 * @returns {Promise<Slice>}
 */
async function slice(report, selection) {
    const { metric, range, process, thread } = selection;
    if (grainOf(report, selection) !== null)
        return { series: await loadMoment(report, selection), first: 0, last: 0, process, instant: null };
    const [since, until] = range ?? [0, report.times.length - 1];
    if (metric.name !== "peak") {
        const series = await loadSeries(metric.name === "growth" ? "live" : metric.name);
        return { series, first: metric.level ? 0 : since + 1, last: until, process, instant: null };
    }
    const chosen = report.threads?.[thread]?.process ?? process;
    const series = await loadSeries(range ? "live" : "peak");
    if (!range) return { series, first: 0, last: 0, process: chosen || (report.peakProcess ?? 0), instant: null };
    const best = highest(report, series, range, chosen);
    return { series, first: 0, last: best.step, process: best.process, instant: report.times[best.step] };
}

/**
 * @param {Report} report
 * @param {Stacks} stacks
 * @param {Selection} selection
 * @param {Slice} rows
 */
function sumRows(report, stacks, selection, { series, first, last, process }) {
    const self = new Float64Array(stacks.count);
    const variance = series.variance && new Float64Array(stacks.count);
    const owner = selection.own ? stacks.ownAncestors(stacks.nodeOf[report.foreignStack]) : null;
    const wanted = Object.entries(report.threads ?? { 0: { process: 0 } })
        .filter(([id, thread]) => [0, Number(id)].includes(selection.thread) && [0, thread.process].includes(process))
        .map(([id]) => Number(id));
    // NaN marks the threads that are not selected.
    const sums = new Float64Array((wanted.at(-1) ?? 0) + 1).fill(NaN);
    for (const id of wanted) sums[id] = 0;
    const isChosen = chosenSets(report, selection.labels);
    const bySet = isChosen.map(() => ({ value: 0, variance: 0 }));
    for (let row = series.starts[first]; row < series.starts[last + 1]; row++) {
        const thread = series.thread[row];
        const set = series.labels ? series.labels[row] : 0;
        if (thread >= sums.length || Number.isNaN(sums[thread]) || !isChosen[set]) continue;
        const leaf = stacks.nodeOf[series.stack[row]];
        const node = owner ? owner[leaf] : leaf;
        self[node] += series.value[row];
        sums[thread] += series.value[row];
        bySet[set].value += series.value[row];
        if (!variance || !series.variance) continue;
        variance[node] += series.variance[row];
        bySet[set].variance += series.variance[row];
    }
    return { self, variance, bySet, byThread: new Map(wanted.map((id) => [id, sums[id]])) };
}

/**
 * Growth has two upper bounds on its variance, and takes the lower, as src/analysis/profile.c does. One is the sum of
 * the variances of live at both ends. The other is that of the bytes allocated and freed between them.
 * @param {Report} report
 * @param {Stacks} stacks
 * @param {Selection} selection
 * @param {Slice} rows
 * @param {Float64Array} variance that of live at the end less that at the start; it is replaced
 */
async function boundGrowthVariance(report, stacks, selection, rows, variance) {
    /** @type {(change: Partial<Slice>) => Float64Array | null} */
    const varianceOf = (change) => sumRows(report, stacks, selection, { ...rows, ...change }).variance;
    const start = varianceOf({ first: 0, last: rows.first - 1 });
    const allocated = varianceOf({ series: await loadSeries("allocated") });
    const freed = varianceOf({ series: await loadSeries("freed") });
    for (let node = 0; node < stacks.count; node++) {
        const ends = variance[node] + 2 * (start?.[node] ?? 0);
        variance[node] = Math.min(ends, (allocated?.[node] ?? 0) + (freed?.[node] ?? 0));
    }
}

/**
 * Each side of a comparison is the mean of its runs.
 * @param {Report} report
 * @param {NonNullable<Report["comparison"]>} comparison
 * @param {Stacks} stacks
 * @param {Selection} selection
 * @returns {Promise<Profile>}
 */
async function compare(report, comparison, stacks, selection) {
    const variance = new Float64Array(stacks.count);
    /** @param {"before" | "after"} side */
    const weigh = async (side) => {
        const { divisors } = comparison[side];
        const mean = new Float64Array(stacks.count);
        const runs = [];
        for (const [run, divisor] of divisors.entries()) {
            const series = await loadSeries(`${side}-${run}`);
            const sums = sumRows(report, stacks, selection, { series, first: 0, last: 0, process: 0, instant: null });
            for (let node = 0; node < stacks.count; node++) {
                sums.self[node] /= divisor;
                mean[node] += (sums.self[node] - mean[node]) / (run + 1);
                if (sums.variance) variance[node] += sums.variance[node] / (divisor * divisors.length) ** 2;
            }
            runs.push(accumulate(stacks, sums.self));
        }
        return { mean: accumulate(stacks, mean), runs };
    };
    const [before, after] = [await weigh("before"), await weigh("after")];
    const larger = after.mean.self.map((now, node) => Math.max(Math.abs(now), Math.abs(before.mean.self[node])));
    const { spreadFactor, bound } = comparison;
    return {
        metric: selection.metric,
        value: after.mean,
        width: accumulate(stacks, larger),
        before: before.mean,
        noise: { runs: [before.runs, after.runs], variance: accumulate(stacks, variance), spreadFactor, bound },
        variance: null,
        whole: after.mean.total[0],
        byThread: new Map(),
        bySet: [],
        instant: null,
    };
}

/**
 * @param {Report} report
 * @param {Stacks} stacks
 * @param {Selection} selection
 * @returns {Promise<Profile>}
 */
export async function selectProfile(report, stacks, selection) {
    if (report.comparison) return compare(report, report.comparison, stacks, selection);
    const { metric } = selection;
    const rows = await slice(report, selection);
    const { self, variance, byThread, bySet } = sumRows(report, stacks, selection, rows);
    const value = accumulate(stacks, self);
    let width = value;
    if (metric.name === "growth") {
        width = accumulate(stacks, self.map(Math.abs));
        if (variance) await boundGrowthVariance(report, stacks, selection, rows, variance);
    }
    return {
        metric,
        value,
        width,
        before: null,
        noise: null,
        variance: variance && accumulate(stacks, variance),
        whole: width.total[0],
        byThread,
        bySet,
        instant: rows.instant,
    };
}

/**
 * Gives a profile's total and its variance, without the work of weighing the tree.
 * @param {Report} report
 * @param {Stacks} stacks
 * @param {Selection} selection
 */
export async function selectTotal(report, stacks, selection) {
    const { byThread, variance } = sumRows(report, stacks, selection, await slice(report, selection));
    return {
        value: [...byThread.values()].reduce((sum, term) => sum + term, 0),
        variance: variance?.reduce((sum, term) => sum + term, 0) ?? 0,
    };
}

/**
 * Moves each stack's self to the frame that `sonde report` charges it to. Totals stay as they are.
 * @type {(stacks: Stacks, profile: Profile) => Profile}
 */
export function chargedToSites({ count, charged }, profile) {
    /** @type {(weights: Weights) => Weights} */
    const moved = (weights) => {
        const self = new Float64Array(count);
        for (let node = 1; node < count; node++) self[charged[node]] += weights.self[node];
        return { self, total: weights.total };
    };
    const { value, before, variance, noise } = profile;
    return {
        ...profile,
        value: moved(value),
        before: before && moved(before),
        variance: variance && moved(variance),
        noise: noise && { ...noise, runs: noise.runs.map((side) => side.map(moved)), variance: moved(noise.variance) },
    };
}
