/* Measures what a rule can bound although no stack has a share of it: resident memory and elapsed time. */
#pragma once

#include "analysis/budget/rule.h"
#include "analysis/standing.h"

struct whole_measure {
    double value;
    double overhead; /* this much of the value may be Sonde's own doing */
    struct standing standing;
};

/* `rss` is the highest of the largest selected process, as `peak` is. `elapsed` is the life of the program, or of the
 * longest-lived selected process, or the sum of a phase's repetitions. */
struct error *whole_measure_take(const struct rule *rule, const struct recording *recording, struct selection selection,
                                 struct whole_measure *out);
