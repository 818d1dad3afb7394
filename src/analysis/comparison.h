/* What `sonde diff` compares: two sides, each with one or more runs of a program. It also tells whether a difference
 * between the sides is larger than chance alone would make it. */
#pragma once

#include "analysis/names/matching.h"
#include "analysis/profile.h"

enum side {
    BEFORE,
    AFTER,
    SIDE_COUNT,
};

struct compared_run {
    const struct profile *profile;
    double divisor; /* 1, or the iterations or seconds that every value is divided by */
};

struct comparison_side {
    const struct compared_run *runs;
    size_t run_count;
    const char *label; /* names the files, and the time range */
};

struct comparison {
    /* The caller sets these, and then calls comparison_init(). */
    struct comparison_side sides[SIDE_COUNT];
    enum metric metric;
    const char *per; /* what the divisors stand for, such as "per iteration"; NULL if all are 1 */
    const struct selection *selection;

    /* This turns the squared distances of the runs from their side's mean into the square of a 95% margin. It is 0
     * with one run a side. */
    double spread_factor;
    double bound;             /* how far the figures of any run may fall short of the truth, as a peak's can */
    struct matching matching; /* the names that functions have in every view */
    bool is_estimated;        /* some run has a sampled heap */
    VEC(char *) remarks;      /* sentences that every view must show; they may hold the program's names */
};

/* Fails if the metric is unknown in any run, since no change can then be given. Deinit it even after an error. */
struct error *comparison_init(struct comparison *comparison);
void comparison_deinit(struct comparison *comparison);
DEFINE_DEINIT(comparison_deinit, struct comparison)

/* Gives the standing of the side's least sound run. */
const struct standing *comparison_standing(const struct comparison *comparison, enum side side);

/* A figure on both sides. Each is the mean of its side's runs, after their division. */
struct change {
    double before, after;
    double variance; /* that sampling gives their difference; 0 when both are exact */
    double spread;   /* the square of the margin that follows from the variation between runs */
    double bound;    /* the comparison's */
};

/* Adds one run's figure. Call it for each run of a side in turn. It may be left out while the figures are all zero. */
void change_add(struct change *change, const struct comparison *comparison, enum side side, size_t run,
                struct estimate figure);

/* Gives 0 for what is only the rounding of a division. */
double change_delta(struct change change);

/* Gives half the width of the difference's 95% interval. web/model/comparison.js does the same for the page. */
double change_margin(struct change change);

/* Whether sampling, or the variation between runs, could have made the difference. */
bool change_is_noise(struct change change);

/* Gives the difference as a percentage of the value before. It is infinite if that was 0. */
double change_percent(struct change change);
