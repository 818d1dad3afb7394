// The standing of a figure: exact, estimated, partial or unknown. src/analysis/standing.c judges it, and the page only
// picks the judgement that fits the reader's choices. The formulas and the wording are those of
// src/analysis/metric.c and standing_text.c, and tests/fixtures/formulas.tsv holds both to the same results.

import { doubtAbout } from "#model/labels.js";
import { amount, change, fixed } from "#widgets/format.js";

/** @import { Metric, Report, Total } from "#model/report.js" */
/** @import { Selection } from "#model/profile.js" */

/**
 * @typedef {object} Standing
 * @property {"exact" | "estimated" | "partial" | "unknown"} kind
 * @property {boolean} sampled whether it comes from a sampled heap
 * @property {boolean} mayBeHigh the true figure may be lower, by an amount that is not known
 * @property {number | null} shortfall the true figure may be higher by at most this; null if nothing limits it
 * @property {string} reason
 * @property {string} remedy
 * @property {string} scope what a total over several processes sums
 * @property {number} processes how many the figure covers
 */

/** @typedef {Pick<Metric, "unit" | "signed">} Scale */

const Z_95 = 1.959964;

/** @type {(metric: Metric) => Standing} */
function sound({ estimated: sampled }) {
    const kind = sampled ? "estimated" : "exact";
    return { kind, sampled, mayBeHigh: false, shortfall: 0, reason: "", remedy: "", scope: "", processes: 1 };
}

/** @type {(standing: Standing) => boolean} */
export const isFlawed = ({ kind }) => kind === "partial" || kind === "unknown";

/** @type {(report: Report, selection: Selection) => Standing} */
export function standingOf(report, { metric, range, process, thread, labels }) {
    const chosen = report.threads?.[thread]?.process ?? process;
    const judged = chosen && metric.standingByProcess ? metric.standingByProcess[chosen] : metric.standing;
    const standing = judged ?? sound(metric);
    if (metric.name === "leaked" && range && range[1] < report.times.length - 1) {
        const reason = "leaks are found when the program exits, which is after this time range";
        return { ...standing, kind: "unknown", shortfall: null, reason, remedy: "live shows what was not yet freed" };
    }
    if (metric.name.startsWith("retained") && range && range[1] < report.times.length - 1) {
        const reason = "it describes the latest scan, which may be after this time range";
        return { ...standing, kind: "unknown", shortfall: null, reason, remedy: "let the range reach the end" };
    }
    if (labels.length && !metric.byLabel)
        return { ...standing, kind: "unknown", shortfall: null, reason: "it is not divided by label", remedy: "" };
    const doubt = !isFlawed(standing) && doubtAbout(report, labels);
    if (doubt) return { ...standing, kind: "partial", shortfall: null, reason: doubt, remedy: "use fewer labels" };
    // The error of the true peak says nothing about the highest step of a range.
    return metric.name === "peak" && range && !isFlawed(standing) ? sound(metric) : standing;
}

/**
 * The 95% confidence interval. A sum of weighted samples is a scaled Poisson count, so with few samples the interval
 * reaches further up than down. A difference of two sums has no such skew.
 * @type {(figure: Total, signed: boolean) => [number, number]}
 */
export function interval({ value, variance }, signed) {
    if (!(variance > 0)) return [value, value];
    const shift = signed || value <= 0 ? 0 : (Z_95 ** 2 * variance) / value / 2;
    const reach = Math.sqrt(Z_95 ** 2 * variance + shift ** 2);
    const low = value + shift - reach;
    return [Math.round(signed ? low : Math.max(low, 0)), Math.round(value + shift + reach)];
}

/** @type {(figure: Total, signed: boolean) => string} how far the interval reaches on its longer side: "±12%" */
export function margin(figure, signed) {
    if (!figure.value) return "";
    const percent = (100 * (interval(figure, signed)[1] - figure.value)) / Math.abs(figure.value);
    return `±${fixed(Math.min(percent, 9999), percent < 1 ? 1 : 0)}%`;
}

/** @type {(figure: Total, scale: Scale) => string} */
export const intervalText = (figure, { unit, signed }) =>
    interval(figure, signed).map((end) => amount(end, unit)).join(" to ");

/** @type {(standing: Standing, figure: Total, scale: Scale) => string} words a total, as "at least 4.00 MiB" */
export function totalText({ kind, sampled, mayBeHigh, shortfall }, { value, variance }, { unit, signed }) {
    if (kind === "unknown") return "unknown";
    const mayBeLow = shortfall !== 0;
    if (kind === "partial" && mayBeLow && !value) return "none seen";
    const limit = kind !== "partial" ? "" : !mayBeHigh ? "at least " : mayBeLow ? "roughly " : "at most ";
    return limit + (sampled && (variance > 0 || !value) ? "≈ " : "") + (signed ? change : amount)(value, unit);
}

/** @type {(standing: Standing, scale: Scale) => string} what follows a total, or nothing */
export function markOf({ kind, sampled, shortfall }, { unit }) {
    if (kind === "partial") return "partial";
    return kind === "estimated" && shortfall && !sampled ? `or up to ${amount(shortfall, unit)} more` : "";
}

/** @type {(standing: Standing, subject?: string) => string} a sentence on a flawed figure, or nothing */
export function explanation(standing, subject = "This figure") {
    const { kind, reason, remedy } = standing;
    return isFlawed(standing) ? `${subject} is ${kind}: ${reason}${remedy && `; ${remedy}`}.` : "";
}
