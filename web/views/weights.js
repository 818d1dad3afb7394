// How the views word a profile's figures: plain, estimated, signed, or before and after.

import { isNoise, NOISE_MARK } from "#model/comparison.js";
import { shortName } from "#model/names.js";
import { homeOf, isNarrowed, kindOf, nameOf, timesOf, timesOfMetric } from "#model/page.js";
import { chargedToSites } from "#model/profile.js";
import { grainOf } from "#model/samples.js";
import { explanation, intervalText, isFlawed, margin, markOf, standingOf, totalText } from "#model/standing.js";
import { EVERYTHING } from "#model/state.js";
import { empty, h, link, segmented, swatch } from "#widgets/dom.js";
import { amount, change, clipped, exact, moment, period, relativeChange, share } from "#widgets/format.js";
import { meter } from "#widgets/table.js";

/** @import { Change } from "#model/comparison.js" */
/** @import { Page } from "#model/page.js" */
/** @import { Profile } from "#model/profile.js" */
/** @import { Row } from "#model/tally.js" */
/** @import { Column } from "#widgets/table.js" */

/** @type {(profile: Profile, value: number) => string} */
export function figure({ metric, variance }, value) {
    return (variance && value ? "≈ " : "") + (metric.signed ? change : amount)(value, metric.unit);
}

/** @type {(difference: Change, unit: Profile["metric"]["unit"]) => string} */
export const markedChange = (difference, unit) =>
    (isNoise(difference) ? NOISE_MARK : "") + change(difference.delta, unit);

/** @type {(profile: Profile) => boolean} */
const hasNoise = ({ noise }) => Boolean(noise && (noise.spreadFactor || noise.bound || noise.variance.total[0]));

/**
 * Shows the metric's total and meaning, and whatever must be said with it.
 * @param {Page} page
 */
export function headline(page) {
    const { report, profile, selection } = page;
    const [covered, grain] = [timesOfMetric(page, profile.metric), grainOf(report, selection)];
    const { metric, value, variance, instant } = profile;
    const standing = standingOf(report, selection);
    const total = { value: value.total[0], variance: variance?.total[0] ?? 0 };
    const isKnown = standing.kind !== "unknown";
    const mark = markOf(standing, metric);
    const remarks = [
        explanation(standing),
        total.variance > 0 && `Estimated from samples: ${intervalText(total, metric)} at 95% confidence.`,
        standing.scope && `It is ${standing.scope}.`,
        String(covered) !== String(timesOf(page)) && `This is known only by steps, so it is of ${period(...covered)}.`,
        grain && `Samples were thinned here, so each end of the range may be off by ${amount(grain, "ns")}.`,
        instant !== null && `Of the steps in this range, the highest is at ${moment(instant)}.`,
        ...(report.comparison ? report.notes : []),
        hasNoise(profile) && `${NOISE_MARK} marks a difference that is within noise (95%).`,
    ];
    const exactly = { title: exact(total.value, metric.unit), "data-value": total.value };
    return h(
        "div",
        { class: "headline" },
        profile.before && h("span", { class: "muted" }, `${amount(profile.before.total[0], metric.unit)} → `),
        h("b", { id: "total", ...(isKnown && exactly) }, totalText(standing, total, metric)),
        mark && h("span", {}, `(${mark}) `),
        h("span", { class: "muted" }, `${metric.name}: ${metric.meaning}`),
        remarks.map((text) => text && h("p", { class: "remark" }, text)),
    );
}

/** @param {Page} page */
export function nothingRecorded({ report, profile, selection, go }) {
    const standing = standingOf(report, selection);
    if (isFlawed(standing))
        return empty(`${profile.metric.title}: ${totalText(standing, { value: 0, variance: 0 }, profile.metric)}`);
    const narrowed = isNarrowed({ selection });
    const element = empty(`${profile.metric.title}: none${narrowed ? " in what is chosen" : ""}`);
    if (narrowed) element.append(h("p", {}, link("Show all times, threads and labels", () => go(EVERYTHING))));
    const other = report.metrics.find((metric) => metric !== profile.metric && metric.total?.value);
    if (other && !narrowed) element.append(h("p", {}, link(`Show ${other.name}`, () => go({ metric: other.name }))));
    return element;
}

/** @type {(page: Page, fn: number) => HTMLElement} */
export function functionLabel({ report }, fn) {
    const title = `${clipped(nameOf(report, fn), 2000)}\n${homeOf(report, fn)}`;
    // The end of a name says the most. Text that runs from the right loses its beginning when it does not fit.
    const text = h("span", { dir: "rtl" }, h("bdi", { dir: "ltr" }, shortName(report, fn)));
    return h("span", { class: "name function", title }, swatch(kindOf(report, fn)), text);
}

