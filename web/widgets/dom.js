// Building elements. Strings only ever become text nodes, so no name from the profiled program is read as markup.

import { noteScrolling, recall, remember, restoreScrolling } from "#widgets/place.js";

/** @typedef {Node | string | null | undefined | false | 0} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => void)>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes a function under "onNAME" listens to that event
 * @param {(Child | Child[])[]} children
 */
function fill(element, attributes, children) {
    for (const [name, value] of Object.entries(attributes)) {
        if (typeof value === "function") element.addEventListener(name.slice(2), value);
        else if (value !== null && value !== undefined && value !== false) element.setAttribute(name, String(value));
    }
    for (const child of children.flat()) if (child) element.append(child);
    return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function h(tag, attributes = {}, ...children) {
    return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function svg(tag, attributes = {}, ...children) {
    return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const FOCUSABLE = "button:not([hidden]), input, select, summary, [tabindex]";

/**
 * Replaces an element's children, and keeps the reader's place among them. The focus goes to the control with the same
 * `data-key`, or else to the one that now stands where it stood.
 * @param {Element} element
 * @param {...(Child | Child[])} children
 */
export function show(element, ...children) {
    const focused = element.contains(document.activeElement) && document.activeElement;
    const index = focused ? [...element.querySelectorAll(FOCUSABLE)].indexOf(focused) : -1;
    noteScrolling(element);
    element.replaceChildren();
    fill(element, {}, children);
    restoreScrolling(element);
    if (!focused || focused === element) return;
    const key = focused.getAttribute("data-key");
    const controls = [...element.querySelectorAll(FOCUSABLE)];
    const same = key && controls.find((control) => control.getAttribute("data-key") === key);
    const successor = same || controls[index] || controls.at(-1) || element.closest("[tabindex]");
    if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

/** @param {HTMLElement} element whose main control gets the focus */
export function focusWithin(element) {
    const control = element.querySelector("[tabindex='0'], summary");
    (control instanceof HTMLElement ? control : element).focus({ preventScroll: true });
}

/**
 * Builds a part that opens on a click, and stays open when it is built again.
 * @param {string} key
 * @param {string} style
 * @param {(Child | Child[])[]} summary
 * @param {() => Child[]} content is called only once the part is open
 */
export function disclosure(key, style, summary, content) {
    const list = h("ol", {}, recall(key) ? content() : []);
    // The event "toggle" comes late, and a redraw could come first.
    const onclick = (/** @type {MouseEvent} */ event) => {
        if (event.target instanceof Element && event.target.closest("button")) return;
        remember(key, !element.open);
        if (!list.hasChildNodes()) fill(list, {}, content());
    };
    /** @type {HTMLDetailsElement} */
    const element = h("details", { class: style, open: Boolean(recall(key)) });
    return fill(element, {}, [h("summary", { "data-key": key, onclick }, ...summary), list]);
}

/** @type {(text: string, onclick: () => void, key?: string) => HTMLElement} */
export const link = (text, onclick, key = text) => h("button", { class: "link", "data-key": key, onclick }, text);

/** @type {(text: Child) => Child} */
export const remark = (text) => text && h("p", { class: "remark" }, text);

/** @param {string} id of an element of page.html */
export function part(id) {
    return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @type {(colour: string) => HTMLElement} */
export const swatch = (colour) => h("i", { class: "swatch", style: `background:var(--${colour})` });

/** @type {(entries: string[][]) => HTMLElement} each a colour and its meaning */
export const legend = (entries) =>
    h("div", { class: "legend" }, entries.map(([colour, text]) => h("span", {}, colour && swatch(colour), text)));

/** @type {(title: string, detail?: string) => HTMLElement} */
export const empty = (title, detail) => h("div", { class: "empty" }, h("b", {}, title), detail && h("p", {}, detail));

/**
 * Builds a row of buttons, of which one is pressed.
 * @param {string} label
 * @param {string[][]} choices each a value and its text
 * @param {string} current
 * @param {(value: string) => void} choose
 */
export function segmented(label, choices, current, choose) {
    const buttons = choices.map(([value, text]) => {
        const onclick = () => value !== current && choose(value);
        return h("button", { "aria-pressed": String(value === current), "data-key": label + value, onclick }, text);
    });
    return h("div", { class: "segmented", role: "group", "aria-label": label }, buttons);
}
