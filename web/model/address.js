// How the address spells functions, files, threads and the like. A report numbers them, but `sonde serve` numbers them
// anew at each reload, so the address holds their names.

import { baseName } from "#widgets/format.js";

/** @import { Report } from "#model/report.js" */

/**
 * @typedef {object} Spelling
 * @property {string} noun
 * @property {(id: string) => string} write
 * @property {(text: string) => string | undefined} read gives nothing if the report lacks what the text names
 */

const LONGEST_NAME = 80;

/** @type {(name: string) => string} a long name ends in a hash, so that a deep path of them still fits an address */
function compact(name) {
    if (name.length <= LONGEST_NAME) return name;
    let hash = 0;
    for (let i = 0; i < name.length; i++) hash = (Math.imul(hash, 31) + name.charCodeAt(i)) >>> 0;
    return `${name.slice(0, LONGEST_NAME / 2)}~${hash.toString(36)}`;
}

/**
 * Spells each thing by its name, and adds its detail where several have that name.
 * @param {string} noun
 * @param {() => string[][]} list gives for each its id, name and detail; it is called only when needed
 * @param {(text: string) => string | undefined} [guess] finds the id for a text that is no spelling
 * @returns {Spelling}
 */
function byName(noun, list, guess) {
    /** @type {Map<string, string>} */
    const ids = new Map();
    /** @type {Map<string, string>} */
    const texts = new Map();
    const fill = () => {
        const rows = list().map(([id, name, detail]) => [id, compact(name).replaceAll("\n", " "), detail]);
        const counts = new Map();
        for (const [, name] of rows) counts.set(name, (counts.get(name) ?? 0) + 1);
        for (const [id, name, detail] of rows) {
            const detailed = `${name} @${detail}`;
            const text = ids.has(detailed) ? `${detailed} #${id}` : counts.get(name) > 1 ? detailed : name;
            texts.set(id, text);
            // The address may be from a time when the name had fewer or more bearers than it has now.
            for (const spelling of [text, name, detailed]) if (!ids.has(spelling)) ids.set(spelling, id);
        }
    };
    const ready = () => texts.size || fill();
    return {
        noun,
        write: (id) => (ready(), texts.get(id) ?? ""),
        read: (text) => (ready(), ids.get(text) ?? ids.get(compact(text)) ?? guess?.(text)),
    };
}

/**
 * Spells threads or processes as the menus do, "worker (1234)". One that was renamed is found by that number. A bare
 * number is an id of the recording, which never changes its meaning.
 * @type {(noun: string, tasks: Record<string, { name: string, pid?: number, tid?: number }>) => Spelling}
 */
function byTask(noun, tasks) {
    const rows = Object.entries(tasks).map(([id, { name, pid, tid }]) => [id, `${name} (${tid ?? pid})`, id]);
    return byName(noun, () => rows, (text) => {
        const number = /\(\d+\)$/.exec(text)?.[0];
        return rows.find(([id, name]) => (number ? name.endsWith(number) : [id, tasks[id].name].includes(text)))?.[0];
    });
}

/** @type {(step: Spelling) => Spelling} the steps of a path are lines of the text */
const byPath = ({ write, read }) => ({
    noun: "frame",
    write: (ids) => ids.split(".").map(write).join("\n"),
    read(text) {
        const ids = text.split("\n").map(read);
        return ids.includes(undefined) ? undefined : ids.join(".");
    },
});

/** @type {(report: Report) => Record<string, Spelling>} by the key in the address */
export function spellingsOf({ functions, files, modules, processes = {}, threads = {}, calls }) {
    const fn = byName("function", () =>
        functions.slice(1).map(([name, , module, file, line], index) => {
            const home = `${baseName(modules[module])}:${baseName(files[file])}:${line}`;
            return [String(index + 1), name, home];
        }),
    );
    const phases = calls?.phases ?? [];
    return {
        selected: fn,
        instance: fn,
        zoom: byPath(fn),
        file: byName("file", () => files.map((path, id) => [String(id), path, ""])),
        process: byTask("process", processes),
        thread: byTask("thread", threads),
        phase: byName("phase", () => phases.map(({ name }, id) => [String(id), name ?? "[outside phases]", ""])),
    };
}
