// What src/export/html writes into the page: a JSON description, and packed blocks of numbers.
// Times are nanoseconds since the recording began, and null means "not known".

/** @import { Standing } from "#model/standing.js" */

/** @typedef {"ns" | "bytes" | "count"} Unit */

/**
 * @typedef {object} Metric
 * @property {string} name
 * @property {string} title
 * @property {string} meaning
 * @property {Unit} unit
 * @property {boolean} level a state at one instant; the others add up over a range
 * @property {boolean} signed it can be negative
 * @property {number} headline its place among the figures at the top of the page, or 0
 * @property {boolean} bySite its stacks all end alike, so tables charge them to the user's code
 * @property {boolean} estimated from the sampled heap
 * @property {boolean} [byLabel] it is divided by label
 * @property {Standing} [standing] of the whole report
 * @property {Record<number, Standing>} [standingByProcess] of the processes for which it is flawed or has a shortfall
 * @property {Total} [total] of the whole report; exact for some metrics whose stacks are estimates
 */

/** @typedef {{ label: string, divisors: number[], standing: import("#model/standing.js").Standing }} Side */
/** @typedef {{ value: number, variance: number }} Total */
/** @typedef {{ warning: boolean, message: string, remedy: string | null }} Caveat */
/** @typedef {{ since: number, until: number, thread: number }} Moment */
/** @typedef {{ message: string, advice: string | null, kind: string, stack: number, moment?: Moment }} Finding */
/** @typedef {{ title: string, rows: [string, string][] }} FactList */
/** @typedef {{ pid: number, name: string }} Process */
/** @typedef {{ process: number, tid: number, name: string }} Thread */
/** @typedef {{ time: number, cpu: number | null, heap: number | null, rss: number | null }} Point */
/**
 * `plain` is the name without its parameters, for a function whose name has them.
 * @typedef {[name: string, kind: number, module: number, file: number, line: number, plain?: string]} FunctionRow
 */
/** @typedef {{ file: number, changed: boolean, lineCount: number, lines: [number, string][] }} Source */

/**
 * @typedef {object} Report
 * @property {string} command
 * @property {string[]} subtitle
 * @property {string[]} [filters] those given to `sonde export`
 * @property {string[]} notes what must be said with every figure
 * @property {{ before: Side, after: Side, spreadFactor: number, bound: number }} [comparison]
 * @property {string} metric the one to open on
 * @property {Metric[]} metrics
 * @property {number[]} times step N, from 1, runs from times[N - 1] to times[N]; step 0 is the state at times[0]
 * @property {FunctionRow[]} functions
 * @property {string[]} modules
 * @property {string[]} files
 * @property {number} foreignStack where stacks without own code are charged; 0 if own code is not known
 * @property {number} [peakProcess] the one whose heap was largest, whatever stacks were exported
 * @property {number} [lastEnding] when the last process ended; the recording goes on until Sonde has saved it
 * @property {number | null} [highestRss] of all processes at a checkpoint, or of one at any time
 * @property {number | null} [runtimeCpu] what Sonde used inside the program, which CPU time leaves out
 * @property {Caveat[]} [caveats]
 * @property {Finding[]} [findings]
 * @property {FactList[]} [facts]
 * @property {Record<number, Process>} [processes] by id
 * @property {Record<number, Thread>} [threads] by id
 * @property {import("#model/labels.js").Label[][]} [labelSets] by their number in a series; the first is empty
 * @property {boolean} [labelsRefused]
 * @property {Point[]} [timeline]
 * @property {Source[]} [sources]
 * @property {import("#views/leaks.js").Leaks} [leaks]
 * @property {import("#views/ledger.js").Ledger[]} [ledgers]
 * @property {import("#views/ledger.js").LedgerRow[]} [ledgerRows]
 * @property {import("#views/locks.js").Locks} [locks]
 * @property {import("#views/phases.js").Calls} [calls]
 * @property {import("#model/lanes.js").States} [states]
 * @property {import("#model/samples.js").SampleIndex} [samples]
 */

/** The values of `kind` in a function's row, which are also the names of their colours. */
export const KINDS = ["own", "library", "system", "wait", "marker"];

/** The marker for a stack whose frames are all hidden. */
export const HIDDEN = "[hidden]";

/** @param {string} id */
function textOf(id) {
    const element = document.getElementById(id);
    if (!element) throw new Error(`the part "${id}" is missing`);
    return element.textContent ?? "";
}

/** @returns {Report} */
export function readReport() {
    /** @type {Report} */
    const report = JSON.parse(textOf("report"));
    const { functions } = report;
    if (!functions.some(([name]) => name === HIDDEN)) functions.push([HIDDEN, KINDS.indexOf("marker"), 0, 0, 0]);
    return report;
}

/** Reads the numbers of a block in turn. */
export class Cursor {
    /** @param {ArrayBuffer} buffer */
    constructor(buffer) {
        this.bytes = new Uint8Array(buffer);
        this.view = new DataView(buffer);
        this.at = 0;
    }

    /** Reads a base-128 number, which is exact up to 2^53. */
    unsigned() {
        let byte = this.bytes[this.at++];
        let value = byte & 0x7f;
        for (let scale = 0x80; byte & 0x80; scale *= 0x80) {
            byte = this.bytes[this.at++];
            value += (byte & 0x7f) * scale;
        }
        return value;
    }

    /** Reads a signed number, whose lowest bit is the sign. */
    signed() {
        const negative = this.bytes[this.at] & 1;
        const value = this.unsigned();
        return negative ? -(value + 1) / 2 : value / 2;
    }

    real() {
        this.at += 8;
        return this.view.getFloat64(this.at - 8, true);
    }
}

/** @type {(base64: string) => Uint8Array<ArrayBuffer>} */
function decode(base64) {
    if ("fromBase64" in Uint8Array && Uint8Array.fromBase64 instanceof Function) return Uint8Array.fromBase64(base64);
    const text = atob(base64);
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    return bytes;
}

/** @param {string} name of a block, which is gzipped and in base64 */
export async function readBlock(name) {
    const bytes = decode(textOf(`block-${name}`));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    return new Cursor(await new Response(stream).arrayBuffer());
}
