/* Says what the user's code was calling when its cost arose. */
#pragma once

#include "analysis/group.h"

/* Turns a profile of recorded stacks into one of the filter's, which must charge to sites. Several entries may then
 * have one stack. For each key of `by`, this gives the function that more than half of the key's own weight went
 * through, as own_callee() names it, or else 0. The caller frees the result. */
uint32_t *profile_cut_at_sites(struct profile *profile, const struct filter *filter, enum group_by by);
