// Zoom and search for the SVG flame graph that src/export/svg.c draws. It is a plain script inside that file.

const CHARACTER_WIDTH = 6.7;
const LABEL_PADDING = 4;
const ROUNDING = 0.005;

const boxes = [...document.querySelectorAll("#frames > g")].map((group) => {
    const [title, rect, label] = group.children;
    const [x, y, width] = ["x", "y", "width"].map((key) => Number(rect.getAttribute(key)));
    const text = title.textContent ?? "";
    const name = text.slice(0, text.lastIndexOf(" ("));
    return { group, rect, label, name, x, y, width, colour: rect.getAttribute("class") ?? "" };
});
const root = boxes[0];
const searchButton = /** @type {Element} */ (document.querySelector("#search"));

/** @typedef {typeof root} Box */

/** @type {(inner: Box, outer: Box) => boolean} */
function liesWithin(inner, outer) {
    const fits = inner.x >= outer.x - ROUNDING && inner.x + inner.width <= outer.x + outer.width + ROUNDING;
    return fits && inner.y >= outer.y;
}

/** @type {(box: Box, x: number, width: number) => void} */
function place({ rect, label, name }, x, width) {
    const columns = Math.floor((width - 2 * LABEL_PADDING) / CHARACTER_WIDTH);
    rect.setAttribute("x", String(x));
    rect.setAttribute("width", String(width));
    label.setAttribute("x", String(x + LABEL_PADDING));
    if (columns < 3) label.textContent = "";
    else label.textContent = name.length > columns ? `${name.slice(0, columns - 1)}…` : name;
}

/** @param {Box} target */
function zoom(target) {
    const scale = root.width / target.width;
    for (const box of boxes) {
        const [isInside, isAbove] = [liesWithin(box, target), liesWithin(target, box)];
        box.group.setAttribute("display", isInside || isAbove ? "inline" : "none");
        if (isInside) place(box, root.x + (box.x - target.x) * scale, box.width * scale);
        else if (isAbove) place(box, root.x, root.width);
    }
}

/** @param {string} text a part of a name, where "…" stands for what was left out, or else a regular expression */
function matcher(text) {
    const isPart = (/** @type {string} */ name) => text.split("…").every((piece) => name.includes(piece));
    if (boxes.some(({ name }) => isPart(name))) return isPart;
    try {
        // A leading ".*" changes no answer, and each one multiplies the work by the length of the name.
        return RegExp.prototype.test.bind(new RegExp(text.replace(/^(\.\*(?![?*+{]))+/, "")));
    } catch {
        return isPart;
    }
}

/** @param {string} text */
function search(text) {
    const matches = matcher(text);
    let [covered, edge] = [0, 0];
    for (const box of boxes.slice(1).sort((a, b) => a.x - b.x)) {
        const isMatch = text !== "" && matches(box.name);
        box.rect.setAttribute("class", isMatch ? "match" : box.colour);
        if (!isMatch) continue;
        covered += Math.max(0, box.x + box.width - Math.max(edge, box.x));
        edge = Math.max(edge, box.x + box.width);
    }
    searchButton.textContent = text ? `Drawn matches: ${((100 * covered) / root.width).toFixed(1)}%` : "Search";
}

for (const box of boxes) box.group.addEventListener("click", () => zoom(box));
searchButton.addEventListener("click", () => search(prompt("Search for a name or a regular expression") ?? ""));
search("");
