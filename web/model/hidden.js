// Finds the functions that a pattern hides. The steps are those that src/analysis/names/pattern.h lists for --hide.

import { compile, Matcher } from "#model/patterns.js";
import { hasPieces, namesShownAs } from "#model/search.js";

/** @import { Report } from "#model/report.js" */

const SPECIAL = /[.[\]{}()*+?|^$\\…]/;
const FINAL_OPERATOR =
    /operator(?:[-+*/%^&|!=<>]=?|[~,]|<<=?|>>=?|&&|\|\||\+\+|--|->\*?|\(\)|<=>|(?: new| delete)?\[\])$/;
const NUMBERED_CLOSURE = /(?<=^|::)(?:\{lambda[^{}]*#\d+\}|\$_\d+|\{closure#\d+\})/g;

/** @type {(name: string) => string} the name that all lambdas or closures of one function share */
const sharedName = (name) =>
    name.replace(NUMBERED_CLOSURE, (closure) => (closure.startsWith("{closure") ? "{{closure}}" : "{lambda}"));

/** @type {(text: string) => boolean} whether it is an operator, a marker or a closure, and so no regular expression */
function hasFormOfName(text) {
    if (FINAL_OPERATOR.test(text)) return !/^\^|\\|\.\*|\|/.test(text.replace(FINAL_OPERATOR, ""));
    return /^\[[^\]^-]{4,}\]$/.test(text) || (/\{[A-Za-z]/.test(text) && !/[\\|]/.test(text));
}

/** @type {(name: string, text: string) => boolean} whether a name has the text, and not as part of a longer word */
function hasAsWords(name, text) {
    for (let at = name.indexOf(text); at >= 0; at = name.indexOf(text, at + 1)) {
        const [previous, next] = [name[at - 1] ?? "", name[at + text.length] ?? ""];
        const goesOn = FINAL_OPERATOR.test(text)
            ? next && FINAL_OPERATOR.test(text + next)
            : /\w\w/.test(text.at(-1) + next);
        if (!goesOn && !/\w\w/.test(previous + text[0])) return true;
    }
    return false;
}

/** @type {(name: string, text: string) => boolean} each "…" in the text stands for anything */
function fits(name, text) {
    const pieces = text.split("…");
    if (pieces.length === 1) return name === text;
    return name.startsWith(pieces[0]) && name.endsWith(pieces[pieces.length - 1]) && hasPieces(name, pieces);
}

/** @type {(report: Report, pattern: string) => Promise<number[] | null>} null if the pattern takes too long */
export async function functionsMatching(report, pattern) {
    const hasParameters = /(?<!operator\\?)\((?!anonymous)/.test(pattern);
    /** @type {(withParameters: boolean) => { fn: number, text: string }[]} */
    const spellings = (withParameters) =>
        report.functions.flatMap(([name, , , , , plain = name], fn) => {
            const texts = new Set(fn ? [plain, sharedName(plain), withParameters ? name : plain] : []);
            return [...texts].map((text) => ({ fn, text }));
        });
    /** @type {(withParameters: boolean, test: (text: string) => boolean) => number[]} */
    const passing = (withParameters, test) =>
        spellings(withParameters).flatMap(({ fn, text }) => (test(text) ? [fn] : []));
    if (!SPECIAL.test(pattern) && !FINAL_OPERATOR.test(pattern))
        return passing(false, (text) => text.includes(pattern));
    const shown = namesShownAs(report, pattern);
    const named = passing(true, (text) => (shown.length ? shown.includes(text) : fits(text, pattern)));
    if (named.length || pattern.includes("…")) return named;
    const worded = /[A-Za-z]/.test(pattern) ? passing(hasParameters, (text) => hasAsWords(text, pattern)) : [];
    const expression = !worded.length && !hasFormOfName(pattern) && compile(pattern, "");
    if (!expression) return worded;
    const tried = spellings(hasParameters && /\\\(|\[\(\]/.test(pattern));
    const matcher = new Matcher(tried.map(({ text }) => text));
    const indexes = await matcher.match(expression);
    matcher.close();
    return indexes && indexes.map((index) => tried[index].fn);
}

/** @type {(name: string) => string} a pattern for --hide that takes the functions of this name and no others */
export const onlyPattern = (name) => (SPECIAL.test(name) ? name : `^${name}$`);
