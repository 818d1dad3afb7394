// A sortable table that shows its rows a page at a time.

import { h } from "#widgets/dom.js";
import { counted } from "#widgets/format.js";
import { recall, remember } from "#widgets/place.js";

/** @import { Child } from "#widgets/dom.js" */

/**
 * @template R
 * @typedef {object} Column
 * @property {string} id
 * @property {string} title
 * @property {(row: R) => Child | Child[]} cell
 * @property {(row: R) => number | string} order numbers sort largest first, text from A
 * @property {string} [style] a class of its cells
 */

/**
 * @template R
 * @typedef {object} Table
 * @property {string} id under which its length and scrolling are remembered
 * @property {Column<R>[]} columns
 * @property {R[]} rows
 * @property {string} sort a column's id, after "-" for the reverse of its natural order
 * @property {string} defaultSort for when `sort` names no column
 * @property {(sort: string) => void} onSort
 * @property {(row: R) => void} [onPick]
 * @property {(row: R) => boolean} [isPicked]
 */

const PAGE = 100;

/**
 * @template R
 * @param {Table<R>} spec
 * @param {R} row
 * @param {number} index
 */
function tableRow({ id, columns, onPick, isPicked }, row, index) {
    const cells = columns.map((column) => h("td", { class: column.style }, column.cell(row)));
    if (!onPick) return h("tr", {}, cells);
    const picked = isPicked?.(row);
    const pick = () => picked || onPick(row);
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => {
        const next = { ArrowDown: element.nextSibling, ArrowUp: element.previousSibling }[event.key];
        if (next instanceof HTMLElement) next.focus();
        else if (event.key === "Enter") pick();
        else return;
        event.preventDefault();
    };
    const attributes = { class: picked ? "pickable wanted" : "pickable", tabindex: index ? -1 : 0, onkeydown };
    /** @type {HTMLElement} */
    const element = h("tr", { ...attributes, "data-key": `${id} ${index}`, "aria-current": picked, onclick: pick });
    element.append(...cells);
    return element;
}

/**
 * @template R
 * @param {Pick<Table<R>, "columns" | "rows" | "sort" | "defaultSort">} spec
 */
export function sortRows(spec) {
    const { columns, sort } = spec;
    const chosen = columns.find(({ id }) => sort === id || sort === `-${id}`);
    const sorted = chosen ?? columns.find(({ id }) => id === spec.defaultSort) ?? columns[0];
    const reversed = sort === `-${sorted.id}`;
    const rows = spec.rows.map((row) => ({ row, key: sorted.order(row) }));
    const descending = (typeof rows[0]?.key === "number") !== reversed;
    rows.sort((a, b) => (a.key === b.key ? 0 : a.key < b.key === descending ? 1 : -1));
    return { rows, sorted, reversed, descending };
}

/**
 * @template R
 * @param {Table<R>} spec
 */
export function table(spec) {
    const { id, columns } = spec;
    const { rows, sorted, reversed, descending } = sortRows(spec);
    const heads = columns.map((column) => {
        const onclick = () => spec.onSort(column === sorted && !reversed ? `-${column.id}` : column.id);
        const direction = column === sorted && (descending ? "descending" : "ascending");
        const button = h("button", { onclick, "data-key": `${id} sort ${column.id}` }, column.title);
        return h("th", { class: column.style, scope: "col", "aria-sort": direction }, button);
    });
    const body = h("tbody");
    /** @param {number} count */
    const extend = (count) => {
        for (let index = body.rows.length; index < Math.min(count, rows.length); index++)
            body.append(tableRow(spec, rows[index].row, index));
        more.hidden = body.rows.length === rows.length;
        more.textContent = `Show more (${counted(rows.length - body.rows.length, "row")} left)`;
    };
    const onclick = () => {
        const count = body.rows.length;
        remember(`rows ${id}`, count + 5 * PAGE);
        extend(count + 5 * PAGE);
        // The button has moved far down, or is gone. The reader goes on from the first new row.
        if (body.rows[count].tabIndex < 0) body.rows[count].tabIndex = -1;
        body.rows[count].focus({ preventScroll: true });
    };
    const more = h("button", { class: "more", "data-key": `${id} more`, onclick });
    const picked = rows.findIndex(({ row }) => spec.isPicked?.(row));
    const pages = picked < 20 * PAGE ? Math.floor(Math.max(picked, 0) / PAGE) + 1 : 1;
    if (pages * PAGE > Number(recall(`rows ${id}`) ?? PAGE)) remember(`rows ${id}`, pages * PAGE);
    extend(Number(recall(`rows ${id}`) ?? PAGE));
    const element = h("table", {}, h("thead", {}, h("tr", {}, heads)), body);
    return h("div", { class: "table", "data-scroll": id }, element, more);
}

/**
 * Draws a bar behind a cell's text.
 * @param {number} fraction
 * @param {string} text
 */
export function meter(fraction, text) {
    const width = `width:${Math.min(100, 100 * Math.abs(fraction) || 0)}%`;
    return h("span", { class: "meter" }, h("span", {}, text), h("i", {}, h("i", { style: width })));
}
