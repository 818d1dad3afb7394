// The reader's place: what is open, how far things are scrolled, and the theme. It is kept with each step of the
// browser's history, so it outlasts a redraw, Back and a reload, but is no part of a link.

const PAUSE_MS = 150;

/** @type {Record<string, number | string | boolean>} */
const kept = { ...history.state?.kept };
let timer = 0;

/** @param {string} key */
export const recall = (key) => kept[key];

/** @type {(key: string, value: number | string | boolean) => void} */
export function remember(key, value) {
    if (value) kept[key] = value;
    else delete kept[key];
    saveSoon();
}

export function savePlace() {
    clearTimeout(timer);
    history.replaceState({ kept, top: scrollY }, "");
}

/** Browsers limit how often the history may change. A page that is being drawn is not yet where the reader was. */
export function saveSoon() {
    clearTimeout(timer);
    timer = setTimeout(() => (document.body.ariaBusy === "true" ? saveSoon() : savePlace()), PAUSE_MS);
}

/** @returns {number | undefined} how far the window was scrolled at this step of the history */
export const savedTop = () => history.state?.top;

/** @param {Element} container whose parts with a `data-scroll` key go back to where they were */
export function restoreScrolling(container) {
    for (const element of container.querySelectorAll("[data-scroll]")) {
        const offsets = recall(`scroll ${element.getAttribute("data-scroll")}`);
        if (offsets) [element.scrollLeft, element.scrollTop] = String(offsets).split(" ").map(Number);
    }
}

/** @param {Element} container whose parts with a `data-scroll` key are about to be replaced */
export function noteScrolling(container) {
    for (const element of container.querySelectorAll("[data-scroll]"))
        kept[`scroll ${element.getAttribute("data-scroll")}`] = `${element.scrollLeft} ${element.scrollTop}`;
}

/** @param {HTMLElement} view which is about to be redrawn, and must not become so short that the window scrolls */
export function holdHeight(view) {
    view.style.setProperty("--held", `${scrollY && innerHeight - view.getBoundingClientRect().top}px`);
}

/** @type {(view: HTMLElement, top: number) => void} */
export function returnTo(view, top) {
    scrollTo(0, top);
    holdHeight(view);
}

/** @type {(view: HTMLElement, takesFocus: boolean) => void} brings it into the window, with what it marks as wanted */
export function reveal(view, takesFocus) {
    const card = /** @type {HTMLElement} */ (view.parentElement);
    const { top } = card.getBoundingClientRect();
    if (top < 0 || top > innerHeight / 2) card.scrollIntoView();
    holdHeight(view);
    const wanted = view.querySelector(".wanted");
    const listing = wanted?.closest(".listing");
    if (listing && wanted instanceof HTMLElement) listing.scrollTop = wanted.offsetTop - listing.clientHeight / 3;
    const frame = wanted?.getBoundingClientRect();
    if (frame && (frame.top < 0 || frame.top > 0.6 * innerHeight)) scrollBy(0, frame.top - innerHeight / 3);
    const target = wanted?.closest("[tabindex], button") ?? view.querySelector("[tabindex='0'], summary") ?? view;
    if (takesFocus && target instanceof HTMLElement) target.focus({ preventScroll: true });
}

history.scrollRestoration = "manual";
addEventListener("scroll", () => (noteScrolling(document.body), saveSoon()), { capture: true, passive: true });
