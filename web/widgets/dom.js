// Building elements. Strings only ever become text nodes, so no name from the profiled program is read as markup.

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

/**
 * Replaces an element's children. A control with a `data-key` keeps the keyboard's focus when it is rebuilt.
 * @param {Element} element
 * @param {...(Child | Child[])} children
 */
export function show(element, ...children) {
    const key = element.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
    element.replaceChildren();
    fill(element, {}, children);
    const successor = key && element.querySelector(`[data-key="${CSS.escape(key)}"]`);
    if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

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
        const pressed = String(value === current);
        return h("button", { "aria-pressed": pressed, "data-key": label + value, onclick: () => choose(value) }, text);
    });
    return h("div", { class: "segmented", role: "group", "aria-label": label }, buttons);
}
