/* A profile in order of time, for viewers that draw one. Each thread and stack adds up to just what the profile says.
 */
#pragma once

#include "analysis/profile.h"
#include "analysis/time/samples.h"

/* Gives the samples behind a profile of this selection, by thread and then by time.
 *
 * Where the samples are not the very source of the totals, as for wall time or after thinning, the weights of each
 * stack are scaled to its total. What has no sample at all comes last in its thread, with the count 0. That is
 * everything for a metric whose samples have no time. Weights can then be negative. */
struct error *profile_in_time_order(const struct profile *profile, const struct selection *selection, sample_vec *out);
