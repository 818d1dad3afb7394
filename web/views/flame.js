// The flame graph of the chosen metric: its colours, its search, and what it says about a box.

import { bottomUp, boxAt, pathOf, topDown } from "#model/boxes.js";
import { isNoise, marginOf } from "#model/comparison.js";
import { shortName } from "#model/names.js";
import { homeOf, kindOf, moduleOf, nameOf } from "#model/page.js";
import { intervalText } from "#model/standing.js";
import { weightThrough } from "#model/tally.js";
import {
    beforeAndAfter, figure, headline, markedChange, nothingRecorded, orderPicker, signOf,
} from "#views/weights.js";
import { h, legend, link, remark, segmented, show } from "#widgets/dom.js";
import { Flame } from "#widgets/flame.js";
import { amount, clipped, relativeChange, share } from "#widgets/format.js";
import { figures } from "#widgets/tooltip.js";

/** @import { Box, Layout } from "#model/boxes.js" */
/** @import { Page, View } from "#model/page.js" */
/** @import { Profile } from "#model/profile.js" */

const KIND_LEGEND = [
    ["own", "Own code"],
    ["library", "Libraries"],
    ["system", "System"],
    ["wait", "Waiting"],
];

const flame = new Flame();

/** @type {{ profile: Profile, inverted: string, order: string, layout: Layout } | null} */
let cached = null;

/** @type {(profile: Profile, sign: number) => import("#model/profile.js").Weights | null} */
function signedChanges({ value, before }, sign) {
    if (!before || !sign) return null;
    /** @param {"self" | "total"} part */
    const of = (part) => value[part].map((now, node) => sign * (now - before[part][node]));
    return { self: of("self"), total: of("total") };
}

/** @param {Page} page */
function layoutOf({ report, stacks, profile, state: { inverted, order } }) {
    if (cached?.profile !== profile || cached.inverted !== inverted || cached.order !== order) {
        const rank = signedChanges(profile, signOf(order));
        const layout = (inverted ? bottomUp : topDown)(stacks, profile.width, report.functions.length, rank);
        cached = { profile, inverted, order, layout };
    }
    return cached.layout;
}

/** @type {(profile: Profile) => boolean} */
const showsChange = (profile) => profile.width !== profile.value;

/** @type {(profile: Profile, layout: Layout, box: Box) => import("#model/comparison.js").Change} */
const changeOf = ({ value, before, noise }, layout, box) => ({
    delta: layout.total(box, value) - (before ? layout.total(box, before) : 0),
    margin: noise ? marginOf(noise, (weights) => layout.total(box, weights)) : 0,
});

/**
 * Tells neighbours of one colour apart, the same way in every report.
 * @param {string} name
 */
export function shade(name) {
    let hash = 0;
    for (let i = 0; i < Math.min(name.length, 64); i++) hash = (hash * 31 + name.charCodeAt(i)) % 65521;
    return 0.76 + 0.08 * (hash % 4);
}

/**
 * @param {Page} page
 * @param {Layout} layout
 * @param {Box} box
 * @param {Uint8Array | null} matches by function
 */
function paint({ report, profile }, layout, box, matches) {
    if (matches?.[box.fn]) return { colour: "match", strength: 1 };
    if (!showsChange(profile)) return { colour: kindOf(report, box.fn), strength: shade(nameOf(report, box.fn)) };
    const found = changeOf(profile, layout, box);
    const ratio = found.delta / box.width;
    if (Math.abs(ratio) < 0.01 || isNoise(found)) return { colour: "same", strength: 1 };
    return { colour: ratio > 0 ? "more" : "less", strength: 0.25 + 0.75 * Math.sqrt(Math.abs(ratio)) };
}

/** @type {(profile: Profile, layout: Layout, box: Box) => Parameters<typeof figures>[0]} */
function figuresOf(profile, layout, box) {
    const { unit } = profile.metric;
    const [total, self] = [layout.total(box, profile.value), layout.self(box, profile.value)];
    if (profile.before) {
        const before = layout.total(box, profile.before);
        const found = changeOf(profile, layout, box);
        const note = isNoise(found) ? "within noise" : relativeChange(before, total);
        return [
            { label: "Before", value: amount(before, unit) },
            { label: "After", value: amount(total, unit) },
            { label: "Change", value: markedChange(found, unit), note },
        ];
    }
    const rows = [{ label: "Total", value: figure(profile, total), note: share(total, profile.whole) }];
    const variance = profile.variance && layout.total(box, profile.variance);
    if (variance)
        rows.push({ label: "95% interval", value: intervalText({ value: total, variance }, profile.metric), note: "" });
    if (self !== null) rows.push({ label: "Self", value: figure(profile, self), note: share(self, profile.whole) });
    return rows;
}

