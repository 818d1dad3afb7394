// Starts the page, and draws it anew whenever the state in the URL changes.

import { parseChoice } from "#model/labels.js";
import { selectProfile } from "#model/profile.js";
import { readBlock, readReport } from "#model/report.js";
import { Stacks } from "#model/stacks.js";
import { parseMoment, parseRange, parseSearch, readState, writeState } from "#model/state.js";
import { renderControls } from "#views/controls.js";
import { detailsView } from "#views/details.js";
import { flameView } from "#views/flame.js";
import { functionsView } from "#views/functions.js";
import { labelsView } from "#views/labels.js";
import { leaksView } from "#views/leaks.js";
import { ledgerView } from "#views/ledger.js";
import { locksView } from "#views/locks.js";
import { phasesView } from "#views/phases.js";
import { sourceView } from "#views/source.js";
import { renderHeader, renderTiles, renderVerdict } from "#views/summary.js";
import { threadsView } from "#views/threads.js";
import { renderTimeline } from "#views/timeline.js";
import { empty, part, show } from "#widgets/dom.js";
import { hideTooltip } from "#widgets/tooltip.js";

/** @import { Page } from "#model/page.js" */
/** @import { Profile, Selection } from "#model/profile.js" */
/** @import { State } from "#model/state.js" */

const VIEWS = [
    flameView, functionsView, sourceView, threadsView, labelsView, locksView, leaksView, ledgerView, phasesView,
    detailsView,
];

const report = readReport();
const views = VIEWS.filter((view) => view.isAvailable(report));
const tree = readBlock("stacks").then((cursor) => new Stacks(cursor));
const searchBox = /** @type {HTMLInputElement} */ (part("search"));

/** @type {{ key: string, profile: Promise<Profile> } | null} */
let cached = null;
let latestRender = 0;

/**
 * Whatever the URL asks for that this report lacks falls back to the default.
 * @param {State} state
 * @returns {Selection}
 */
function selectionOf(state) {
    /** @param {string} wanted */
    const named = (wanted) => report.metrics.find(({ name }) => name === wanted);
    return {
        metric: named(state.metric) ?? named(report.metric) ?? report.metrics[0],
        moment: null,
        range: parseRange(state.range, report.times.length),
        ...parseMoment(state, report.samples?.times ?? report.times),
        process: report.processes?.[Number(state.process)] ? Number(state.process) : 0,
        thread: report.threads?.[Number(state.thread)] ? Number(state.thread) : 0,
        labels: parseChoice(report, state.label),
        own: Boolean(state.own && report.foreignStack),
    };
}

async function render() {
    const ticket = ++latestRender;
    const state = readState();
    const selection = selectionOf(state);
    const stacks = await tree;
    const key = JSON.stringify(selection);
    if (cached?.key !== key) cached = { key, profile: selectProfile(report, stacks, selection) };
    const profile = await cached.profile;

    /** @type {Page} */
    const page = { report, stacks, state, selection, profile, search: parseSearch(state.search), go };
    const view = views.find(({ id }) => id === state.view) ?? views[0];
    const prepared = await view.prepare?.(page);
    if (ticket !== latestRender) return;
    hideTooltip();
    renderVerdict(page, part("verdict"));
    renderTimeline(page, part("timeline"));
    renderControls(page, views, view);
    view.render(page, part("view"), prepared);
    await renderTiles(page, part("tiles"));
    if (ticket === latestRender) document.body.setAttribute("aria-busy", "false");
}

function update() {
    document.body.setAttribute("aria-busy", "true");
    render().catch((error) => {
        show(part("view"), empty("This report cannot be shown.", `${error}. Export it again, or try a newer browser.`));
        reportError(error);
    });
}

/** @type {Page["go"]} */
function go(change, replace = false) {
    writeState(change, replace);
    update();
}

/** @param {KeyboardEvent} event */
function press(event) {
    if (event.target === searchBox && event.key === "Enter") searchBox.blur();
    if (event.target === searchBox || event.target instanceof HTMLSelectElement) return;
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    const state = readState();
    const view = views[Number(event.key) - 1];
    const nextMetric = (report.metrics.indexOf(selectionOf(state).metric) + 1) % report.metrics.length;
    if (view) go({ view: view.id, sort: "" });
    else if (event.key === "/") searchBox.select();
    else if (event.key === "m") go({ metric: report.metrics[nextMetric].name, zoom: "" });
    else if (event.key === "i") go({ view: "flame", inverted: state.inverted ? "" : "1", zoom: "" });
    else if (event.key === "Escape" && state.zoom) go({ zoom: "" });
    else return;
    event.preventDefault();
}

function switchTheme() {
    const root = document.documentElement;
    root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
    update();
}

renderHeader(report);
part("theme").addEventListener("click", switchTheme);
searchBox.addEventListener("input", () => go({ search: searchBox.value }, true));
addEventListener("keydown", press);
addEventListener("popstate", update);
addEventListener("resize", update);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", update);
update();
