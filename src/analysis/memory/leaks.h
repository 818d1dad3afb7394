/* What the leak scans found, by stack. */
#pragma once

#include "analysis/standing.h"
#include "base/intern.h"
#include "base/leak_suppressions.h"
#include "store/read_leaks.h"

struct leak_amount {
    int64_t blocks, bytes;
};

/* A leak is the blocks of one stack and kind, summed over the selected processes and threads. */
struct leak {
    enum leak_kind kind;
    uint32_t stack;
    uint32_t site; /* the stack, cut as CHARGE_SITE does */
    struct leak_amount amount;
    struct leak_amount holds; /* of a direct leak: what is lost indirectly through it */
    double variance;          /* of the bytes, if they come from the sampled heap */
};

struct leak_hits {
    const char *pattern;
    struct leak_amount amount;
};

/* A gap is a selected process that allocated, and has no complete scan. */
struct leak_gap {
    uint32_t process;
    bool was_scanned; /* but the scan could not see everything */
    const char *reason;
};

struct leaks {
    struct standing standing; /* of the lost and the reachable totals */
    uint32_t scanned_count, unscanned_count;
    struct leak_amount totals[LEAK_KINDS]; /* without what is suppressed */
    struct leak_amount suppressed;
    bool has_live; /* some process was not scanned, and its heap was recorded */
    double live_variance;
    VEC(struct leak) items; /* by kind, then largest first, counting what they hold */
    VEC(struct leak_hits) suppressions;
    VEC(struct leak_gap) gaps;

    struct map item_of_group; /* private: process and group -> index in `items` */
    struct interner strings;  /* private */
};

struct leak_block {
    uint64_t address;
    int64_t size;
    uint32_t process;
    uint32_t leak; /* an index in `items` */
};

typedef VEC(struct leak_block) leak_block_vec;

/* A selection's time range and phase do not apply. `suppressions` add to those given while recording. Either may be
 * NULL. */
struct error *leaks_read(const struct recording *recording, const struct selection *selection,
                         const struct suppressions *suppressions, struct leaks **out);
void leaks_destroy(struct leaks *leaks);
DEFINE_CLEANUP(leaks_destroy, struct leaks *)

/* Reads the blocks that the scans listed, in the order of `items` and then largest first. */
struct error *leaks_read_blocks(const struct recording *recording, const struct leaks *leaks, leak_block_vec *out);

/* Gives the sum of what was lost directly and indirectly. */
struct leak_amount leaks_lost(const struct leaks *leaks);
