// What the reader is looking at. It lives in the URL's fragment, so that a view can be linked to and Back works.

const DEFAULTS = {
    view: "flame",
    metric: "",
    range: "", // FIRST-LAST, as indexes of the report's times
    since: "", // seconds since the recording began; with `until`, this takes the place of `range`
    until: "",
    process: "",
    thread: "",
    label: "", // KEY=VALUE, joined by &
    own: "",
    search: "",
    inverted: "",
    zoom: "", // functions from the root, joined by dots
    by: "function",
    sort: "",
    selected: "", // a function
    file: "",
    line: "",
    phase: "",
};

/** @typedef {typeof DEFAULTS} State */

/** @returns {State} */
export function readState() {
    const given = new URLSearchParams(location.hash.slice(1));
    const entries = Object.entries(DEFAULTS).map(([key, fallback]) => [key, given.get(key) ?? fallback]);
    return Object.fromEntries(entries);
}

/**
 * @param {Partial<State>} change
 * @param {boolean} replace whether to leave no step in the history, as while typing
 */
export function writeState(change, replace) {
    const changed = Object.entries({ ...readState(), ...change }).filter(
        ([key, value]) => value !== DEFAULTS[/** @type {keyof State} */ (key)],
    );
    history[replace ? "replaceState" : "pushState"](null, "", `#${new URLSearchParams(changed)}`);
}

/**
 * @param {string} text
 * @param {number} timeCount
 * @returns {[number, number] | null} null for the whole recording
 */
export function parseRange(text, timeCount) {
    const [, first, last] = (/^(\d+)-(\d+)$/.exec(text) ?? []).map(Number);
    return first < last && last < timeCount && last - first < timeCount - 1 ? [first, last] : null;
}

/**
 * Reads `since` and `until`, of which one may be missing, and finds the steps that hold them.
 * @param {State} state
 * @param {number[]} times the edges of the steps
 * @returns {{ moment: [number, number], range: [number, number] } | null} null if they narrow nothing
 */
export function parseMoment(state, times) {
    const [start, end] = [times[0], times[times.length - 1]];
    const since = Math.max(Math.round(1e9 * parseFloat(state.since || "0")), start);
    const until = Math.min(Math.round(1e9 * parseFloat(state.until || "Infinity")), end);
    if (!(since < until) || until - since === end - start) return null;
    const steps = [times.findLastIndex((time) => time <= since), times.findIndex((time) => time >= until)];
    return { moment: [since, until], range: [steps[0], steps[1]] };
}

export const WHOLE_TIME = { range: "", since: "", until: "" };

/** @type {(time: number) => string} */
const seconds = (time) => (time / 1e9).toFixed(9).replace(/\.?0+$/, "");

/** @type {(since: number, until: number) => Partial<State>} narrows every view to the time between the two */
export const rangeState = (since, until) => ({ range: "", since: seconds(since), until: seconds(until) });

/** @type {(since: number, until: number, thread: number) => Partial<State>} opens a thread's lane, or with 0 all */
export function momentState(since, until, thread) {
    return { ...rangeState(since, until), view: "threads", process: "", thread: String(thread || ""), zoom: "" };
}

/** @type {(text: string) => string} a regular expression that matches just this text */
export const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/**
 * A search ignores letter case unless it has a capital. Text that is no regular expression, such as "operator[" or
 * "c++", is looked for as it stands.
 * @param {string} text
 */
export function parseSearch(text) {
    if (!text) return null;
    const flags = text === text.toLowerCase() ? "i" : "";
    try {
        return new RegExp(text, flags);
    } catch {
        return new RegExp(literal(text), flags);
    }
}