/** @type {(page: Page) => boolean} whether self goes to the user's code, and not to a stack's last frame */
export const isChargedToSites = ({ state, selection: { metric, own } }) =>
    !own && (state.charge ? state.charge === "site" : metric.bySite);

/** @type {(page: Page) => Profile} the profile as tables show it */
export const listedProfile = (page) =>
    isChargedToSites(page) ? chargedToSites(page.stacks, page.profile) : page.profile;

/** @param {Page} page */
export function chargePicker(page) {
    const choices = [["site", "Your code"], ["leaf", "Last frame"]];
    const current = isChargedToSites(page) ? "site" : "leaf";
    const title = "With “Your code”, a function's self includes the libraries and allocator wrappers that it calls.";
    const buttons = segmented("Self goes to", choices, current, (charge) => page.go({ charge }));
    return !page.selection.own && h("div", { class: "choice", title }, h("small", {}, "Self goes to"), buttons);
}

/** @param {Page} page */
export function orderPicker({ profile, state, go }) {
    const choices = [["", "Largest first"], ["more", "Regressions first"], ["less", "Improvements first"]];
    return profile.before && segmented("Order", choices, state.order, (order) => go({ order, sort: "" }));
}

/** @type {(order: string) => number} the sign of the changes that come first, or 0 */
export const signOf = (order) => Number(order === "more") - Number(order === "less");

/** @type {(before: number, after: number, unit: Profile["metric"]["unit"]) => string} */
export const beforeAndAfter = (before, after, unit) => `${amount(before, unit)} → ${amount(after, unit)}`;

/** @type {(profile: Profile, part: "self" | "total", title: string, sign: number) => Column<Row>[]} */
function changeColumns({ metric: { unit } }, part, title, sign) {
    /** @type {(row: Row) => number} */
    const before = (row) => row.before?.[part] ?? 0;
    /** @type {(row: Row) => Change} */
    const changeIn = (row) => ({ delta: row[part] - before(row), margin: row.margin?.[part] ?? 0 });
    /** @type {(row: Row) => HTMLElement} */
    const difference = (row) => {
        const found = changeIn(row);
        const ink = isNoise(found) ? "muted" : found.delta > 0 ? "more-ink" : found.delta < 0 && "less-ink";
        const hint = relativeChange(before(row), row[part]) + (found.margin ? `, ±${amount(found.margin, unit)}` : "");
        return h("span", { class: ink, title: hint }, markedChange(found, unit));
    };
    /** @type {(row: Row) => number} a change within noise ranks below every real one, and above no change */
    const rank = (row) => {
        const found = changeIn(row);
        const size = sign ? sign * found.delta : Math.abs(found.delta);
        if (isNoise(found) || !size) return Math.atan(size) / Math.PI;
        return size + Math.sign(size);
    };
    const style = `number ${part} side`;
    return [
        { id: `${part}-before`, title: `${title} before`, style, order: before, cell: (r) => amount(before(r), unit) },
        { id: `${part}-after`, title: "After", style, order: (r) => r[part], cell: (r) => amount(r[part], unit) },
        { id: part, title: `${title} change`, style: `number ${part}`, order: rank, cell: difference },
    ];
}

/**
 * Gives the columns for the self or the total of rows.
 * @type {(profile: Profile, part: "self" | "total", title: string, order?: string) => Column<Row>[]}
 */
export function weightColumns(profile, part, title, first = "") {
    if (profile.before) return changeColumns(profile, part, title, signOf(first));
    const { unit, signed } = profile.metric;
    /** @type {(row: Row) => number} */
    const order = (row) => Math.abs(row[part]);
    /** @type {(row: Row) => HTMLElement} */
    const value = (row) => {
        const variance = row.variance?.[part] ?? 0;
        const spread = variance > 0 && h("small", {}, ` ${margin({ value: row[part], variance }, signed)}`);
        return h("span", { title: exact(row[part], unit) }, figure(profile, row[part]), spread);
    };
    /** @type {(row: Row) => HTMLElement} */
    const bar = (row) => meter(row[part] / profile.whole, share(row[part], profile.whole));
    return [
        { id: part, title, style: `number ${part}`, order, cell: (row) => row[part] && value(row) },
        { id: `${part}-share`, title: "Share", style: "share", order, cell: (row) => row[part] && bar(row) },
    ];
}
