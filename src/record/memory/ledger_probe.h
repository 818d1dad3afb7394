/* Takes one reading of the memory ledger: of a running process, or from what the runtime saved as it exited. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "record/collector.h"
#include "record/memory/ledger_split.h"

/* Reads any process, as far as it can be seen from outside. Errors have STATUS_NO_PROCESS or STATUS_NOT_PERMITTED. */
struct error *ledger_probe_process(pid_t pid, struct ledger_reading *reading);

/* These two leave out the time and the cgroup. `live` is the heap at the last checkpoint. The texts are cut up. */
struct error *ledger_probe_image(struct image *image, int64_t live, struct ledger_reading *reading);
void ledger_probe_exit(struct image *image, int64_t live, char *smaps, const char *rollup,
                       struct ledger_reading *reading);

/* Returns what an image's region says of its heap now. It makes no system call. */
struct heap_facts ledger_probe_facts(struct image *image);

/* Returns the kernel's running count of resident bytes, which is cheap and may lag a little, or UNKNOWN if the process
 * is gone. */
int64_t ledger_quick_rss(pid_t pid);
