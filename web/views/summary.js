// The top of the page: what ran, its totals, the findings, and how far to trust them.

import { isNoise, marginOf } from "#model/comparison.js";
import { hasSource, isNarrowed, sourceState, timesOf, timesOfMetric, timesOfSteps } from "#model/page.js";
import { selectTotal } from "#model/profile.js";
import { FLAG_BITS } from "#model/stacks.js";
import { explanation, isFlawed, margin, markOf, standingOf, totalText } from "#model/standing.js";
import { EVERYTHING, momentState } from "#model/state.js";
import { markedChange } from "#views/weights.js";
import { h, part, show } from "#widgets/dom.js";
import { amount, counted, exact, period, relativeChange } from "#widgets/format.js";

/** @import { Page } from "#model/page.js" */
/** @import { Finding, Metric, Report, Total } from "#model/report.js" */
/** @import { Standing } from "#model/standing.js" */
/** @import { State } from "#model/state.js" */

const CAVEATS_SHOWN = 3;
const AVERAGE_LOAD = "The share of a core is that divided by the elapsed time; the timeline shows it at each time.";

/** @param {Report} report */
export function renderHeader(report) {
    show(part("command"), report.command);
    part("command").title = report.command;
    const filters = report.filters?.map((filter) => h("code", { class: "chip" }, filter));
    show(part("subtitle"), report.subtitle.map((text) => h("span", {}, text)), filters);
}

/** @type {(label: string, value: string, note?: string) => HTMLElement[]} */
const tileText = (label, value, note) => [h("span", {}, label), h("b", {}, value), h("small", {}, note)];

/** @type {(label: string, value: string, note?: string) => HTMLElement} */
const plainTile = (label, value, note) => h("div", { class: "tile card" }, tileText(label, value, note));

/** @type {(page: Page) => number} the length of the chosen range, or else the time for which the program ran */
function elapsedOf(page) {
    const [since, until] = timesOf(page);
    const end = page.selection.range ? until : Math.min(until, page.report.lastEnding ?? until);
    return Math.max(end - since, 0);
}

/** @type {(page: Page, metric: Metric, value: number, standing: Standing) => string} */
function tileNote(page, metric, value, { processes }) {
    const { name } = metric;
    const elapsed = elapsedOf(page);
    const perSecond = elapsed && (1e9 * value) / elapsed;
    if (name === "cpu") return `${(perSecond / 1e7).toFixed(0)}% of a core on average`;
    if (name === "allocs" || name === "calls") return `${amount(Math.round(perSecond), "count")} a second`;
    if (name === "live" && processes > 1) return `summed over ${counted(processes, "process", "processes")}`;
    if (name === "live") return page.selection.range ? "at the range's end" : "at the end";
    const isOfSeveral = Object.keys(page.report.processes ?? {}).length > 1 && !page.selection.process;
    if (name === "peak" && isOfSeveral && !page.selection.thread) return "of the largest process";
    if (name === "peak") return page.selection.range ? "at the highest step" : "at the highest instant";
    return name === "leaked" ? "unreachable" : "summed over threads";
}

/** @type {(page: Page, covered: [number, number]) => string} is empty if a figure is of just the chosen time */
const widerNote = (page, covered) => (String(covered) === String(timesOf(page)) ? "" : `of ${period(...covered)}`);

/** @type {(standing: Standing, total: Total, metric: Metric) => string} */
function standingNote(standing, total, metric) {
    if (isFlawed(standing)) return `${standing.kind === "partial" ? "partial; " : ""}click to see why`;
    return total.variance > 0 ? `${margin(total, metric.signed)}, estimated` : markOf(standing, metric);
}

/** @type {(page: Page, metric: Metric) => Promise<HTMLElement>} */
async function metricTile(page, metric) {
    const known = !isNarrowed(page) && metric.total;
    const { value, variance } = known || (await selectTotal(page.report, page.stacks, { ...page.selection, metric }));
    const standing = standingOf(page.report, { ...page.selection, metric });
    const total = { value, variance: metric.estimated ? variance : 0 };
    const view = ["functions", "source"].includes(page.state.view) ? page.state.view : "flame";
    const isShown = metric === page.selection.metric && view === page.state.view;
    const meaning = metric.name === "cpu" ? `${metric.meaning}. ${AVERAGE_LOAD}` : metric.meaning;
    const attributes = {
        class: `tile card${metric.name === "leaked" && value > 0 ? " alarming" : ""} ${standing.kind}`,
        title: explanation(standing) || `${exact(value, metric.unit)}: ${meaning}`,
        "aria-pressed": String(metric === page.selection.metric),
        "data-key": metric.name,
        onclick: () => (isShown ? page.go({}) : page.go({ metric: metric.name, zoom: "", view })),
    };
    const usual = standingNote(standing, total, metric) || tileNote(page, metric, value, standing);
    const note = (!isFlawed(standing) && widerNote(page, timesOfMetric(page, metric))) || usual;
    return h("button", attributes, tileText(metric.title, totalText(standing, total, metric), note));
}

/** @param {Page} page */
function elapsedTile(page) {
    const pids = new Set(Object.values(page.report.processes ?? {}).map(({ pid }) => pid));
    const threads = new Set(Object.values(page.report.threads ?? {}).map(({ tid }) => tid));
    const whole = pids.size > 1 ? counted(pids.size, "process", "processes") : counted(threads.size, "thread");
    return plainTile("Elapsed", amount(elapsedOf(page), "ns"), page.selection.range ? "in the chosen range" : whole);
}

