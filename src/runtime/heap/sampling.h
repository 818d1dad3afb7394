/* The mathematics of the sampled heap.
 *
 * Every byte allocated is picked with the same small probability, so the gaps between picks are exponential, and a
 * block of `size` bytes is sampled with probability p = 1 - exp(-size / mean). A sample then stands for 1 / p blocks,
 * and adds (1 - p) / p^2 to the variance of their count; for bytes, times size and size squared. */
#pragma once

#include "runtime/runtime.h"

/* The bytes to skip before the next sample. */
uint64_t sampling_gap(uint64_t mean, uint64_t *random);

double sampling_probability(uint64_t size, uint64_t mean);

/* 1 / p, rounded up or down at random so that its mean is kept. */
uint64_t sampling_count(double probability, uint64_t *random);

static inline uint64_t sampling_bytes(uint64_t size, double probability)
{
    return (uint64_t)((double)size / probability + 0.5);
}

static inline double sampling_variance(double probability)
{
    return (1 - probability) / (probability * probability);
}
