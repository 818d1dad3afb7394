/* Tells a burst, after which a program goes back to what it did before, from one of a series of stages. */
#pragma once

#include "analysis/time/episodes.h"

/* Compares the functions in which the process spent its CPU time shortly before and shortly after the incident's
 * longest episode. With too few samples to tell, the work counts as the same. */
struct error *same_work_around(const struct filter *filter, const struct incident *incident, bool *out);
