// The tabs, and the controls that choose what a view shows.

import { choiceWith, keysOf, NO_LABEL, valuesOf } from "#model/labels.js";
import { h, part, show } from "#widgets/dom.js";
import { clipped } from "#widgets/format.js";

/** @import { Page, View } from "#model/page.js" */

/**
 * @param {string} label
 * @param {string[][]} choices each a value and its text
 * @param {string | number} current
 * @param {(value: string) => void} choose
 */
function picker(label, choices, current, choose) {
    const options = choices.map(([value, text]) =>
        h("option", { value, selected: value === String(current) }, clipped(text, 60)),
    );
    const onchange = (/** @type {{ target: HTMLSelectElement }} */ event) => choose(event.target.value);
    return h("select", { "aria-label": label, "data-key": label, onchange }, options);
}

/** @type {Record<string, (page: Page) => HTMLElement | HTMLElement[] | false>} */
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
    own({ report, selection: { own }, go }) {
        const onchange = () => go({ own: own ? "" : "1", zoom: "" });
        const title = "Charge each stack to its innermost frame in your own source";
        const box = h("input", { type: "checkbox", checked: own, "data-key": "own", onchange });
        return report.foreignStack > 0 && h("label", { class: "check", title }, box, "Own code");
    },
};

/**
 * @param {Page} page
 * @param {View[]} views
 * @param {View} current
 */
export function renderControls(page, views, current) {
    const tabs = views.map(({ id, title }) => {
        const onclick = () => page.go({ view: id, sort: "" });
        return h("button", { "aria-current": id === current.id && "page", "data-key": id, onclick }, title);
    });
    show(part("tabs"), tabs);
    show(part("controls"), current.controls.flatMap((name) => CONTROLS[name]?.(page)));
    const search = /** @type {HTMLInputElement} */ (part("search"));
    search.hidden = !current.controls.includes("search");
    if (search.value !== page.state.search) search.value = page.state.search;
    part("toolbar").hidden = search.hidden && !part("controls").hasChildNodes();
}
