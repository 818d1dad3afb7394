#include "analysis/comparison.h"

#include <math.h>

#include "analysis/standing_text.h"
#include "base/alloc.h"

#define Z_95 1.96

/* The value that Student's t exceeds in size one time in twenty. Past the table, the first two terms of its expansion
 * in 1 / degrees give it to within 0.003. */
static double critical_t(size_t degrees)
{
    static const double first[] = {12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228};
    double inverse = 1 / (double)degrees;
    return degrees <= COUNT_OF(first) ? first[degrees - 1] : Z_95 + inverse * (2.372 + inverse * 2.823);
}

/* Student's test pools the spread of both sides, so it also works when one side has a single run. */
static double spread_factor(size_t before, size_t after)
{
    if (before + after <= 2)
        return 0;
    size_t degrees = before + after - 2;
    return pow(critical_t(degrees), 2) * (1 / (double)before + 1 / (double)after) / (double)degrees;
}

const struct standing *comparison_standing(const struct comparison *comparison, enum side side)
{
    const struct comparison_side *runs = &comparison->sides[side];
    const struct standing *worst = &runs->runs[0].profile->standing;
    for (size_t run = 1; run < runs->run_count; run++)
        if (runs->runs[run].profile->standing.kind > worst->kind)
            worst = &runs->runs[run].profile->standing;
    return worst;
}

static void remark_on_variation(struct comparison *comparison)
{
    const struct comparison_side *sides = comparison->sides;
    const struct metric_info *info = metric_info(comparison->metric);
    if (comparison->spread_factor)
        VEC_PUSH(&comparison->remarks, xformat("The figures are means of %zu and %zu recordings.",
                                               sides[BEFORE].run_count, sides[AFTER].run_count));
    else if (info->unit == METRIC_UNIT_NANOSECONDS || info->is_sampled)
        VEC_PUSH(&comparison->remarks, xstrdup("The variation between runs is unknown, so any of these changes may be "
                                               "chance. To measure it, give several recordings a side with --vs."));
}

struct error *comparison_init(struct comparison *comparison)
{
    const struct comparison_side *sides = comparison->sides;
    comparison->spread_factor = spread_factor(sides[BEFORE].run_count, sides[AFTER].run_count);
    CLEANUP(vec_deinit) VEC(const struct recording *) recordings = {0};
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        const struct standing *standing = comparison_standing(comparison, side);
        CLEANUP(free) char *flaw = standing_explain(standing);
        if (standing->kind == STANDING_UNKNOWN)
            return error_new(STATUS_FAILED, "cannot compare: in %s, %s", sides[side].label, flaw);
        if (flaw)
            VEC_PUSH(&comparison->remarks, xformat("%s, %s.", side == BEFORE ? "Before" : "After", flaw));
        for (const struct compared_run *run = sides[side].runs; run < sides[side].runs + sides[side].run_count; run++) {
            VEC_PUSH(&recordings, run->profile->recording);
            comparison->is_estimated |= run->profile->is_estimated;
            if (run->profile->standing.shortfall != UNKNOWN)
                comparison->bound = fmax(comparison->bound, (double)run->profile->standing.shortfall / run->divisor);
        }
    }
    matching_init(&comparison->matching, recordings.items, recordings.count);
    remark_on_variation(comparison);
    return NULL;
}

void comparison_deinit(struct comparison *comparison)
{
    VEC_FOREACH (remark, &comparison->remarks)
        free(*remark);
    vec_deinit(&comparison->remarks);
    matching_deinit(&comparison->matching);
}

/* This is Welford's update, under which runs with equal figures have a spread of exactly zero. */
void change_add(struct change *change, const struct comparison *comparison, enum side side, size_t run,
                struct estimate figure)
{
    const struct comparison_side *runs = &comparison->sides[side];
    double *mean = side == BEFORE ? &change->before : &change->after;
    double divisor = runs->runs[run].divisor, value = (double)figure.value / divisor, distance = value - *mean;
    *mean += distance / (double)(run + 1);
    change->spread += comparison->spread_factor * distance * (value - *mean);
    divisor *= (double)runs->run_count;
    change->variance += figure.variance / (divisor * divisor);
    change->bound = comparison->bound;
}

double change_delta(struct change change)
{
    double delta = change.after - change.before;
    return fabs(delta) <= 1e-15 * fabs(change.before) ? 0 : delta;
}

/* The spread of the runs includes their sampling error, but a few runs can agree by luck. So the larger one counts. */
double change_margin(struct change change)
{
    return fmax(Z_95 * sqrt(change.variance), sqrt(change.spread)) + change.bound;
}

bool change_is_noise(struct change change)
{
    double margin = change_margin(change);
    return margin > 0 && fabs(change_delta(change)) <= margin;
}

double change_percent(struct change change)
{
    return change_delta(change) == 0 ? 0 : 100 * change_delta(change) / fabs(change.before);
}
