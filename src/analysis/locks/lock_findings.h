/* Puts locks into words, in the same way for every view. The caller frees each text. */
#pragma once

#include "analysis/locks/locks.h"
#include "analysis/memory/findings.h"

/* Gives "flush_log (log.c:12) ← write_log ← serve", or a marker such as "[readers]". */
char *lock_party_describe(const struct recording *recording, const struct lock_party *party);

/* Gives "worker-1" or "4 threads"; it is empty if the thread is not known. */
char *lock_party_threads(const struct recording *recording, const struct lock_party *party);

/* Gives "worker-0 (tid 7) waits in transfer (bank.c:25) for acct_b, held by worker-1 (tid 8)". */
char *stuck_wait_describe(const struct recording *recording, const struct stuck_wait *wait);

/* These add findings from `findings->locks`: the first its deadlocks, and the second long waits and contention. */
void deadlock_findings_add(const struct recording *recording, struct findings *findings);
void lock_findings_add(const struct recording *recording, struct findings *findings);

/* Adds a finding if a task of an async executor blocks its thread. It is in async_blocking.c. */
struct error *async_finding_add(const struct recording *recording, const struct selection *selection,
                                struct findings *findings);
