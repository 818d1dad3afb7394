// The labels of a time axis.

import { h } from "#widgets/dom.js";
import { instant, moment } from "#widgets/format.js";

const DECIMAL = [1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9].flatMap((unit) => [unit, 2 * unit, 5 * unit]);
const SECONDS = [10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 604800];
const INTERVALS = [...DECIMAL, ...SECONDS.map((seconds) => seconds * 1e9)];
const PIXELS_PER_LABEL = 130;

/** @type {(text: string) => string} "1.50 s" becomes "1.5 s" */
const withoutZeros = (text) => text.replace(/(\.\d*[1-9])0+ |\.0+ /, "$1 ");

/** @type {(since: number, until: number) => HTMLElement} */
export function axis(since, until) {
    const span = until - since || 1;
    const least = (span * PIXELS_PER_LABEL) / innerWidth;
    const interval = INTERVALS.find((candidate) => candidate >= least) ?? least;
    /** @type {(time: number) => string} */
    const label = (time) => (interval < 1e9 && span < until / 5 ? instant(time, interval) : withoutZeros(moment(time)));
    const ticks = [];
    for (let time = Math.ceil(since / interval) * interval; time < until - interval / 2; time += interval)
        ticks.push(h("span", { style: `left:${(100 * (time - since)) / span}%` }, label(time)));
    return h("div", { class: "axis", "aria-hidden": "true" }, ticks);
}
