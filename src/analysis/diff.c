#include "analysis/diff.h"

#include <math.h>

#include "analysis/names/matching.h"

double change_delta(struct change change)
{
    double delta = change.after - change.before;
    return fabs(delta) <= 1e-15 * fabs(change.before) ? 0 : delta;
}

double change_margin(struct change change)
{
    return 1.96 * sqrt(change.variance);
}

bool change_is_noise(struct change change)
{
    return change.variance > 0 && fabs(change_delta(change)) <= change_margin(change);
}

double change_percent(struct change change)
{
    return change_delta(change) == 0 ? 0 : 100 * change_delta(change) / fabs(change.before);
}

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

static void add_to(struct change *change, struct estimate estimate, struct diff_side side, bool is_after)
{
    *(is_after ? &change->after : &change->before) += (double)estimate.value / side.divisor;
    change->variance += estimate.variance / (side.divisor * side.divisor);
}

/* A row's index is its name's id. Threads with one name become one row. */
static void add_side(struct diff *diff, const struct matching *matching, struct diff_side side, bool is_after)
{
    const struct recording *recording = side.profile->recording;
    bool by_function = diff->by == GROUP_BY_FUNCTION;
    CLEANUP(grouping_destroy)
    struct grouping *grouping = by_function ? grouping_create_keyed(side.profile, matching_names(matching, recording),
                                                                    interner_count(&matching->names))
                                            : grouping_create(side.profile, diff->by);
    for (const struct group_row *row = grouping->rows; row < grouping->rows + grouping->row_count; row++) {
        uint32_t id = intern(&diff->names, by_function ? interner_text(&matching->names, row->key)
                                                       : group_label(recording, diff->by, row->key).name);
        if (id == diff->rows.count)
            VEC_PUSH(&diff->rows, {.name = interner_text(&diff->names, id)});
        add_to(&diff->rows.items[id].self, row->self, side, is_after);
        add_to(&diff->rows.items[id].total, row->total, side, is_after);
    }
    add_to(&diff->total, side.profile->total, side, is_after);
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

void diff_init(struct diff *diff, struct diff_side before, struct diff_side after, enum group_by by,
               enum group_order order)
{
    *diff = (struct diff){.metric = after.profile->metric, .by = by};
    CLEANUP(matching_deinit) struct matching matching;
    matching_init(&matching, (const struct recording *[]){before.profile->recording, after.profile->recording}, 2);
    add_side(diff, &matching, before, false);
    add_side(diff, &matching, after, true);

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
