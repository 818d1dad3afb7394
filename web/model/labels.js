// The labels that the program gave to its work, and the reader's choice among them.

/** @import { Report } from "#model/report.js" */

/** @typedef {[key: string, value: string]} Label in a choice, an empty value means the work without that key */

export const NO_LABEL = "[no label]";
const MERGED = "[other]";

/** @type {(set: Label[], key: string) => string} */
export const valueIn = (set, key) => set.find((label) => label[0] === key)?.[1] ?? "";

/** @type {(report: Report) => string[]} */
export const keysOf = (report) => [...new Set(report.labelSets?.flat().map(([key]) => key))].sort();

/** @type {(report: Report, key: string) => string[]} the empty value comes first */
export const valuesOf = (report, key) => [...new Set(report.labelSets?.map((set) => valueIn(set, key)))].sort();

/** @type {(report: Report, text: string) => Label[]} a choice is written like the query of a URL */
export const parseChoice = (report, text) =>
    [...new URLSearchParams(text)].filter(([key]) => keysOf(report).includes(key));

/** @type {(choice: Label[], key: string, value: string | null) => string} null takes all values of the key */
export function choiceWith(choice, key, value) {
    const others = choice.filter((label) => label[0] !== key);
    return String(new URLSearchParams(value === null ? others : [...others, [key, value]]));
}

/** @type {(report: Report, choice: Label[]) => boolean[]} by set */
export const chosenSets = (report, choice) =>
    (report.labelSets ?? [[]]).map((set) => choice.every(([key, value]) => valueIn(set, key) === value));

/** @type {(report: Report, choice: Label[]) => string} why some of the chosen work may be missing, or nothing */
export function doubtAbout(report, choice) {
    const merged = choice.find(([key, value]) => value && value !== MERGED && valuesOf(report, key).includes(MERGED));
    if (merged) return `the label ${merged[0]} had too many values, and the later ones count as ${MERGED}`;
    return choice.length && report.labelsRefused ? "some labels were refused, and their work lacks them" : "";
}
