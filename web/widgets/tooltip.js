// The page's one tooltip.

import { h, part, show, swatch } from "#widgets/dom.js";

const GAP = 14;

/**
 * @param {{ clientX: number, clientY: number }} at
 * @param {...(import("#widgets/dom.js").Child)} content
 */
export function showTooltip({ clientX, clientY }, ...content) {
    const tooltip = part("tooltip");
    show(tooltip, content);
    tooltip.hidden = false;
    const { offsetWidth, offsetHeight } = tooltip;
    const left = Math.min(clientX + GAP, document.documentElement.clientWidth - offsetWidth - GAP);
    const top = clientY + GAP + offsetHeight < innerHeight ? clientY + GAP : clientY - GAP - offsetHeight;
    tooltip.style.translate = `${Math.max(0, left)}px ${Math.max(0, top)}px`;
}

export function hideTooltip() {
    part("tooltip").hidden = true;
}

/** @param {{ label: string, value: string, note?: string, colour?: string }[]} rows */
export function figures(rows) {
    const cells = rows.flatMap(({ label, value, note, colour }) => [
        h("span", { class: "muted" }, colour && swatch(colour), label),
        h("b", {}, value),
        h("span", { class: "muted" }, note),
    ]);
    return h("div", { class: "figures" }, cells);
}
