// The chosen metric by the values of one label.

import { choiceWith, keysOf, NO_LABEL, valueIn, valuesOf } from "#model/labels.js";
import { headline, nothingRecorded, weightColumns } from "#views/weights.js";
import { empty, h, segmented, show } from "#widgets/dom.js";
import { table } from "#widgets/table.js";

/** @import { Page, View } from "#model/page.js" */
/** @import { Row } from "#model/tally.js" */

/** @type {(page: Page, key: string) => HTMLElement} */
function valueTable(page, key) {
    const { report, profile, selection, state, go } = page;
    const values = valuesOf(report, key);
    const sums = new Map(values.map((value) => [value, { value: 0, variance: 0 }]));
    report.labelSets?.forEach((set, id) => {
        const sum = sums.get(valueIn(set, key)) ?? { value: 0, variance: 0 };
        sum.value += profile.bySet[id].value;
        sum.variance += profile.bySet[id].variance;
    });
    // The variance of growth is worked out by stack, so a value has none to show.
    const hasVariance = profile.variance && !profile.metric.signed;
    /** @type {Row[]} */
    const rows = [...sums.values()].map(({ value, variance }, index) => {
        const spread = hasVariance ? { self: variance, total: variance } : null;
        return { key: index, self: value, total: value, variance: spread, before: null, margin: null };
    });
    /** @type {(row: Row) => string} */
    const name = (row) => values[row.key] || NO_LABEL;
    if (!rows.some(({ total }) => total)) return nothingRecorded(page);
    return table({
        id: "labels",
        rows: rows.filter(({ total }) => total),
        columns: [
            ...weightColumns(profile, "total", profile.metric.title),
            { id: "name", title: key, style: "wide", order: name, cell: name },
        ],
        sort: state.sort,
        defaultSort: "total",
        onSort: (sort) => go({ sort }),
        onPick: (row) =>
            page.jump({ view: "flame", label: choiceWith(selection.labels, key, values[row.key]), zoom: "" }),
    });
}

/** @type {View} */
export const labelsView = {
    id: "labels",
    title: "Labels",
    controls: ["metric", "process", "thread", "label"],
    isAvailable: (report) => keysOf(report).length,
    render(page, element) {
        const { report, profile, state, go } = page;
        const keys = keysOf(report);
        const key = keys.find((known) => `label:${known}` === state.by) ?? keys[0];
        const choices = keys.map((known) => [known, known]);
        const picker = keys.length > 1 && segmented("Label", choices, key, (chosen) => go({ by: `label:${chosen}` }));
        const body = profile.metric.byLabel ? valueTable(page, key) : empty("This metric is not divided by label.");
        show(element, h("div", { class: "bar" }, headline(page), picker), body);
    },
};
