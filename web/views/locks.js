// Deadlocks, and each contended lock with the stacks that held it and those that waited for it.

import { explanation } from "#model/standing.js";
import { searchNote } from "#views/searching.js";
import { chargedFrame, isFound, stackDetails } from "#views/stack.js";
import { h, show } from "#widgets/dom.js";
import { amount, counted } from "#widgets/format.js";

/** @import { Page, View } from "#model/page.js" */

/** @typedef {{ time: number, threads: string, stack: number }} Party */

/**
 * @typedef {Record<"process" | "waited" | "threads" | "stackCount", number> &
 *     { name: string, kind: string, holders: Party[], waiters: Party[] }} Lock
 */

/**
 * @typedef {object} Locks
 * @property {import("#model/standing.js").Standing} standing
 * @property {number} count
 * @property {{ text: string, stack: number }[][]} deadlocks
 * @property {Lock[]} longest those that were waited for longest
 */

/** @type {(page: Page, lock: string, party: Party, role: string, metric: string) => HTMLElement} */
function partyRow(page, lock, { time, threads, stack }, role, metric) {
    const place = chargedFrame(page, stack, metric);
    const summary = [h("b", {}, amount(time, "ns")), h("small", {}, role), place, h("small", {}, threads)];
    return stackDetails(page, `${lock} ${role}`, stack, metric, summary);
}

/** @type {(page: Page, lock: Lock) => HTMLElement} */
function lockSection(page, { name, kind, process, waited, threads, holders, waiters, stackCount }) {
    const omitted = stackCount - holders.length - waiters.length;
    const processes = page.report.processes ?? {};
    const where = Object.keys(processes).length > 1 ? ` in ${processes[process].name} (${processes[process].pid})` : "";
    return h(
        "section",
        { class: "leaks" },
        h(
            "p",
            { class: "tools" },
            h("span", { class: "badge note" }, kind),
            h("b", {}, name),
            h("span", { class: "muted" }, `${counted(threads, "thread")}${where} waited ≈ ${amount(waited, "ns")}`),
        ),
        holders.map((party) => partyRow(page, name, party, "held in", "blocking")),
        waiters.map((party) => partyRow(page, name, party, "waited in", "wait")),
        omitted && h("p", { class: "muted" }, `\`sonde locks\` has ${counted(omitted, "more place")}.`),
    );
}

/** @type {(page: Page, cycle: Locks["deadlocks"][number]) => HTMLElement} */
function deadlockSection(page, cycle) {
    const title = [h("span", { class: "badge bad" }, "Deadlock"), h("b", {}, counted(cycle.length, "thread"))];
    const rows = cycle.map(({ text, stack }) => stackDetails(page, text, stack, "wait", [h("p", {}, text)]));
    return h("section", { class: "leaks deadlock" }, h("p", { class: "tools" }, title), rows);
}

/** @type {View} */
export const locksView = {
    id: "locks",
    title: "Locks",
    controls: ["process", "frames", "search"],
    isAvailable: (report) => report.locks,
    render(page, element) {
        const { standing, count, deadlocks, longest } = /** @type {Locks} */ (page.report.locks);
        const { range, process, thread } = page.selection;
        const chosen = longest.filter((lock) => !process || lock.process === process);
        const found = chosen.filter(({ name, holders, waiters }) =>
            (page.search?.test(name) ?? true) ||
            [...holders, ...waiters].some(({ stack }) => isFound(page, stack)),
        );
        const remarks = [
            !chosen.length && longest.length && "The chosen process waited for none of these locks.",
            explanation(standing, "What is known of holders"),
            Boolean(range || thread) && "The chosen range and thread narrow Blocking time, but not this list.",
            count > longest.length && `\`sonde locks\` lists ${counted(count - longest.length, "more lock")}.`,
        ];
        show(
            element,
            remarks.map((text) => text && h("p", { class: "remark" }, text)),
            deadlocks.map((cycle) => deadlockSection(page, cycle)),
            searchNote(page, found.length, chosen.length, "lock"),
            found.map((lock) => lockSection(page, lock)),
        );
    },
};
