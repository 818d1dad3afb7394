// Deadlocks, and each contended lock with the stacks that held it and those that waited for it.

import { explanation } from "#model/standing.js";
import { frame, stackDetails } from "#views/stack.js";
import { h, show } from "#widgets/dom.js";
import { amount, counted } from "#widgets/format.js";

/** @import { Page, View } from "#model/page.js" */

/** @typedef {{ time: number, threads: string, stack: number, site: number }} Party */

/**
 * @typedef {Record<"process" | "waited" | "threads", number> &
 *     { name: string, kind: string, holders: Party[], waiters: Party[] }} Lock
 */

/**
 * @typedef {object} Locks
 * @property {import("#model/standing.js").Standing} standing
 * @property {number} count
 * @property {{ text: string, stack: number }[][]} deadlocks
 * @property {Lock[]} longest those that were waited for longest
 */

/** @type {(page: Page, party: Party, role: string, metric: string) => HTMLElement} */
function partyRow(page, { time, threads, stack, site }, role, metric) {
    const place = frame(page, page.stacks.site[page.stacks.nodeOf[site]], metric);
    const summary = [h("b", {}, amount(time, "ns")), h("small", {}, role), place, h("small", {}, threads)];
    return stackDetails(page, stack, metric, summary);
}

/** @type {(page: Page, lock: Lock) => HTMLElement} */
function lockSection(page, { name, kind, process, waited, threads, holders, waiters }) {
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
        holders.map((party) => partyRow(page, party, "held in", "blocking")),
        waiters.map((party) => partyRow(page, party, "waited in", "wait")),
    );
}

/** @type {(page: Page, cycle: Locks["deadlocks"][number]) => HTMLElement} */
function deadlockSection(page, cycle) {
    const title = [h("span", { class: "badge bad" }, "Deadlock"), h("b", {}, counted(cycle.length, "thread"))];
    const rows = cycle.map(({ text, stack }) => stackDetails(page, stack, "wait", [h("p", {}, text)]));
    return h("section", { class: "leaks deadlock" }, h("p", { class: "tools" }, title), rows);
}

/** @type {View} */
export const locksView = {
    id: "locks",
    title: "Locks",
    controls: ["search"],
    isAvailable: (report) => report.locks,
    render(page, element) {
        const { standing, count, deadlocks, longest } = /** @type {Locks} */ (page.report.locks);
        const { range, process, thread } = page.selection;
        const matching = longest.filter(({ name }) => page.search?.test(name) ?? true);
        const remarks = [
            explanation(standing, "What is known of holders"),
            Boolean(range || thread) && "The chosen range and thread narrow Blocking time, but not this list.",
            count > longest.length && `\`sonde locks\` lists ${counted(count - longest.length, "more lock")}.`,
        ];
        show(
            element,
            remarks.map((text) => text && h("p", { class: "remark" }, text)),
            deadlocks.map((cycle) => deadlockSection(page, cycle)),
            matching.filter((lock) => !process || lock.process === process).map((lock) => lockSection(page, lock)),
        );
    },
};
