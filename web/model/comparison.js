// The two sides of `sonde diff`, and whether a difference between them is larger than chance alone would make it.

/** @import { Weights } from "#model/profile.js" */

/**
 * What it takes to give the margin of any sum of stacks.
 * @typedef {object} Noise
 * @property {Weights[][]} runs of each side, already divided
 * @property {Weights} variance that sampling gives the difference of the two means
 * @property {number} spreadFactor as in struct comparison
 * @property {number} bound likewise
 */

/** @typedef {{ delta: number, margin: number }} Change */

export const NOISE_MARK = "~";

/** @type {(values: number[]) => number} */
function squaredDistances(values) {
    let [mean, sum] = [0, 0];
    values.forEach((value, run) => {
        const distance = value - mean;
        mean += distance / (run + 1);
        sum += distance * (value - mean);
    });
    return sum;
}

/**
 * Half the width of a difference's 95% interval, as change_margin() in src/analysis/comparison.c gives it.
 * @param {Noise} noise
 * @param {(weights: Weights) => number} measure takes the figure in question from any weights
 */
export function marginOf({ runs, variance, spreadFactor, bound }, measure) {
    const squares = spreadFactor && runs.reduce((sum, side) => sum + squaredDistances(side.map(measure)), 0);
    return Math.max(1.96 * Math.sqrt(measure(variance)), Math.sqrt(spreadFactor * squares)) + bound;
}

/** @type {(change: Change) => boolean} */
export const isNoise = ({ delta, margin }) => delta !== 0 && Math.abs(delta) <= margin;
