// Starts the page, and draws it anew whenever the state in the URL changes.

import { parseChoice } from "#model/labels.js";
import { selectProfile } from "#model/profile.js";
import { readBlock, readReport } from "#model/report.js";
import { runSearch } from "#model/search.js";
import { shapeStacks, showsStartUp } from "#model/shape.js";
import { readStacks } from "#model/stacks.js";
import { addressOf, edgesOfSteps, parseMoment, readState } from "#model/state.js";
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
import { empty, focusWithin, part, show } from "#widgets/dom.js";
import { holdHeight, recall, remember, returnTo, reveal, savedTop, savePlace, saveSoon } from "#widgets/place.js";
import { hideTooltip } from "#widgets/tooltip.js";

/** @import { Page } from "#model/page.js" */
/** @import { Profile, Selection } from "#model/profile.js" */
/** @import { State } from "#model/state.js" */

const VIEWS = [
    flameView, functionsView, sourceView, threadsView, labelsView, locksView, leaksView, ledgerView, phasesView,
    detailsView,
];

/** @typedef {"stay" | "jump" | "return"} Arrival how the reader came to the state that is being drawn */

const report = readReport();
const views = VIEWS.filter((view) => view.isAvailable(report));
const tree = readBlock("stacks").then(readStacks);
const searchBox = /** @type {HTMLInputElement} */ (part("search"));

let latestRender = 0;
/** @type {Arrival} */
let arrival = "return";

/**
 * Gives a function that does a piece of work again only when its key has changed.
 * @template T
 * @returns {(key: unknown, work: () => Promise<T>) => Promise<T>}
 */
function latestOnly() {
    /** @type {{ key: string, result: Promise<T> } | null} */
    let cached = null;
    return (key, work) => {
        if (cached?.key !== JSON.stringify(key)) cached = { key: JSON.stringify(key), result: work() };
        return cached.result;
    };
}

/** @type {ReturnType<typeof latestOnly<import("#model/shape.js").Shaped>>} */
const shapeOnce = latestOnly();
/** @type {ReturnType<typeof latestOnly<Profile>>} */
const selectOnce = latestOnly();
/** @type {ReturnType<typeof latestOnly<Page["search"]>>} */
const searchOnce = latestOnly();

/** @type {(state: State) => Selection} */
function selectionOf(state) {
    return {
        metric: report.metrics.find(({ name }) => name === state.metric) ?? report.metrics[0],
        moment: null,
        range: null,
        ...parseMoment(state, edgesOfSteps(report)),
        process: Number(state.process),
        thread: Number(state.thread),
        labels: parseChoice(report, state.label),
        own: Boolean(state.own && report.foreignStack),
    };
}

const latest = () => selectionOf(readState(report).state);

async function render() {
    const ticket = ++latestRender;
    const { state, missing } = readState(report);
    const selection = selectionOf(state);
    const search = await searchOnce(state.search, () => runSearch(report, state.search));
    const whole = await tree;
    const { hide, physical, fold } = state;
    const shape = { hide, physical, fold, startup: showsStartUp(report, whole, state, search) };
    if (ticket !== latestRender) return;
    const { stacks, remarks } = await shapeOnce(shape, () => shapeStacks(report, whole, shape));
    const profile = await selectOnce([selection, shape], () => selectProfile(report, stacks, selection));

    /** @type {Page} */
    const page = { report, whole, stacks, state, selection, profile, search, go, jump, latest };
    const view = views.find(({ id }) => id === state.view) ?? views[0];
    const prepared = await view.prepare?.(page);
    if (ticket !== latestRender) return;
    hideTooltip();
    holdHeight(part("view"));
    renderVerdict(page, part("verdict"));
    renderTimeline(page, part("timeline"));
    renderControls(page, views, view, [...missing.map((what) => `This report does not have ${what}.`), ...remarks]);
    view.render(page, part("view"), prepared);
    await renderTiles(page, part("tiles"));
    if (ticket !== latestRender) return;
    arrive();
    document.body.setAttribute("aria-busy", "false");
}

function arrive() {
    const top = savedTop();
    if (arrival === "return" && top !== undefined) returnTo(part("view"), top);
    else if (arrival === "jump" || (arrival === "return" && location.hash)) reveal(part("view"), arrival === "jump");
    arrival = "stay";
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
    const { state } = readState(report);
    const address = addressOf({ ...state, ...change });
    // A change that changes nothing leaves no step in the history, and nor does each letter that is typed.
    const isStep = !replace && address !== addressOf(state);
    if (isStep) savePlace();
    history[isStep ? "pushState" : "replaceState"](history.state, "", address);
    saveSoon();
    update();
}

/** @type {Page["jump"]} */
function jump(change) {
    arrival = "jump";
    go(change);
}

/** @param {KeyboardEvent} event */
function press(event) {
    const { target, key } = event;
    if (target === searchBox && key === "Enter") focusWithin(part("view"));
    if (target instanceof Element && target.matches("select, input:not([type=checkbox])")) return;
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    const { state } = readState(report);
    const view = views[Number(key) - 1];
    const nextMetric = report.metrics[(report.metrics.indexOf(selectionOf(state).metric) + 1) % report.metrics.length];
    if (view) jump(view.id === state.view ? {} : { view: view.id, sort: "" });
    else if (key === "/") searchBox.select();
    else if (key === "m") go(nextMetric.name === state.metric ? {} : { metric: nextMetric.name, zoom: "" });
    else if (key === "i") jump({ view: "flame", inverted: state.inverted ? "" : "1", zoom: "" });
    else if (key === "Escape" && state.zoom) go({ zoom: "" });
    else return;
    event.preventDefault();
}

function switchTheme() {
    const root = document.documentElement;
    root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
    remember("theme", root.dataset.theme);
    update();
}

function followHistory() {
    arrival = "return";
    update();
}

if (recall("theme")) document.documentElement.dataset.theme = String(recall("theme"));
part("unfinished").remove();
renderHeader(report);
part("theme").addEventListener("click", switchTheme);
searchBox.addEventListener("input", () => go({ search: searchBox.value }, true));
addEventListener("keydown", press);
addEventListener("popstate", followHistory);
addEventListener("resize", update);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", update);
update();
