/* The memory ledger of one process: where its resident memory was, over time and at its highest. */
#pragma once

#include "analysis/selection.h"
#include "store/read_memory.h"

enum {
    LEDGER_ROWS = 11
};

struct ledger_row_info {
    const char *key;   /* the member of struct ledger_point, which is also its name in JSON and SQL */
    const char *title; /* "free, held by allocator" */
    const char *meaning;
};

/* These describe the rows that add up to RSS, numbered from 0 up to LEDGER_ROWS. A value may be UNKNOWN. */
const struct ledger_row_info *ledger_row_info(unsigned row);
int64_t ledger_row_value(const struct ledger_point *point, unsigned row);

struct ledger {
    uint32_t process;          /* 0 if no selected process has a reading in the range: then the rest is empty */
    uint32_t process_count;    /* of the selected processes that have readings */
    bool has_unseen_allocator; /* so memory that looks free may be in use */
    ledger_points points;      /* in order of time; about a thousand at most */
    /* These are the highest and the last reading of the range. Their raw sources are known only if they are also the
     * highest and the last of the whole run. */
    struct ledger_reading peak, last;
};

/* Reads the ledger of the selected process with the highest RSS; set `process_id` to get a given one. Only the time
 * range and the processes of the selection apply, and it may be NULL. */
struct error *ledger_read(const struct recording *recording, const struct selection *selection, struct ledger **out);
void ledger_destroy(struct ledger *ledger);
DEFINE_CLEANUP(ledger_destroy, struct ledger *)

/* Fills an initialized `reading` with the process's latest one, if it has any. */
struct error *ledger_read_latest(const struct recording *recording, uint32_t process, struct ledger_reading *reading);

/* Raises `*rss` to the most that any one selected process is known to have had in the range. */
struct error *ledger_raise_to_highest_rss(const struct filter *filter, int64_t *rss);

/* Visits the live heap and the RSS of each selected process, at each checkpoint of the range in turn. */
struct error *memory_levels_read(const struct filter *filter, memory_level_fn *visit, void *context);

/* Gives the share of RSS that has a name, in percent. */
double ledger_explained(const struct ledger_point *point);

/* Gives the reading at which the allocator held the most free memory, or NULL if that was too little to mention. */
const struct ledger_point *ledger_worst_fragmentation(const struct ledger *ledger);
