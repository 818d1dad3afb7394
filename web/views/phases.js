// Phases and traced calls: each phase per iteration, the functions called in it, and its repetitions.

import { isSelected, nameOf, timesOf } from "#model/page.js";
import { momentState } from "#model/state.js";
import { searchNote } from "#views/searching.js";
import { functionLabel } from "#views/weights.js";
import { h, show } from "#widgets/dom.js";
import { amount, counted, moment, share } from "#widgets/format.js";
import { table } from "#widgets/table.js";

/** @import { Page, View } from "#model/page.js" */
/** @import { Unit } from "#model/report.js" */
/** @import { Column } from "#widgets/table.js" */

/** @typedef {number | null} Known */

/**
 * @typedef {Record<"calls" | "allocs" | "self" | "total" | "median" | "p99" | "max", Known> &
 *     { fn: number, caveat?: string }} Call
 */

/**
 * @typedef {Record<"repetitions" | "failed" | "functionCount", number> &
 *     Record<"iterations" | "elapsed" | "calls" | "allocs" | "spread", Known> &
 *     { name: string | null, functions: Call[] }} Phase
 */

/**
 * @typedef {Record<"number" | "iterations" | "started" | "elapsed", Known> &
 *     { name: string, thread: number, verdict: string, failure: string | null }} Repetition
 */

/**
 * @typedef {Record<"fn" | "thread" | "start" | "end" | "duration", number> &
 *     { part?: { state: string, time: number, fn?: number } }} SlowCall `part` is where most of its samples were
 */

/**
 * @typedef {{ estimated: boolean, phases: Phase[], slowest: SlowCall[], repetitionCount: number,
 *     repetitions: Repetition[], slowestIsFull: boolean }} Calls
 */

/** @type {Record<string, string>} */
const BADGES = { PASS: "good", FAIL: "bad", OPEN: "note" };

/** @type {(phase: Phase) => string} */
const titleOf = ({ name }) => name ?? "[outside phases]";

/** @type {(phase: Phase, value: Known) => Known} */
const perIteration = ({ iterations }, value) => (iterations && value !== null ? value / iterations : null);

/**
 * Gives a column of numbers, or none if no row knows its value.
 * @template R
 * @param {R[]} rows
 * @param {[string, Unit, (row: R) => Known]} about its title, unit and value
 * @returns {Column<R>[]}
 */
function numbers(rows, [title, unit, valueOf]) {
    if (rows.every((row) => valueOf(row) === null)) return [];
    /** @type {(row: R) => string} */
    const cell = (row) => (valueOf(row) === null ? "" : amount(Number(valueOf(row)), unit));
    return [{ id: title, title, style: "number", order: (row) => valueOf(row) ?? -1, cell }];
}

/** @type {(page: Page, calls: Calls, current: Phase) => HTMLElement} */
function phaseTable({ state, go }, { phases, estimated }, current) {
    const allocations = estimated ? "Allocations (estimated)" : "Allocations";
    /** @type {[string, Unit, (phase: Phase) => Known][]} */
    const figures = [
        ["Repetitions", "count", (phase) => phase.repetitions || null],
        ["Failed, left out", "count", (phase) => phase.failed || null],
        ["Iterations", "count", (phase) => phase.iterations],
        ["Elapsed", "ns", (phase) => phase.elapsed],
        ["Time / iteration", "ns", (phase) => perIteration(phase, phase.elapsed)],
        ["Spread, %", "count", (phase) => phase.spread],
        ["All calls", "count", (phase) => phase.calls || null],
        ["Calls / iteration", "count", (phase) => perIteration(phase, phase.calls)],
        [`${allocations} / iteration`, "count", (phase) => perIteration(phase, phase.allocs)],
    ];
    /** @type {Column<Phase>} */
    const name = { id: "phase", title: "Phase", style: "wide", order: (row) => -phases.indexOf(row), cell: titleOf };
    return table({
        id: "phases",
        rows: phases,
        columns: [...figures.flatMap((about) => numbers(phases, about)), name],
        sort: state.sort,
        defaultSort: "phase",
        onSort: (sort) => go({ sort }),
        onPick: (phase) => go({ phase: String(phases.indexOf(phase)) }),
        isPicked: (phase) => phase === current,
    });
}

/** @type {(page: Page, phase: Phase) => HTMLElement} */
function callTable(page, phase) {
    const { report, search, state, go } = page;
    const rows = phase.functions.filter(({ fn }) => search?.test(nameOf(report, fn)) ?? true);
    /** @type {[string, Unit, (call: Call) => Known][]} */
    const figures = [
        ["Calls", "count", (call) => call.calls],
        ["Per iteration", "count", (call) => perIteration(phase, call.calls)],
        ["Allocations", "count", (call) => call.allocs],
        ["Self", "ns", (call) => call.self],
        ["Total", "ns", (call) => call.total],
        ["Median", "ns", (call) => call.median],
        ["p99", "ns", (call) => call.p99],
        ["Longest", "ns", (call) => call.max],
    ];
    /** @type {(call: Call) => (HTMLElement | null)[]} */
    const cell = ({ fn, caveat }) => [functionLabel(page, fn), caveat ? h("small", {}, ` (${caveat})`) : null];
    /** @type {Column<Call>} */
    const name = { id: "name", title: "Function", style: "wide", order: ({ fn }) => nameOf(report, fn), cell };
    const columns = [...figures.flatMap((about) => numbers(rows, about)), name];
    const onSort = (/** @type {string} */ sort) => go({ sort });
    const list = table({ id: "calls", rows, columns, sort: state.sort, defaultSort: "Self", onSort });
    return h("div", {}, searchNote(page, rows.length, phase.functions.length, "function"), rows.length && list);
}

