/* All that a running process has counted so far, as a recording. The process is not disturbed, and its region stays
 * whole for later readers: either its recorder makes a checkpoint, or a passive one writes a temporary file. */
#pragma once

#include "record/attach/runtime_link.h"

struct snapshot {
    char *path;
    uint32_t process; /* the id of the process's current image; the file may hold others too */
    char *folder;     /* if the file is temporary */
};

/* The link must exist. Deinit the snapshot even after an error. */
struct error *snapshot_init(struct snapshot *snapshot, const struct runtime_link *link);
void snapshot_deinit(struct snapshot *snapshot);
DEFINE_DEINIT(snapshot_deinit, struct snapshot)

/* Writes the file to `out`, as a finished recording. */
struct error *snapshot_copy(const struct snapshot *snapshot, FILE *out);

/* One reading of the process's ledger, without the cgroup. `live` is the runtime's count of the heap. */
struct error *snapshot_ledger(const struct runtime_link *link, int64_t live, struct ledger_point *ledger);
