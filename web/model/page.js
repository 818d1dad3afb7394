// What every view is given, and the names and places that they all show.

import { KINDS } from "#model/report.js";
import { edgesOf, grainOf } from "#model/samples.js";
import { baseName } from "#widgets/format.js";

/** @import { Report } from "#model/report.js" */
/** @import { State } from "#model/state.js" */

/**
 * @typedef {object} Page
 * @property {Report} report
 * @property {import("#model/stacks.js").ExportedStacks} whole
 * @property {import("#model/stacks.js").Stacks} stacks with the reader's hiding and folding
 * @property {State} state
 * @property {import("#model/profile.js").Selection} selection
 * @property {() => Page["selection"]} latest differs from it when keys come faster than the page is drawn
 * @property {import("#model/profile.js").Profile} profile
 * @property {import("#model/search.js").Search | null} search
 * @property {(change: Partial<State>, replace?: boolean) => void} go the reader stays where they are
 * @property {(change: Partial<State>) => void} jump the reader is taken to the view, and to what it marks as `wanted`
 */

/**
 * @typedef {object} View
 * @property {string} id
 * @property {string} title
 * @property {("metric" | "process" | "thread" | "label" | "own" | "frames" | "search")[]} controls that affect it
 * @property {(report: Report) => unknown} isAvailable
 * @property {(page: Page) => Promise<HTMLElement | null>} [prepare] builds a part that takes time, for `render`
 * @property {(page: Page, element: HTMLElement, prepared?: HTMLElement | null) => void} render
 */

/** @type {(report: Report, fn: number) => string} */
export const nameOf = (report, fn) => (fn ? report.functions[fn][0] : "all");

/** @type {(report: Report, fn: number) => string} */
export const kindOf = (report, fn) => (fn ? KINDS[report.functions[fn][1]] : "same");

/** @type {(report: Report, fn: number) => string} */
export const moduleOf = (report, fn) => baseName(report.modules[report.functions[fn][2]]);

/** @type {(report: Report, file: number, line: number) => string} */
export const placeOf = (report, file, line) => (file ? baseName(report.files[file]) + (line ? `:${line}` : "") : "");

/** @type {(report: Report, fn: number) => string} where a function is defined, as far as that is known */
export const homeOf = (report, fn) =>
    placeOf(report, report.functions[fn][3], report.functions[fn][4]) || moduleOf(report, fn);

/** @type {(report: Report, file: number) => boolean} */
export const hasSource = (report, file) => Boolean(report.sources?.some((source) => source.file === file));

/** @type {(page: Page, site: number) => Partial<State>} opens a site's line in its own function */
export const sourceState = ({ whole: { sites } }, site) => ({
    view: "source",
    file: String(sites.file[site]),
    line: String(sites.line[site] || ""),
    instance: String(sites.fn[site]),
});

/** @type {(times: number[], range: [number, number] | null) => [number, number]} */
export function timesOfSteps(times, range) {
    return range ? [times[range[0]], times[range[1]]] : [times[0], times[times.length - 1]];
}

/** @type {(report: Report) => [number, number]} the times between which the reader can look */
export const boundsOf = (report) => timesOfSteps(report.samples?.times ?? report.times, null);

/** @type {(page: Page, metric: import("#model/report.js").Metric) => [number, number]} what its figures are of */
export function timesOfMetric({ report, selection }, metric) {
    const isExact = grainOf(report, { ...selection, metric }) !== null;
    return (isExact && selection.moment) || timesOfSteps(edgesOf(report, metric), selection.range);
}

/** @type {(page: Page) => [number, number]} the times between which the reader is looking */
export function timesOf({ report, selection: { moment, range } }) {
    return moment ?? timesOfSteps(report.samples?.times ?? report.times, range);
}

/** @type {(page: Pick<Page, "selection">) => boolean} */
export const isNarrowed = ({ selection: { range, process, thread, labels } }) =>
    Boolean(range || process || thread || labels.length);

/** @type {(page: Page, thread: number) => boolean} */
export function isSelected({ report, selection }, thread) {
    return [0, thread].includes(selection.thread) && [0, report.threads?.[thread]?.process].includes(selection.process);
}
