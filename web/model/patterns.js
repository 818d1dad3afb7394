// Tries a regular expression against a list of texts, without ever holding up the page.

const PATIENCE_MS = 2000;

/** @type {Record<string, string>} the classes of POSIX that the command line knows and JavaScript does not */
const CLASSES = {
    alpha: "A-Za-z",
    digit: "0-9",
    alnum: "A-Za-z0-9",
    upper: "A-Z",
    lower: "a-z",
    xdigit: "0-9A-Fa-f",
    space: "\\s",
    blank: " \\t",
    punct: "!-/:-@[-`{-~",
};

/** @type {(text: string, flags: string) => RegExp | null} null if the text is no regular expression */
export function compile(text, flags) {
    // A leading ".*" changes no answer, and each one multiplies the work by the length of the name.
    const source = text
        .replace(/^(\.\*(?![?*+{]))+/, "")
        .replace(/\[:(\w+):\]/g, (whole, name) => (Object.hasOwn(CLASSES, name) ? CLASSES[name] : whole));
    try {
        return new RegExp(source, flags);
    } catch {
        return null;
    }
}

export class Matcher {
    /** @type {Worker | null} */
    #worker = null;
    /** @type {((found: number[] | null) => void) | null} ends the match that is under way */
    #finish = null;
    #isReady = false;
    #timer = 0;

    /** @param {string[]} texts */
    constructor(texts) {
        this.texts = texts;
    }

    /**
     * @param {RegExp} pattern
     * @returns {Promise<number[] | null>} indexes of texts; null if it took too long, or a later call took its place
     */
    match(pattern) {
        this.cancel();
        const worker = (this.#worker ??= this.#start());
        return new Promise((resolve) => {
            this.#finish = (found) => {
                clearTimeout(this.#timer);
                this.#finish = null;
                resolve(found);
            };
            worker.postMessage(pattern);
            if (this.#isReady) this.#startClock();
        });
    }

    cancel() {
        if (this.#finish) this.close();
    }

    close() {
        this.#worker?.terminate();
        this.#worker = null;
        this.#finish?.(null);
    }

    #startClock() {
        this.#timer = setTimeout(() => this.cancel(), PATIENCE_MS);
    }

    /** The time that a worker takes to start on a busy machine is not held against the pattern. */
    #start() {
        const worker = new Worker(import.meta.resolve("#model/matcher.js"));
        this.#isReady = false;
        worker.onerror = () => this.cancel();
        worker.onmessage = ({ data }) => {
            if (worker !== this.#worker) return;
            if (Array.isArray(data)) return this.#finish?.(data);
            this.#isReady = true;
            this.#startClock();
        };
        worker.postMessage(this.texts);
        return worker;
    }
}