/** @param {Page} page */
function residentTile(page) {
    const [since, until] = timesOfSteps(page.report.times, page.selection.range);
    const points = page.report.timeline?.filter(({ time }) => time >= since && time <= until) ?? [];
    const between = page.selection.range ? 0 : page.report.highestRss ?? 0;
    const highest = Math.max(between, ...points.map(({ rss }) => rss ?? 0));
    const when = widerNote(page, [since, until]) || (page.selection.range ? "at a checkpoint" : "that was seen");
    const note = Object.keys(page.report.processes ?? {}).length > 1 ? "of all processes" : when;
    return highest > 0 && plainTile("Highest RSS", amount(highest, "bytes"), note);
}

/** @param {Page} page */
function comparisonTiles({ report: { comparison }, profile: { metric, value, before, noise } }) {
    if (!comparison || !before || !noise) return [];
    const [old, now] = [before.total[0], value.total[0]];
    const found = { delta: now - old, margin: marginOf(noise, ({ total }) => total[0]) };
    /** @type {(side: "before" | "after", figure: number) => HTMLElement} */
    const tile = (side, figure) => {
        const { standing, label } = comparison[side];
        return plainTile(`${metric.title} ${side}`, totalText(standing, { value: figure, variance: 0 }, metric), label);
    };
    const isPartial = isFlawed(comparison.before.standing) || isFlawed(comparison.after.standing);
    const note = [relativeChange(old, now), isNoise(found) && "within noise", isPartial && "partial"].filter(Boolean);
    const difference = plainTile("Change", markedChange(found, metric.unit), note.join(", "));
    return [tile("before", old), tile("after", now), difference];
}

/** @type {(page: Page, element: HTMLElement) => Promise<void>} */
export async function renderTiles(page, element) {
    if (page.report.comparison) return show(element, comparisonTiles(page));
    const key = JSON.stringify(page.selection) + page.state.view;
    if (element.dataset.shown === key) return;
    element.dataset.shown = key;
    const metrics = page.report.metrics.filter((metric) => metric.headline).sort((a, b) => a.headline - b.headline);
    const tiles = await Promise.all(metrics.map((metric) => metricTile(page, metric)));
    if (element.dataset.shown === key) show(element, elapsedTile(page), tiles, residentTile(page));
}

/**
 * Turns a message for the terminal into a sentence for the page, with a full stop, and with `commands` as code.
 * @param {string} text
 */
function sentence(text) {
    const pieces = (text.endsWith(".") ? text : `${text}.`).split(/`([^`]+)`/);
    return pieces.map((piece, index) => (index % 2 ? h("code", {}, piece) : piece));
}

/** @type {(kind: string, label: string, message: string, more?: string | null) => HTMLElement} */
function remark(kind, label, message, more) {
    const advice = more && h("span", { class: "muted" }, " ", sentence(more[0].toUpperCase() + more.slice(1)));
    const text = h("p", {}, sentence(message), advice);
    return h("li", {}, h("span", { class: `badge ${kind}` }, label), text);
}

/** @type {(page: Page, finding: Finding) => Partial<State>} gives the view that shows the evidence for a finding */
function evidenceOf(page, { kind, stack, moment }) {
    const { report, whole } = page;
    if (moment) {
        const around = (moment.until - moment.since) / 2;
        const state = momentState(Math.max(moment.since - around, 0), moment.until + around, moment.thread);
        return { ...state, metric: kind === "stall" ? "wall" : "cpu" };
    }
    if (kind === "leak") return { view: "leaks" };
    if (["deadlock", "stuck", "contention"].includes(kind)) return { view: "locks" };
    if (!stack) return { view: "memory" };
    const metric = { growth: "growth", killed: "live", churn: "temporary", "async-blocking": "wait" }[kind] ?? "allocs";
    const site = whole.frames[stack] >> FLAG_BITS;
    const { file, fn } = whole.sites;
    if (hasSource(report, file[site])) return { metric, ...sourceState(page, site) };
    return { metric, view: "functions", by: "function", charge: "", selected: String(fn[site]) };
}

/** @type {(page: Page, finding: Finding) => HTMLElement} */
function findingRemark(page, finding) {
    const element = remark("finding", "Finding", finding.message, finding.advice);
    const asRecorded = { ...EVERYTHING, search: "", hide: "", physical: "", own: "" };
    const onclick = () => page.jump({ ...asRecorded, ...evidenceOf(page, finding) });
    element.append(h("button", { class: "link", onclick }, "Show"));
    return element;
}

/** @type {(page: Page, element: HTMLElement) => void} it does not depend on the reader's choices */
export function renderVerdict(page, element) {
    const { findings = [], caveats, notes } = page.report;
    if (!caveats || !element.hidden) return;
    element.hidden = false;
    const remarks = caveats.map(({ warning, message, remedy }) =>
        remark(warning ? "warning" : "note", warning ? "Warning" : "Note", message, remedy),
    );
    const warnings = caveats.filter(({ warning }) => warning).length;
    const folded = remarks.splice(Math.min(warnings, CAVEATS_SHOWN));
    const summary = warnings ? `${folded.length} more on trust` : counted(folded.length, "note");
    const rest = folded.length > 0 && h("details", {}, h("summary", {}, summary), h("ul", {}, folded));
    const isWhole = !page.report.metrics.some(({ standing }) => standing && isFlawed(standing));
    if (!warnings && isWhole) remarks.push(remark("good", "Trust", "No warnings. The figures are under Details."));
    else if (!warnings) remarks.push(remark("note", "Trust", "Some figures are partial, and are marked as such."));
    if (rest) remarks[remarks.length - 1].append(rest);
    const noted = notes.map((note) => remark("note", "Note", note));
    show(element, h("ul", {}, findings.map((finding) => findingRemark(page, finding)), noted, remarks));
}
