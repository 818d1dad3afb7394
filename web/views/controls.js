// The tabs, and the controls that choose what a view shows.

import { choiceWith, keysOf, NO_LABEL, valuesOf } from "#model/labels.js";
import { hiddenPatterns, hiding } from "#model/shape.js";
import { INLINED, START_UP } from "#model/stacks.js";
import { h, part, remark, show } from "#widgets/dom.js";
import { clipped } from "#widgets/format.js";

/** @import { Page, View } from "#model/page.js" */

/**
 * @param {string} label
 * @param {string[][]} choices each a value and its text
 * @param {string | number} current
 * @param {(value: string) => void} choose
 * @param {number} longest of the texts
 */
export function picker(label, choices, current, choose, longest = 60) {
    const options = choices.map(([value, text]) =>
        h("option", { value, selected: value === String(current) }, clipped(text, longest)),
    );
    const onchange = (/** @type {{ target: HTMLSelectElement }} */ event) => choose(event.target.value);
    return h("select", { "aria-label": label, "data-key": label, onchange }, options);
}

/** @type {(page: Page, key: "own" | "physical" | "fold" | "startup", text: string, title: string) => HTMLElement} */
function checkbox({ state, go }, key, text, title) {
    const onchange = () => go({ [key]: state[key] ? "" : "1", zoom: "" });
    const box = h("input", { type: "checkbox", checked: Boolean(state[key]), "data-key": key, onchange });
    return h("label", { class: "check", title }, box, text);
}

/** This outlasts a redraw, so that half a name is not lost to one. */
const hideBox = h("input", {
    id: "hide",
    placeholder: "Hide frames…",
    title: "A name or a regular expression, then Enter. The cost of hidden frames goes to their callers.",
    "aria-label": "Hide frames",
    "data-key": "hide",
    spellcheck: "false",
    autocomplete: "off",
    enterkeyhint: "done",
});

/** @param {Page} page */
function hideControls({ state, go }) {
    hideBox.onkeydown = ({ key }) => {
        if (key !== "Enter" || !hideBox.value.trim()) return;
        go(hiding(state, hideBox.value.trim()));
        hideBox.value = "";
    };
    const patterns = hiddenPatterns(state);
    const chips = patterns.map((pattern) => {
        const onclick = () => go({ hide: patterns.filter((other) => other !== pattern).join("\n"), zoom: "" });
        const title = `Show ${clipped(pattern, 300)} again`;
        return h("button", { class: "chip hidden", title, "aria-label": title, onclick }, clipped(pattern, 40));
    });
    return [hideBox, ...chips];
}

/** @type {Record<string, (page: Page) => HTMLElement | (HTMLElement | false)[] | false>} */
const CONTROLS = {
    metric({ report, selection, go }) {
        const choices = report.metrics.map(({ name, title }) => [name, title]);
        const choose = (/** @type {string} */ metric) => go({ metric, zoom: "" });
        return choices.length > 1 && picker("Metric", choices, selection.metric.name, choose);
    },
    process({ report, selection, go }) {
        const choices = Object.entries(report.processes ?? {}).map(([id, { name, pid }]) => [id, `${name} (${pid})`]);
        const choose = (/** @type {string} */ process) => go({ process, thread: "" });
        return choices.length > 1 && picker("Process", [["", "All processes"], ...choices], selection.process, choose);
    },
    thread({ report, selection, go }) {
        const choices = Object.entries(report.threads ?? {})
            .filter(([, { process }]) => [0, process].includes(selection.process))
            .map(([id, { name, tid }]) => [id, `${name} (${tid})`]);
        if (choices.length < 2 && !selection.thread) return false;
        return picker("Thread", [["", "All threads"], ...choices], selection.thread, (thread) => go({ thread }));
    },
    label({ report, selection: { labels }, go }) {
        return keysOf(report).map((key) => {
            const values = [null, ...valuesOf(report, key)];
            const text = (/** @type {string | null} */ value) => (value === null ? "all" : value || NO_LABEL);
            const choices = values.map((value, index) => [String(index), `${key}: ${text(value)}`]);
            const current = values.indexOf(labels.find((label) => label[0] === key)?.[1] ?? null);
            return picker(`Label ${key}`, choices, current, (index) => {
                go({ label: choiceWith(labels, key, values[Number(index)]) });
            });
        });
    },
    own(page) {
        const title = "Charge each stack to its innermost frame in your own source";
        return page.report.foreignStack > 0 && checkbox(page, "own", "Own code", title);
    },
    frames(page) {
        const has = (/** @type {number} */ flag) => page.whole.siteFlags.some((flags) => flags & flag);
        return [
            has(START_UP) && checkbox(page, "startup", "Start-up", "Show the frames that only start a thread"),
            has(INLINED) && checkbox(page, "physical", "No inlined", "Charge inlined functions to their callers"),
            checkbox(page, "fold", "Fold recursion", "Show a function once in a stack: a b a b c becomes a b c"),
            ...hideControls(page),
        ];
    },
};

/**
 * @param {Page} page
 * @param {View[]} views
 * @param {View} current
 * @param {string[]} remarks on choices that could not be followed
 */
export function renderControls(page, views, current, remarks) {
    const tabs = views.map(({ id, title }) => {
        const onclick = () => id !== current.id && page.go({ view: id, sort: "" });
        return h("button", { "aria-current": id === current.id && "page", "data-key": id, onclick }, title);
    });
    show(part("tabs"), tabs);
    show(part("controls"), current.controls.flatMap((name) => CONTROLS[name]?.(page)));
    const search = /** @type {HTMLInputElement} */ (part("search"));
    search.hidden = !current.controls.includes("search");
    if (search.value !== page.state.search) search.value = page.state.search;
    part("toolbar").hidden = search.hidden && !part("controls").hasChildNodes();
    const isTooSlow = page.search?.isTooSlow && !search.hidden;
    const slow = isTooSlow && "The search was stopped, because that regular expression takes too long.";
    show(part("remarks"), [...remarks, slow].map(remark));
}
