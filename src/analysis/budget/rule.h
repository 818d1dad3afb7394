/* The rules of a budget, as people write them:
 *
 *     METRIC [in FUNCTION_GLOB] [during PHASE] [with KEY=GLOB] [per iteration] <= LIMIT    # a comment
 */
#pragma once

#include "analysis/metric.h"
#include "base/vec.h"

enum rule_subject {
    SUBJECT_METRIC,
    SUBJECT_RSS,
    SUBJECT_ELAPSED,
};

struct rule {
    char *text;   /* without its comment */
    char *origin; /* "budget.txt:3" or "rule 2" */
    enum rule_subject subject;
    enum metric metric;     /* for another subject, a metric with the same unit */
    char *function, *phase; /* may be NULL */
    VEC(char *) labels;     /* each is KEY=GLOB */
    bool per_iteration;
    bool is_relative; /* `limit` is a percentage above the base's figure, and not a value in the metric's unit */
    double limit;
};

typedef VEC(struct rule) rule_vec;

/* These add to `rules`. A line that is blank or only a comment adds nothing. A line that is not a rule is a usage
 * error, which names `origin`. */
struct error *rules_parse_line(const char *line, const char *origin, rule_vec *rules);
struct error *rules_read_file(const char *path, rule_vec *rules);

const char *rule_metric_name(const struct rule *rule);

void rules_deinit(rule_vec *rules);
DEFINE_DEINIT(rules_deinit, rule_vec)
