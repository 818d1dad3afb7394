// What the leak scan found, by kind and stack. Where no scan ran, it shows what was live, and never says zero.

import { isNarrowed } from "#model/page.js";
import { explanation, isFlawed, margin } from "#model/standing.js";
import { searchNote } from "#views/searching.js";
import { chargedFrame, isFound, stackDetails } from "#views/stack.js";
import { h, show } from "#widgets/dom.js";
import { amount, counted } from "#widgets/format.js";
import { recall, remember } from "#widgets/place.js";

/** @import { Page, View } from "#model/page.js" */

/** @typedef {{ bytes: number, blocks: number }} Amount */
/** @typedef {{ stack: number, amount: Amount, holds: Amount, variance: number }} Leak */
/** @typedef {{ total: Amount, variance: number, stacks: number, largest: Leak[] }} Kind */

/**
 * @typedef {object} Leaks
 * @property {import("#model/standing.js").Standing} standing of the lost and the reachable totals
 * @property {boolean} hasLive whether some process was not scanned, and its live blocks are known
 * @property {Amount} suppressed
 * @property {number} gapCount
 * @property {{ process: number, scanned: boolean, reason: string }[]} gaps processes without a complete scan
 * @property {Record<string, Kind>} kinds
 */

const KINDS = [
    { id: "direct", title: "Directly lost", badge: "bad", meaning: "Nothing points to these blocks." },
    { id: "indirect", title: "Indirectly lost", badge: "warning", meaning: "Only lost blocks point to these." },
    { id: "reachable", title: "Still reachable", badge: "note", meaning: "Never freed, but still pointed to." },
    { id: "live", title: "Live at the end", badge: "note", meaning: "Whether these are lost is not known." },
];
const SHOWN_AT_FIRST = 10;

/** @type {(amount: Amount, variance: number) => string} */
const sizeOf = ({ bytes }, variance) =>
    variance > 0 ? `≈ ${amount(bytes, "bytes")} ${margin({ value: bytes, variance }, false)}` : amount(bytes, "bytes");

/** @type {(page: Page, kind: string, leak: Leak) => HTMLElement} */
function leakRow(page, kind, leak) {
    const isLost = ["direct", "indirect"].includes(kind) && page.report.metrics.some(({ name }) => name === "leaked");
    const metric = isLost ? "leaked" : "live";
    const holds = leak.holds.bytes && h("small", {}, `holds ${sizeOf(leak.holds, 0)} more`);
    const size = [h("b", {}, sizeOf(leak.amount, leak.variance)), h("small", {}, counted(leak.amount.blocks, "block"))];
    return stackDetails(page, kind, leak.stack, metric, [size, chargedFrame(page, leak.stack, metric), holds]);
}

/** @type {(page: Page, about: (typeof KINDS)[number], leaks: Leaks) => HTMLElement} */
function kindSection(page, { id, title, badge, meaning }, { kinds, standing }) {
    const { total, variance, stacks: stackCount, largest } = kinds[id];
    const [noneBadge, none] = isFlawed(standing) ? ["note", "None seen"] : ["good", "None"];
    const found = largest.filter(({ stack }) => isFound(page, stack));
    const key = `all ${id}`;
    const rows = found.slice(0, recall(key) ? undefined : SHOWN_AT_FIRST).map((leak) => leakRow(page, id, leak));
    const omitted = stackCount - largest.length;
    const onclick = () => {
        remember(key, true);
        page.go({});
    };
    const more = h("button", { class: "more", "data-key": key, onclick }, `Show ${found.length - rows.length} more`);
    return h(
        "section",
        { class: "leaks" },
        h(
            "p",
            { class: "tools" },
            h("span", { class: `badge ${total.blocks ? badge : noneBadge}` }, title),
            h("b", {}, total.blocks ? `${sizeOf(total, variance)} in ${counted(total.blocks, "block")}` : none),
            total.blocks && h("span", { class: "muted" }, meaning),
        ),
        searchNote(page, found.length, largest.length, "stack"),
        rows,
        rows.length < found.length && more,
        omitted && h("p", { class: "muted" }, `The total includes ${counted(omitted, "smaller stack")} not listed.`),
    );
}

/** @type {(page: Page, leaks: Leaks) => (string | false | 0)[]} */
function remarks({ report, selection }, { standing, hasLive, gaps, gapCount, suppressed }) {
    const scanned = standing.kind !== "unknown";
    const reasons = gaps.map(({ process, reason, scanned: partly }) => {
        const name = report.processes?.[process]?.name ?? "A process";
        return `${name} was ${partly ? "only partly" : "not"} scanned: ${reason}.`;
    });
    return [
        !scanned && hasLive && "No leak scan ran, so this is what was live.",
        explanation(standing, "What was lost"),
        ...(scanned ? reasons : []),
        scanned && gapCount > gaps.length && `${counted(gapCount, "process", "processes")} in all lack a whole scan.`,
        suppressed.blocks && `Suppressed: ${sizeOf(suppressed, 0)} in ${counted(suppressed.blocks, "block")}.`,
        isNarrowed({ selection }) &&
            "This list is of the end of every process: the chosen range, threads and labels do not narrow it.",
    ];
}

/** @type {View} */
export const leaksView = {
    id: "leaks",
    title: "Leaks",
    controls: ["frames", "search"],
    isAvailable: (report) => report.leaks,
    render(page, element) {
        const leaks = /** @type {Leaks} */ (page.report.leaks);
        const always = leaks.standing.kind !== "unknown" ? "direct" : leaks.hasLive && "live";
        const kinds = KINDS.filter(({ id }) => id === always || leaks.kinds[id].total.blocks);
        show(
            element,
            remarks(page, leaks).map((text) => text && h("p", { class: "remark" }, text)),
            kinds.map((about) => kindSection(page, about, leaks)),
        );
    },
};