/** @type {(profile: Profile, layout: Layout, box: Box) => string[]} */
function labelFigures(profile, layout, box) {
    const { value, before, metric: { unit } } = profile;
    if (!showsChange(profile)) return [figure(profile, box.width)];
    const change = markedChange(changeOf(profile, layout, box), unit);
    if (!before) return [change];
    return [`${beforeAndAfter(layout.total(box, before), layout.total(box, value), unit)} (${change})`, change];
}

/** @type {(page: Page, layout: Layout, box: Box) => Node[]} */
function describe({ report, profile }, layout, box) {
    const places = new Set([homeOf(report, box.fn), moduleOf(report, box.fn)].filter(Boolean));
    return [
        h("b", { class: "code" }, clipped(nameOf(report, box.fn), 600)),
        h("p", { class: "muted" }, [...places].join(" · ")),
        figures(figuresOf(profile, layout, box)),
        h("small", {}, "Click to zoom. Shift-click for callers and callees."),
    ];
}

/** @type {(page: Page, matches: Uint8Array) => HTMLElement} */
function matchedShare({ stacks, profile }, matches) {
    const value = weightThrough(stacks, profile.value, matches);
    const text = profile.before
        ? `Matched ${beforeAndAfter(weightThrough(stacks, profile.before, matches), value, profile.metric.unit)}`
        : `Matched ${share(value, profile.whole)} (${figure(profile, value)})`;
    return h("span", { id: "matched", class: "chip matched", role: "status" }, text);
}

/** @type {(page: Page, zoom: Box, matches: Uint8Array | null) => HTMLElement} */
function tools(page, zoom, matches) {
    const directions = [["", "Top down"], ["1", "Bottom up"]];
    return h(
        "div",
        { class: "tools" },
        matches && matchedShare(page, matches),
        zoom.parent && link("Reset zoom", () => page.go({ zoom: "" })),
        orderPicker(page),
        segmented("Direction", directions, page.state.inverted, (inverted) => page.go({ inverted, zoom: "" })),
    );
}

/** @param {Page} page */
function colourKey({ report, profile }) {
    const changes = [["more", "More"], ["less", "Less"], ["same", "The same, or within noise"]];
    if (profile.before) return legend([...changes, ["", "Width is the larger of the two"]]);
    if (showsChange(profile)) return legend([["more", "Grew"], ["less", "Shrank"]]);
    const kinds = new Set(report.functions.map((_, fn) => kindOf(report, fn)));
    return legend(KIND_LEGEND.filter(([kind]) => kinds.has(kind)));
}

/** @type {View} */
export const flameView = {
    id: "flame",
    title: "Flame graph",
    controls: ["metric", "process", "thread", "label", "own", "frames", "search"],
    isAvailable: () => true,
    render(page, element) {
        const { report, profile, search, go } = page;
        if (!profile.width.total[0])
            return show(element, h("div", { class: "bar" }, headline(page)), nothingRecorded(page));
        const layout = layoutOf(page);
        const path = page.state.zoom.split(".").filter(Boolean).map(Number);
        const zoom = boxAt(layout, path);
        const isShort = zoom.depth < path.length && "The frame zoomed to has no cost here, so this is its caller.";
        const matches = search && Uint8Array.from(report.functions, ([name], fn) => Number(fn && search.test(name)));
        const bar = h("div", { class: "bar" }, headline(page), colourKey(page), tools(page, zoom, matches));
        show(element, bar, remark(isShort), flame.element);
        flame.show({
            layout,
            zoom,
            label: (box) => shortName(report, box.fn),
            figures: (box) => labelFigures(profile, layout, box),
            paint: (box) => paint(page, layout, box, matches),
            isFaded: (box) => matches?.[box.fn] === 0,
            describe: (box) => describe(page, layout, box),
            onZoom: (box) => go({ zoom: pathOf(box).join(".") }),
            onOpen: (box) => page.jump({ view: "functions", by: "function", selected: String(box.fn || "") }),
        });
    },
};
