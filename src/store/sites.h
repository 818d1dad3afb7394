/* The slots of the table site_count: histograms of block size and lifetime, and realloc chains. */
#pragma once

#include <stdint.h>

enum {
    SITE_SIZE_CLASSES = 28,     /* class N: at most 8 << N bytes; the last has no upper limit */
    SITE_LIFETIME_CLASSES = 12, /* class N: under 100 ns * 10^N; the last has no upper limit */
    SITE_LONGEST_CHAIN_CAP = 1023,
};

enum site_slot {
    SITE_SIZES = 0,
    SITE_LIFETIMES = SITE_SIZES + SITE_SIZE_CLASSES,         /* of freed blocks, from a weighted sample of them */
    SITE_REGROWTHS = SITE_LIFETIMES + SITE_LIFETIME_CLASSES, /* reallocs to a larger size */
    SITE_REGROWN_BYTES, /* the old sizes of those: the most that they can have copied */
    SITE_CHAINS,        /* regrowths of a block that had not been grown before */
    SITE_LONGEST_CHAIN, /* a maximum, where the others are sums */
    SITE_SLOTS,
};