/** @type {(page: Page, rows: SlowCall[]) => HTMLElement} */
function slowestTable(page, rows) {
    const { report, state, go } = page;
    /** @type {(row: SlowCall) => string} */
    const thread = (row) => `${report.threads?.[row.thread]?.name ?? ""} (${report.threads?.[row.thread]?.tid ?? "?"})`;
    /** @type {(row: SlowCall) => string} */
    const mostly = ({ part, duration }) =>
        part ? `${share(part.time, duration)} ${part.state}${part.fn ? ` in ${nameOf(report, part.fn)}` : ""}` : "";
    /** @type {(row: SlowCall) => string} */
    const name = ({ fn }) => nameOf(report, fn);
    return table({
        id: "slowest",
        rows,
        columns: [
            ...numbers(rows, ["Took", "ns", (row) => row.duration]),
            { id: "at", title: "At", order: (row) => -row.start, cell: (row) => `${(row.start / 1e9).toFixed(6)} s` },
            { id: "thread", title: "Thread", order: thread, cell: thread },
            { id: "callee", title: "Function", style: "place", order: name, cell: name },
            { id: "mostly", title: "Mostly", style: "wide", order: mostly, cell: mostly },
        ],
        sort: state.sort,
        defaultSort: "Took",
        onSort: (sort) => go({ sort }),
        onPick: (row) => page.jump({ ...momentState(row.start, row.end, row.thread), search: "" }),
    });
}

/** @type {(page: Page, rows: Repetition[]) => HTMLElement} */
function repetitionTable({ state, go }, rows) {
    /** @type {(row: Repetition) => (HTMLElement | string | null)[]} */
    const verdict = (row) => [h("span", { class: `badge ${BADGES[row.verdict]}` }, row.verdict), " ", row.failure];
    /** @type {Column<Repetition>[]} */
    const columns = [
        { id: "start", title: "Began", order: (row) => -(row.started ?? 0), cell: (row) => moment(row.started ?? 0) },
        ...numbers(rows, ["Repetition", "count", (row) => row.number]),
        ...numbers(rows, ["Its iterations", "count", (row) => row.iterations]),
        ...numbers(rows, ["Its time", "ns", (row) => row.elapsed]),
        { id: "verdict", title: "Verdict", style: "wide", order: (row) => row.verdict, cell: verdict },
    ];
    return table({ id: "runs", rows, columns, sort: state.sort, defaultSort: "start", onSort: (sort) => go({ sort }) });
}

/** @type {(page: Page, calls: Calls, phase: Phase) => Repetition[]} those that the reader's choice touches */
function repetitionsOf(page, { repetitions }, phase) {
    const [since, until] = timesOf(page);
    return repetitions.filter(({ name, thread, started, elapsed }) => {
        const overlaps = (started ?? 0) <= until && (started ?? 0) + (elapsed ?? Infinity) >= since;
        return name === phase.name && isSelected(page, thread) && (overlaps || !page.selection.range);
    });
}

/** @type {(title: string, body: HTMLElement, rest: number) => HTMLElement} */
function section(title, body, rest) {
    const omitted = rest > 0 && h("small", {}, `\`sonde calls\` lists ${counted(rest, "more row")}.`);
    return h("section", { class: "calls" }, h("h3", {}, title), body, omitted);
}

/** @type {View} */
export const phasesView = {
    id: "phases",
    title: "Calls and phases",
    controls: ["search"],
    isAvailable: (report) => report.calls?.phases.length,
    render(page, element) {
        const calls = /** @type {Calls} */ (page.report.calls);
        const { range, process, thread } = page.selection;
        const phase = calls.phases[Number(page.state.phase)] ?? calls.phases[0];
        const repetitions = repetitionsOf(page, calls, phase);
        const slowest = calls.slowest.filter(({ fn }) => page.search?.test(nameOf(page.report, fn)) ?? true);
        const unlisted = calls.repetitionCount - calls.repetitions.length;
        const narrowed = "The chosen range and threads narrow the repetitions. Phases and calls are counted whole.";
        show(
            element,
            Boolean(range || process || thread) && h("p", { class: "remark" }, narrowed),
            phaseTable(page, calls, phase),
            phase.functions.length &&
                section("Traced calls", callTable(page, phase), phase.functionCount - phase.functions.length),
            repetitions.length && section("Repetitions", repetitionTable(page, repetitions), unlisted),
            calls.slowest.length &&
                h(
                    "section",
                    { class: "slowest" },
                    h("h3", {}, "Slowest calls: pick one to see its moment"),
                    searchNote(page, slowest.length, calls.slowest.length, "call"),
                    slowest.length && slowestTable(page, slowest),
                    calls.slowestIsFull && h("small", {}, `This page has only the ${calls.slowest.length} slowest.`),
                ),
        );
    },
};
