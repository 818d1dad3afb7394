// A flame graph on a canvas, for pointer and keyboard. The canvas is never taller than the window: it sticks while
// its frame, which is as tall as the graph, scrolls by.

import { tailsOf } from "#model/names.js";
import { h } from "#widgets/dom.js";
import { hideTooltip, showTooltip } from "#widgets/tooltip.js";

/** @import { Box, Layout } from "#model/boxes.js" */

/**
 * @typedef {object} Scene
 * @property {Layout} layout
 * @property {Box} zoom the box that fills the width
 * @property {(box: Box) => string} label
 * @property {(box: Box) => string[]} figures the first that there is room for is shown after the label
 * @property {(box: Box) => { colour: string, strength: number }} paint a colour of palette.css, and how pure
 * @property {(box: Box) => boolean} isFaded
 * @property {(box: Box) => Node[]} describe
 * @property {(box: Box) => void} onZoom
 * @property {(box: Box) => void} onOpen
 */

const ROW = 20;
const PADDING = 5;
const LEAST_WIDTH = 0.6;
const LEAST_LABELLED_WIDTH = 28;
const FADED_STRENGTH = 0.3;

export class Flame {
    /** @type {Scene | null} */
    #scene = null;
    /** @type {Box[][]} the visible boxes, by depth and from the left */
    #rows = [];
    /** @type {Box | null} */
    #current = null;
    /** @type {HTMLCanvasElement} */
    #canvas = h("canvas", {
        tabindex: 0,
        role: "application",
        "data-key": "flame",
        "aria-label": "Flame graph. Arrow keys move, Enter zooms in, Escape zooms out, F opens the function.",
        onpointermove: (event) => this.#point(this.#boxUnder(event), event),
        onpointerleave: () => this.#point(null),
        onblur: () => queueMicrotask(() => document.activeElement === this.#canvas || this.#point(null)),
        onclick: (event) => this.#click(event),
        onkeydown: (event) => this.#press(event),
    });
    element = h("div", { class: "flame" }, this.#canvas);

    constructor() {
        addEventListener("scroll", () => this.#draw(), { passive: true });
    }

    /** @param {Scene} scene to show; the element must be in the page */
    show(scene) {
        this.#scene = scene;
        this.#rows = [];
        for (let box = scene.zoom.parent; box; box = box.parent) this.#rows[box.depth] = [box];
        const least = (LEAST_WIDTH * scene.zoom.width) / this.element.clientWidth;
        for (let row = [scene.zoom]; row.length; ) {
            this.#rows[row[0].depth] = row;
            row = row.flatMap((box) => scene.layout.children(box).filter((child) => child.width >= least));
        }
        if (this.#current && !this.#rows[this.#current.depth]?.includes(this.#current)) this.#current = null;
        this.element.style.height = `${this.#rows.length * ROW}px`;
        this.#draw();
    }

    /** @param {Box} box */
    #extent(box) {
        const { zoom } = /** @type {Scene} */ (this.#scene);
        const scale = this.element.clientWidth / zoom.width;
        return box.depth < zoom.depth ? [0, zoom.width * scale] : [(box.start - zoom.start) * scale, box.width * scale];
    }

    #draw() {
        const context = this.#canvas.getContext("2d");
        if (!this.#scene || !context || !this.element.isConnected) return;
        const [width, height] = [this.element.clientWidth, Math.min(this.#rows.length * ROW, innerHeight)];
        this.#canvas.style.height = `${height}px`;
        this.#canvas.width = Math.round(width * devicePixelRatio);
        this.#canvas.height = Math.round(height * devicePixelRatio);
        const top = Math.round(this.#canvas.getBoundingClientRect().top - this.element.getBoundingClientRect().top);
        context.scale(devicePixelRatio, devicePixelRatio);
        context.translate(0, -top);
        const style = getComputedStyle(this.element);
        context.font = `12px ${style.fontFamily}`;
        context.letterSpacing = "0.01px"; // stops ligatures, which would turn 0x1 into 0×1
        context.textBaseline = "middle";
        const { zoom } = this.#scene;
        const scale = width / zoom.width;
        for (const box of this.#rows.slice(Math.floor(top / ROW), Math.ceil((top + height) / ROW)).flat()) {
            if (box.depth < zoom.depth) this.#drawBox(context, style, box, 0, width);
            else this.#drawBox(context, style, box, (box.start - zoom.start) * scale, box.width * scale);
        }
    }

    /**
     * @param {CanvasRenderingContext2D} context
     * @param {CSSStyleDeclaration} style
     * @param {Box} box
     * @param {number} x
     * @param {number} width
     */
    #drawBox(context, style, box, x, width) {
        const scene = /** @type {Scene} */ (this.#scene);
        const { colour, strength } = scene.paint(box);
        const y = box.depth * ROW;
        const isFaded = box.depth < scene.zoom.depth || scene.isFaded(box);
        context.beginPath();
        context.roundRect(x, y, width > 2 ? width - 1 : width, ROW - 1, width > 6 ? 2.5 : 0);
        // A box is light in either theme. A faded one is translucent, so its text takes the page's colour.
        context.globalAlpha = 1;
        context.fillStyle = style.borderColor;
        if (!isFaded) context.fill();
        context.globalAlpha = isFaded ? FADED_STRENGTH : strength;
        context.fillStyle = style.getPropertyValue(`--${colour}`);
        context.fill();
        context.globalAlpha = 1;
        context.fillStyle = context.strokeStyle = isFaded ? style.color : style.getPropertyValue("--frame-ink");
        if (box === this.#current) context.strokeRect(x + 0.5, y + 0.5, Math.max(width - 2, 1), ROW - 2);

        if (width >= LEAST_LABELLED_WIDTH) drawLabel(context, scene.label(box), scene.figures(box), x, y, width);
    }

    /** @param {MouseEvent} event */
    #boxUnder(event) {
        const frame = this.element.getBoundingClientRect();
        const x = event.clientX - frame.left;
        const row = this.#rows[Math.floor((event.clientY - frame.top) / ROW)] ?? [];
        const box = row.findLast((candidate) => this.#extent(candidate)[0] <= x);
        return box && x <= this.#extent(box)[0] + this.#extent(box)[1] ? box : null;
    }

    /**
     * @param {Box | null} box
     * @param {{ clientX: number, clientY: number }} [at] where its tooltip goes
     */
    #point(box, at) {
        if (box && at && this.#scene) showTooltip(at, ...this.#scene.describe(box));
        else hideTooltip();
        if (box === this.#current) return;
        this.#current = box;
        this.#canvas.style.cursor = box ? "pointer" : "";
        this.#draw();
    }

    /** @param {MouseEvent} event */
    #click(event) {
        const box = this.#boxUnder(event);
        if (box && event.shiftKey) this.#scene?.onOpen(box);
        else if (box) this.#scene?.onZoom(box);
    }

    /** @param {KeyboardEvent} event */
    #press(event) {
        const scene = this.#scene;
        if (!scene || event.ctrlKey || event.metaKey || event.altKey) return;
        const box = this.#current ?? scene.zoom;
        const row = this.#rows[box.depth];
        /** @type {Record<string, () => void>} */
        const actions = {
            ArrowUp: () => this.#walkTo(box.parent ?? box),
            ArrowDown: () => this.#walkTo(this.#rows[box.depth + 1]?.find((child) => child.parent === box) ?? box),
            ArrowLeft: () => this.#walkTo(row[row.indexOf(box) - 1] ?? box),
            ArrowRight: () => this.#walkTo(row[row.indexOf(box) + 1] ?? box),
            Enter: () => scene.onZoom(box),
            Escape: () => scene.onZoom(scene.layout.root),
            f: () => scene.onOpen(box),
        };
        if (!Object.hasOwn(actions, event.key)) return;
        event.preventDefault();
        actions[event.key]();
    }

    /** @param {Box} box to make current and bring into view */
    #walkTo(box) {
        const bottom = () => this.element.getBoundingClientRect().top + (box.depth + 1) * ROW;
        scrollBy(0, bottom() - Math.min(Math.max(bottom(), innerHeight / 4), innerHeight - 2 * ROW));
        const clientX = this.element.getBoundingClientRect().left + this.#extent(box)[0];
        this.#point(box, { clientX, clientY: bottom() - ROW / 2 });
    }
}

/**
 * Shortens a name until it fits. A qualified name first loses its scopes, since its end says the most.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} room
 */
function fitted(context, text, room) {
    if (context.measureText(text).width <= room) return text;
    let [tail, width] = [text, context.measureText(text).width];
    for (tail of tailsOf(text)) if ((width = context.measureText(tail).width) <= room) return tail;
    let length = Math.floor((tail.length * room) / width);
    while (length > 0 && context.measureText(`${tail.slice(0, length)}…`).width > room) length--;
    return length > 1 ? `${tail.slice(0, length)}…` : "";
}

/** @type {(context: CanvasRenderingContext2D, name: string, figures: string[], ...place: number[]) => void} */
export function drawLabel(context, name, figures, x, y, width) {
    const room = width - 2 * PADDING;
    const label = fitted(context, name, room);
    context.fillText(label, x + PADDING, y + ROW / 2);
    const left = room - context.measureText(label).width - 3 * PADDING;
    const figure = label === name && figures.find((text) => context.measureText(text).width <= left);
    if (!figure) return;
    const figureWidth = context.measureText(figure).width;
    context.globalAlpha = 0.66;
    context.fillText(figure, x + width - PADDING - 1 - figureWidth, y + ROW / 2);
}
