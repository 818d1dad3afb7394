// What each stack, thread and set of labels added to a metric in each step of time.

import { readBlock } from "#model/report.js";

export class Series {
    /** @param {import("#model/report.js").Cursor} cursor */
    constructor(cursor) {
        const count = cursor.unsigned();
        const steps = cursor.unsigned();
        /** Step N is the rows from starts[N] up to starts[N + 1]. */
        this.starts = new Int32Array(steps + 1);
        this.variance = cursor.unsigned() ? new Float64Array(count) : null;
        this.labels = cursor.unsigned() ? new Int32Array(count) : null;
        this.stack = new Int32Array(count);
        this.thread = new Int32Array(count);
        this.value = new Float64Array(count);
        for (let step = 0, row = 0, stack = 0; step < steps; step++) {
            this.starts[step + 1] = row + cursor.unsigned();
            for (; row < this.starts[step + 1]; row++) {
                this.stack[row] = stack += cursor.signed();
                this.thread[row] = cursor.unsigned();
                if (this.labels) this.labels[row] = cursor.unsigned();
                this.value[row] = cursor.signed();
                if (this.variance) this.variance[row] = cursor.real();
            }
        }
    }
}

/** @type {Map<string, Promise<Series>>} */
const loaded = new Map();

/**
 * Unpacks a series when it is first wanted, so that the page opens as fast with many metrics as with one.
 * @param {string} name
 */
export function loadSeries(name) {
    const series = loaded.get(name) ?? readBlock(name).then((cursor) => new Series(cursor));
    loaded.set(name, series);
    return series;
}
