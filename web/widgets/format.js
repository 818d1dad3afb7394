// Formats numbers and names for people to read.

/** @import { Unit } from "#model/report.js" */

/** @type {Record<string, [number, string][]>} */
const SCALES = {
    ns: [[1, "ns"], [1e3, "µs"], [1e6, "ms"], [1e9, "s"]],
    bytes: ["B", "KiB", "MiB", "GiB", "TiB", "PiB"].map((name, power) => [1024 ** power, name]),
};

/** @type {Intl.DateTimeFormatOptions} */
const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit" };

const grouped = new Intl.NumberFormat("en-US", { maximumFractionDigits: 2 });

/** @type {(value: number) => string} */
const two = (value) => String(Math.floor(value) % 60).padStart(2, "0");

/**
 * Rounds as C's printf does, which takes an exact tie to the even digit: 1.125 becomes "1.12".
 * @type {(value: number, decimals: number) => string}
 */
export function fixed(value, decimals) {
    const isTie = (value * 2 ** (decimals + 1)) % 2 === 1;
    const below = Math.floor(value * 10 ** decimals);
    return (isTie && below % 2 === 0 ? below / 10 ** decimals : value).toFixed(decimals);
}

/** @param {number} time of a minute or more */
function longDuration(time) {
    const seconds = Math.round(time / 1e9);
    const minutes = Math.round(seconds / 60);
    if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${two(seconds)}s`;
    return `${Math.floor(minutes / 60)}h ${two(minutes)}m`;
}

/** @type {(value: number, unit: Unit) => string} */
export function amount(value, unit) {
    const size = Math.abs(value);
    const sign = value < 0 ? "−" : "";
    if (unit === "count") return sign + grouped.format(size);
    if (!size) return unit === "bytes" ? "0 B" : "0 s";
    if (unit === "ns" && size >= 60e9) return sign + longDuration(size);
    // A value that would round up to a whole larger unit is shown in that unit.
    const reaches = (/** @type {[number, string]} */ [least], /** @type {number} */ index) =>
        index === 0 || size >= least - SCALES[unit][index - 1][0] / 2;
    const [scale, name] = SCALES[unit].findLast(reaches) ?? SCALES[unit][0];
    const scaled = size / scale;
    const decimals = (scale === 1 && Number.isInteger(size)) || scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2;
    return `${sign}${fixed(scaled, decimals)} ${name}`;
}

/** @type {(value: number, unit: Unit) => string} */
export const change = (value, unit) => (value > 0 ? "+" : "") + amount(value, unit);

/** @type {(value: number, unit: Unit) => string} */
export const exact = (value, unit) => grouped.format(value) + (unit === "count" ? "" : ` ${unit}`);

/** @type {(value: number, whole: number) => string} */
export function share(value, whole) {
    const percent = whole ? (100 * Math.abs(value)) / Math.abs(whole) : 0;
    if (percent < 0.05) return percent && value > 0 ? "<0.1%" : "0.0%";
    return `${value < 0 ? "−" : ""}${fixed(percent, 1)}%`;
}

/** @type {(before: number, after: number) => string} */
export function relativeChange(before, after) {
    if (before === after) return "no change";
    if (!before || !after) return before ? "gone" : "new";
    return (after > before ? "+" : "") + share(after - before, before);
}

/** @param {number} time since the recording began */
export function moment(time) {
    if (time < 60e9) return amount(time, "ns");
    const seconds = Math.round(time / 1e9);
    return `${Math.floor(seconds / 3600)}:${two(seconds / 60)}:${two(seconds)}`;
}

/** @type {(time: number, resolution: number) => string} as --since takes it, with the digits that tell times apart */
export function instant(time, resolution) {
    return `${(time / 1e9).toFixed(Math.max(0, Math.min(Math.ceil(9 - Math.log10(resolution)), 6)))} s`;
}

/** @type {(since: number, until: number) => string} */
export function period(since, until) {
    const span = until - since;
    return [since, until].map((time) => (span < until / 20 ? instant(time, span / 20) : moment(time))).join(" to ");
}

/** @type {(unixTime: number) => string} in the reader's zone */
export const timeOfDay = (unixTime) =>
    new Date(unixTime / 1e6).toLocaleTimeString("en-GB", { fractionalSecondDigits: 3, ...CLOCK });

/** @type {(count: number, noun: string, plural?: string) => string} */
export const counted = (count, noun, plural = `${noun}s`) => `${grouped.format(count)} ${count === 1 ? noun : plural}`;

/** @param {string} path */
export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

/** @type {(text: string, limit: number) => string} */
export const clipped = (text, limit) => (text.length > limit ? `${text.slice(0, limit - 1)}…` : text);
