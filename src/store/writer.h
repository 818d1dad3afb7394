/* Writes a recording. One transaction is always open; store_commit() makes it a checkpoint and opens the next.
 *
 * Errors stick, as on a FILE: after the first, writes do nothing, store_commit() returns the error, and the file stays
 * as its last checkpoint left it. While it is written the file is in WAL mode, so others may read it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "store/counters.h"
#include "store/unknown.h"

struct error;
struct store_writer;

enum store_disposition {
    STORE_CREATE,  /* fail if the file exists */
    STORE_REPLACE, /* the old file stays at the path until the first commit */
    STORE_APPEND,  /* continue the recording, or create it */
};

/* What a new file is laid out for. Either holds any recording. */
enum store_scale {
    STORE_FEW_ROWS,  /* small pages, as every table takes at least one */
    STORE_MANY_ROWS, /* large pages, which take fewer system calls to write */
};

struct error *store_writer_create(const char *path, enum store_disposition disposition, enum store_scale scale,
                                  struct store_writer **out);

/* The recording has really begun. A writer destroyed before this leaves the path as it found it. */
void store_writer_confirm(struct store_writer *writer);

/* Drops what is not committed and leaves one plain file, if every reader lets go of it within a second. */
void store_writer_destroy(struct store_writer *writer);

/* Thin old checkpoints to keep the file within this many bytes; 0 is no limit. A table with a column `checkpoint` in
 * its primary key must hold running totals: of merged checkpoints, thinning keeps the latest row for each key. */
void store_set_max_size(struct store_writer *writer, uint64_t bytes);

/* Whether the file is over its limit with nothing left to thin. */
bool store_is_oversized(const struct store_writer *writer);

/* ---- Stacks, counters and checkpoints ---- */

/* The id of the stack that is `parent` (0 at a root) calling `location`. */
uint32_t store_stack(struct store_writer *writer, uint32_t parent, uint32_t location);

void store_add(struct store_writer *writer, struct store_key key, const struct store_counters *change);

/* Stacks and counters are written in batches. This writes those that wait. */
void store_flush(struct store_writer *writer);

/* The id that the open transaction will have as a checkpoint. */
int64_t store_checkpoint_id(const struct store_writer *writer);

struct error *store_commit(struct store_writer *writer, int64_t time);

/* False while readers keep the log from being emptied, and it has used up its share of the size limit. Put off every
 * checkpoint that can wait, and ask again soon. */
bool store_can_commit(struct store_writer *writer);

/* Commits without making a checkpoint: only while no counters have been added since the last. */
struct error *store_save(struct store_writer *writer);
