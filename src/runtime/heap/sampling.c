#include "runtime/heap/sampling.h"

/* The runtime links libc alone, so it has its own log and exp. Both are good to about twelve digits. */

static double uniform(uint64_t *random)
{
    return (double)(random_next(random) >> 11) * 0x1p-53;
}

/* For x in (0, 1]: ln x = 2 atanh((x - 1) / (x + 1)), once x has been doubled into (0.7, 1.4]. */
static double natural_log(double x)
{
    static const double ln2 = 0.6931471805599453;
    int doublings = 0;
    for (; x <= 0.7; doublings++)
        x *= 2;
    double ratio = (x - 1) / (x + 1), sum = 0;
    for (int odd = 15; odd >= 1; odd -= 2)
        sum = sum * ratio * ratio + 1.0 / odd;
    return 2 * ratio * sum - doublings * ln2;
}

/* 1 - exp(-x), by its series for a small x, and then by 1 - exp(-2x) = q (2 - q) where q = 1 - exp(-x). */
static double one_minus_exp(double x)
{
    if (x > 40)
        return 1;
    int halvings = 0;
    for (; x > 1.0 / 64; halvings++)
        x /= 2;
    double q = 0;
    for (int n = 6; n >= 1; n--)
        q = x / n * (1 - q);
    while (halvings--)
        q *= 2 - q;
    return q;
}

uint64_t sampling_gap(uint64_t mean, uint64_t *random)
{
    double gap = -natural_log(1 - uniform(random)) * (double)mean;
    return gap < 0x1p62 ? (uint64_t)gap : UINT64_C(1) << 62;
}

double sampling_probability(uint64_t size, uint64_t mean)
{
    return one_minus_exp((double)size / (double)mean);
}

uint64_t sampling_count(double probability, uint64_t *random)
{
    return (uint64_t)(1 / probability + uniform(random));
}
