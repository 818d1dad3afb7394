// What the reader is looking at. It lives in the URL's fragment, so that a view can be linked to and Back works.

import { spellingsOf } from "#model/address.js";
import { clipped } from "#widgets/format.js";

/** @import { Report } from "#model/report.js" */

// Here functions, files, threads and the like are the report's numbers. model/address.js spells them for the address.
const DEFAULTS = {
    view: "flame",
    metric: "",
    since: "", // seconds since the recording began
    until: "",
    process: "",
    thread: "",
    label: "", // KEY=VALUE, joined by &
    own: "",
    hide: "", // patterns, one a line
    physical: "", // leaves out inlined functions
    fold: "",
    startup: "", // shows the frames that only start the program or a thread
    search: "",
    inverted: "",
    zoom: "", // functions from the root, joined by dots
    by: "function",
    charge: "", // "site" or "leaf"; by default the metric decides
    order: "", // of a comparison: "more" or "less"
    sort: "",
    selected: "", // a function
    file: "",
    line: "",
    instance: "", // the function that the source is shown for, where several were made of its lines
    phase: "",
};

/** @typedef {typeof DEFAULTS} State */

/** @type {ReturnType<typeof spellingsOf> | null} */
let spellings = null;

/** @type {(report: Report) => number[]} */
export const edgesOfSteps = (report) => report.samples?.times ?? report.times;

/** @type {(report: Report, text: string | null) => Partial<State>} an address may give a range as steps, FIRST-LAST */
function readSteps(report, text) {
    const [, since, until] = (/^(\d+)-(\d+)$/.exec(text ?? "") ?? []).map((step) => edgesOfSteps(report)[Number(step)]);
    return since < until ? rangeState(since, until) : {};
}

/**
 * Whatever the address names that this report lacks is left at its default, and listed.
 * @type {(report: Report) => { state: State, missing: string[] }}
 */
export function readState(report) {
    spellings ??= spellingsOf(report);
    const given = new URLSearchParams(location.hash.slice(1));
    const state = { ...DEFAULTS, ...readSteps(report, given.get("range")) };
    const missing = [];
    for (const key of /** @type {(keyof State)[]} */ (Object.keys(DEFAULTS))) {
        const text = given.get(key);
        const value = text && (spellings[key] ? spellings[key].read(text) : text);
        if (value) state[key] = value;
        else if (text) missing.push(`the ${spellings[key].noun} “${clipped(text.split("\n").at(-1) ?? "", 80)}”`);
    }
    if (state.metric && !report.metrics.some(({ name }) => name === state.metric)) {
        missing.push(`the metric “${clipped(state.metric, 80)}”`);
        state.metric = "";
    }
    const times = edgesOfSteps(report);
    if (1e9 * parseFloat(state.since) > times[times.length - 1] || 1e9 * parseFloat(state.until) < times[0]) {
        missing.push(`the time from ${clipped(state.since || "0", 20)} s`);
        Object.assign(state, WHOLE_TIME);
    }
    if (given.get("file") && !state.file) state.line = "";
    // A later address names the metric, since a served report may open on another one after a reload.
    state.metric ||= report.metric;
    return { state, missing };
}

/** @type {(state: State) => string} gives the fragment, with its "#" */
export function addressOf(state) {
    const defaults = new Map(Object.entries(DEFAULTS));
    const changed = Object.entries(state).filter(([key, value]) => value !== defaults.get(key));
    return `#${new URLSearchParams(changed.map(([key, value]) => [key, spellings?.[key]?.write(value) ?? value]))}`;
}

/**
 * Reads `since` and `until`, of which one may be missing, and finds the steps that hold them.
 * @param {State} state
 * @param {number[]} times the edges of the steps
 * @returns {{ moment: [number, number] | null, range: [number, number] } | null} null if they narrow nothing
 */
export function parseMoment(state, times) {
    const [start, end] = [times[0], times[times.length - 1]];
    const since = Math.max(Math.round(1e9 * parseFloat(state.since || "0")), start);
    const until = Math.min(Math.round(1e9 * parseFloat(state.until || "Infinity")), end);
    if (!(since < until) || until - since === end - start) return null;
    const steps = [times.findLastIndex((time) => time <= since), times.findIndex((time) => time >= until)];
    const isOfWholeSteps = since === times[steps[0]] && until === times[steps[1]];
    return { moment: isOfWholeSteps ? null : [since, until], range: [steps[0], steps[1]] };
}

export const WHOLE_TIME = { since: "", until: "" };

/** @type {(time: number) => string} */
const seconds = (time) => (time / 1e9).toFixed(9).replace(/\.?0+$/, "");

/** @type {(since: number, until: number) => Partial<State>} narrows every view to the time between the two */
export const rangeState = (since, until) => ({ since: seconds(since), until: seconds(until) });

/** @type {(since: number, until: number, thread: number) => Partial<State>} opens a thread's lane, or with 0 all */
export function momentState(since, until, thread) {
    return { ...rangeState(since, until), view: "threads", process: "", thread: String(thread || ""), zoom: "" };
}

/** A figure of the whole recording has this meaning only with nothing narrowed. */
export const EVERYTHING = { ...WHOLE_TIME, process: "", thread: "", label: "" };

/** @type {(text: string) => string} a regular expression that matches just this text */
export const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
