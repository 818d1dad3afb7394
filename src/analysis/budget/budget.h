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

/* A culprit is a group of stacks with the same function names, with its part of a figure that broke a rule. If the
 * recording has tidy stacks, only the names that people see need be the same. */
struct culprit {
    uint32_t stack, site; /* the heaviest of them, and where people see it begin */
    int64_t heaviest;     /* the weight of that one */
    double value;
    double excess; /* the value, less the base's for a relative rule */
};

/* The result of one rule. Its figures are per iteration if the rule is. */
struct judgement {
    const struct rule *rule;
    enum outcome outcome;
    struct standing standing; /* of the value */
    struct error *error;      /* why it could not be checked; the figures below are then 0 */
    double value, limit;
    double low,
        high; /* the 95% interval of sampling, or else the value; for rss and elapsed, `low` is without overhead */
    double at_most; /* `high` with all that may be missing; NAN if nothing limits that */
    bool is_estimated;
    double base;                            /* of a relative rule */
    struct culprit culprits[MOST_CULPRITS]; /* of a broken rule, the largest excess first */
    size_t culprit_count;
};

/* `base` may be NULL unless the rule is relative. The rule narrows `selection` further. */
struct judgement budget_judge(const struct rule *rule, const struct recording *recording, const struct recording *base,
                              const struct selection *selection);
void judgement_deinit(struct judgement *judgement);

/* Gives "pass", "fail" or "error". */
const char *outcome_name(enum outcome outcome);

/* These give text for people. The first compares the figure with its limit, or says why there is no figure, and the
 * second shows a culprit with its callers. The caller frees the text. It holds the program's names, and needs
 * escaping. */
char *judgement_describe(const struct judgement *judgement);
char *culprit_describe(const struct judgement *judgement, const struct culprit *culprit,
                       const struct recording *recording);
