// Short names for long functions. Arguments and parameters are folded, unless they tell two functions apart.

import { clipped } from "#widgets/format.js";

/** @import { Report } from "#model/report.js" */

const LONGEST_WHOLE = 40;
const LONGEST = 300;
const TOKEN = /operator(?:<=>|<<=?|>>=?|[<>]=?|\(\))|\(anonymous namespace\)|\(\)|->|::|\w+|[^]/g;

/** @typedef {{ fn: number, tokens: string[], kept: number[] }} Name `kept` are indexes of tokens not to fold */

/** @type {(tokens: string[], kept?: number[]) => string} gives "std::vector<…>::push_back" */
function folded(tokens, kept = []) {
    let [short, depth] = ["", 0];
    tokens.forEach((token, index) => {
        if (">)".includes(token) && depth) depth--;
        if (!depth || kept.includes(index)) short += token;
        else if (!short.endsWith("…")) short += "…";
        // A Rust name such as <Vec<T> as Drop>::drop begins with the part that tells it apart.
        if ("<(".includes(token) && index) depth++;
    });
    return depth ? tokens.join("") : short;
}

/** @type {(name: Name, at: number) => number} */
const endOfPath = (name, at) => (name.tokens[at + 1] === "::" ? endOfPath(name, at + 2) : at);

/** @param {Name[]} namesakes whose `kept` gets each place where a name parts from others that it was like so far */
function tellApart(namesakes) {
    const pending = [{ group: namesakes, from: 0 }];
    for (const { group, from } of pending) {
        const [{ tokens }] = group;
        let at = from;
        while (at < tokens.length && group.every((name) => name.tokens[at] === tokens[at])) at++;
        const branches = grouped(group, (name) => name.tokens[at] ?? "");
        if (branches.length < 2) continue;
        // The last word of a path says more than its first, unless two branches have the same one.
        const lastWord = (/** @type {Name} */ name) => name.tokens[endOfPath(name, at)];
        const words = branches.flatMap((branch) => [...new Set(branch.map(lastWord))]);
        const areDistinct = new Set(words).size === words.length;
        for (const name of group) {
            // A comma or a star says nothing without the word before it.
            if (/\w/.test(name.tokens[at] ?? "")) name.kept.push(areDistinct ? endOfPath(name, at) : at);
            else name.kept.push(at - 1, at);
        }
        for (const branch of branches) if (branch.length > 1) pending.push({ group: branch, from: at + 1 });
    }
}

/** @type {(names: Name[], keyOf: (name: Name) => string) => Name[][]} */
function grouped(names, keyOf) {
    const groups = new Map();
    for (const name of names) {
        const key = keyOf(name);
        if (!groups.get(key)?.push(name)) groups.set(key, [name]);
    }
    return [...groups.values()];
}

/** @type {(name: string) => string} is the same for names that may fold alike, and is quick to find */
const familyOf = (name) => name.slice(0, name.search(/[<(]/) + 1);

/** @type {Map<string, number[]> | null} */
let families = null;
/** @type {Map<number, string>} */
const known = new Map();

/** @type {(report: Report, family: string) => void} */
function shortenFamily({ functions }, family) {
    if (!families) {
        families = new Map();
        for (const [fn, [name]] of functions.entries())
            if (!families.get(familyOf(name))?.push(fn)) families.set(familyOf(name), [fn]);
    }
    const members = families.get(family) ?? [];
    const names = members.map((fn) => ({ fn, tokens: functions[fn][0].match(TOKEN) ?? [], kept: [] }));
    for (const namesakes of grouped(names, ({ tokens }) => folded(tokens))) {
        tellApart(namesakes);
        for (const { fn, tokens, kept } of namesakes) known.set(fn, folded(tokens, kept));
    }
}

/** @type {(name: string) => string} is the same for all instances of a template */
export const templateOf = (name) => folded(name.match(TOKEN) ?? []);

/** @type {(report: Report, fn: number) => string} */
export function shortName(report, fn) {
    const name = fn ? report.functions[fn][0] : "all";
    if (name.length <= LONGEST_WHOLE) return name;
    if (familyOf(name) && !known.has(fn)) shortenFamily(report, familyOf(name));
    const short = known.get(fn) ?? name;
    return short.length > LONGEST ? clipped(short, LONGEST / 2) + short.slice(-LONGEST / 2) : short;
}

/**
 * Lists a name without its first scope, its first two, and so on. A closure keeps the function that it is in.
 * @param {string} name
 */
export function tailsOf(name) {
    const tails = [];
    let depth = 0;
    for (const { 0: token, index } of name.matchAll(TOKEN)) {
        depth += Number("<({".includes(token)) - Number(">)}".includes(token));
        if (token !== "::" || depth) continue;
        if (name[index + 2] === "{" || name[index + 2] === "<") break;
        tails.push(name.slice(index + 2));
    }
    return tails;
}
