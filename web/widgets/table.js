// A sortable table that shows its rows a page at a time.

import { h } from "#widgets/dom.js";
import { counted } from "#widgets/format.js";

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
function tableRow({ columns, onPick, isPicked }, row, index) {
    const cells = columns.map((column) => h("td", { class: column.style }, column.cell(row)));
    if (!onPick) return h("tr", {}, cells);
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => {
        const next = { ArrowDown: element.nextSibling, ArrowUp: element.previousSibling }[event.key];
        if (next instanceof HTMLElement) next.focus();
        else if (event.key === "Enter") onPick(row);
        else return;
        event.preventDefault();
    };
    const attributes = { class: "pickable", tabindex: index ? -1 : 0, "data-key": `row${index}` };
    /** @type {HTMLElement} */
    const element = h("tr", { ...attributes, "aria-current": isPicked?.(row), onclick: () => onPick(row), onkeydown });
    element.append(...cells);
    return element;
}

/**
 * @template R
 * @param {Table<R>} spec
 */
export function table(spec) {
    const { columns, sort } = spec;
    const chosen = columns.find(({ id }) => sort === id || sort === `-${id}`);
    const sorted = chosen ?? columns.find(({ id }) => id === spec.defaultSort) ?? columns[0];
    const reversed = sort === `-${sorted.id}`;
    const rows = spec.rows.map((row) => ({ row, key: sorted.order(row) }));
    const descending = (typeof rows[0]?.key === "number") !== reversed;
    rows.sort((a, b) => (a.key === b.key ? 0 : a.key < b.key === descending ? 1 : -1));

    const heads = columns.map((column) => {
        const onclick = () => spec.onSort(column === sorted && !reversed ? `-${column.id}` : column.id);
        const direction = column === sorted && (descending ? "descending" : "ascending");
        const button = h("button", { onclick, "data-key": `sort-${column.id}` }, column.title);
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
    const more = h("button", { class: "more", onclick: () => extend(body.rows.length + 5 * PAGE) });
    const picked = rows.findIndex(({ row }) => spec.isPicked?.(row));
    extend(PAGE + (picked < 20 * PAGE ? Math.max(picked, 0) : 0));
    return h("div", { class: "table" }, h("table", {}, h("thead", {}, h("tr", {}, heads)), body), more);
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
