// What the reader's search finds. A name that was copied from any view finds itself, even if it reads as a pattern.

import { shortName } from "#model/names.js";
import { compile, Matcher } from "#model/patterns.js";
import { baseName } from "#widgets/format.js";

/** @import { Report } from "#model/report.js" */

/**
 * @typedef {object} Search
 * @property {(text: string) => boolean} test takes the name of a function, a file, a module or a lock
 * @property {boolean} isTooSlow it was given up, and finds nothing
 */

/** @type {Matcher | null} */
let matcher = null;

/** @type {(report: Report) => string[]} */
const textsOf = ({ functions, files, modules, locks }) => [
    ...functions.map(([name]) => name),
    ...[...files, ...modules].map(baseName),
    ...(locks?.longest ?? []).map(({ name }) => name),
];

/** @type {(name: string, pieces: string[]) => boolean} whether the pieces occur in that order */
export function hasPieces(name, pieces) {
    let at = 0;
    return pieces.every((piece) => (at = name.indexOf(piece, at)) >= 0 && (at += piece.length) >= 0);
}

/** @type {(report: Report, text: string) => string[]} the names that the page shortens to just this text */
export const namesShownAs = (report, text) =>
    report.functions.filter((_, fn) => text.includes("…") && shortName(report, fn) === text).map(([name]) => name);

/**
 * The text is first taken as it stands, where "…" is the part that a view left out of a name. Only if that finds
 * nothing is it a regular expression. Letter case is ignored unless the text has a capital.
 * @type {(report: Report, typed: string) => Promise<Search | null>}
 */
export async function runSearch(report, typed) {
    matcher?.cancel();
    const text = typed.trim();
    if (!text) return null;
    const { texts } = (matcher ??= new Matcher(textsOf(report)));
    const ignoresCase = text === text.toLowerCase();
    const pieces = text.split("…");
    let found = namesShownAs(report, text);
    if (!found.length) found = texts.filter((name) => hasPieces(ignoresCase ? name.toLowerCase() : name, pieces));
    const pattern = !found.length && /[\\^$.*+?([{|]/.test(text) && compile(text, ignoresCase ? "i" : "");
    const indexes = pattern ? await matcher.match(pattern) : [];
    const names = new Set([...found, ...(indexes ?? []).map((index) => texts[index])]);
    return { test: (name) => names.has(name), isTooSlow: !indexes };
}
