/* Judges a recording by a rule. What cannot be shown to hold never passes. */
#pragma once

#include "analysis/budget/rule.h"
#include "analysis/profile.h"

enum outcome {
    OUTCOME_PASS,
    OUTCOME_FAIL,
    OUTCOME_ERROR, /* it could not be checked */
};

enum {
    MOST_CULPRITS = 5
};

/* Stacks with the same function names, and their part of the figure. */
struct culprit {
    uint32_t stack; /* the heaviest of them */
    double value;
    double excess; /* the value, less the base's for a relative rule */
};

/* Figures are per iteration if the rule is. */
struct judgement {
    const struct rule *rule;
    enum outcome outcome;
    struct standing standing; /* of the value */
    struct error *error;      /* why it could not be checked; the figures below are then 0 */
    double value, limit;
    double low, high; /* the 95% interval of sampling; both equal the value if it is not sampled */
    double at_most;   /* `high` with all that may be missing; NAN if nothing limits that */
    bool is_estimated;
    double base;                            /* of a relative rule */
    struct culprit culprits[MOST_CULPRITS]; /* of a broken rule, the largest excess first */
    size_t culprit_count;
};

/* `base` may be NULL unless the rule is relative. The rule narrows `selection` further. */
struct judgement budget_judge(const struct rule *rule, const struct recording *recording, const struct recording *base,
                              const struct selection *selection);
void judgement_deinit(struct judgement *judgement);

/* "pass", "fail" or "error". */
const char *outcome_name(enum outcome outcome);

/* Lines for people: the figure against its limit, or why there is none; and one of the culprits with its callers. The
 * caller frees them. They hold the program's names, and need escaping. */
char *judgement_describe(const struct judgement *judgement);
char *culprit_describe(const struct judgement *judgement, const struct culprit *culprit,
                       const struct recording *recording);
