#include "analysis/diff.h"

#include <math.h>

struct formatted format_divided(enum metric metric, double value)
{
    static const char *const units[] = {
        [METRIC_UNIT_NANOSECONDS] = " ns", [METRIC_UNIT_BYTES] = " B", [METRIC_UNIT_COUNT] = ""};
    if (value == rint(value) || fabs(value) >= 1000)
        return format_metric(metric, llrint(value));
    struct formatted formatted;
    snprintf(formatted.text, sizeof formatted.text, "%.4g%s", value, units[metric_info(metric)->unit]);
    return formatted;
}

struct row_figures {
    struct estimate self, total;
};

/* A row's index is its name's id. Threads with one name become one row, and a row that the run lacks counts as zero. */
static void add_run(struct diff *diff, const struct comparison *comparison, enum side side, size_t run)
{
    const struct profile *profile = comparison->sides[side].runs[run].profile;
    const struct matching *matching = &comparison->matching;
    bool by_function = diff->by == GROUP_BY_FUNCTION;
    CLEANUP(grouping_destroy)
    struct grouping *grouping = by_function
                                    ? grouping_create_keyed(profile, matching_names(matching, profile->recording),
                                                            interner_count(&matching->names))
                                    : grouping_create(profile, diff->by);
    CLEANUP(free) struct row_figures *figures = xcalloc(diff->rows.count + grouping->row_count + 1, sizeof *figures);
    for (const struct group_row *row = grouping->rows; row < grouping->rows + grouping->row_count; row++) {
        uint32_t id = intern(&diff->names, by_function ? interner_text(&matching->names, row->key)
                                                       : group_label(profile->recording, diff->by, row->key).name);
        if (id == diff->rows.count)
            VEC_PUSH(&diff->rows, {.name = interner_text(&diff->names, id)});
        estimate_add(&figures[id].self, row->self);
        estimate_add(&figures[id].total, row->total);
    }
    for (size_t id = 0; id < diff->rows.count; id++) {
        change_add(&diff->rows.items[id].self, comparison, side, run, figures[id].self);
        change_add(&diff->rows.items[id].total, comparison, side, run, figures[id].total);
    }
    change_add(&diff->total, comparison, side, run, profile->total);
}

/* Real differences come before those within noise. */
static int compare_changes(struct change a, struct change b)
{
    bool a_is_real = change_delta(a) != 0 && !change_is_noise(a),
         b_is_real = change_delta(b) != 0 && !change_is_noise(b);
    return a_is_real != b_is_real ? b_is_real - a_is_real : COMPARE(fabs(change_delta(b)), fabs(change_delta(a)));
}

static int compare_by_self(const void *left, const void *right)
{
    const struct diff_row *a = left, *b = right;
    int order = compare_changes(a->self, b->self);
    if (!order)
        order = compare_changes(a->total, b->total);
    return order ? order : strcmp(a->name, b->name);
}

static int compare_by_total(const void *left, const void *right)
{
    int order = compare_changes(((const struct diff_row *)left)->total, ((const struct diff_row *)right)->total);
    return order ? order : compare_by_self(left, right);
}

void diff_init(struct diff *diff, const struct comparison *comparison, enum group_by by, enum group_order order)
{
    *diff = (struct diff){
        .metric = comparison->metric, .by = by, .by_label = comparison->sides[AFTER].runs->profile->by_label};
    for (enum side side = BEFORE; side < SIDE_COUNT; side++)
        for (size_t run = 0; run < comparison->sides[side].run_count; run++)
            add_run(diff, comparison, side, run);

    size_t kept = 0;
    VEC_FOREACH (row, &diff->rows) {
        diff->leading_count += change_delta(order == GROUP_ORDER_TOTAL ? row->total : row->self) != 0;
        if (change_delta(row->self) != 0 || change_delta(row->total) != 0)
            diff->rows.items[kept++] = *row;
    }
    diff->rows.count = kept;
    VEC_SORT(&diff->rows, order == GROUP_ORDER_TOTAL ? compare_by_total : compare_by_self);
}

void diff_deinit(struct diff *diff)
{
    vec_deinit(&diff->rows);
    interner_deinit(&diff->names);
}
