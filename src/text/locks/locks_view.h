/* Shows contended locks and deadlocks, for `sonde locks` and for the report. */
#pragma once

#include "analysis/locks/locks.h"
#include "base/json.h"

/* How much to show: this many locks, and stacks of this depth, where 0 is whole. */
struct lock_limits {
    size_t count, depth;
};

void locks_print_text(const struct recording *recording, const struct locks *locks, struct lock_limits limits);
void locks_print_csv(const struct recording *recording, const struct locks *locks, size_t count);

/* Writes the members `deadlocks` and `locks`, which are null if locks were not recorded. With `is_brief`, a lock has
 * only its heaviest waiters and holders, without their frames. */
void locks_write_json(struct json *json, const struct recording *recording, const struct locks *locks, size_t count,
                      bool is_brief);
