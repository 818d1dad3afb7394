/* What the files of the store's writer share. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "base/vec.h"
#include "store/claim.h"
#include "store/statement.h"

enum {
    STORE_BATCH_ROWS = 32, /* rows to one INSERT */
    STORE_FIRST_CHILDREN = 2,
};

struct pending_change {
    struct store_key key;
    struct store_counters counters;
};

struct pending_changes {
    struct pending_change rows[STORE_BATCH_ROWS];
    size_t count;
};

struct first_children {
    uint32_t locations[STORE_FIRST_CHILDREN], ids[STORE_FIRST_CHILDREN];
};

/* The latest id of each kind of row that the store numbers. */
struct store_ids {
    int64_t run, trace_block;
    uint32_t process, thread, phase, notice, trace_site;
};

struct store_writer {
    struct store_claim claim;
    sqlite3 *database;
    struct map statements; /* by the address of their SQL */
    bool has_failed;
    struct error *failure; /* until store_commit() hands it over */

    struct store_ids last;
    struct map notices; /* their ids, by a hash of process, kind and message */

    int64_t checkpoint;
    uint32_t sequence;
    struct pending_changes common, full;

    VEC(struct first_children) first_children; /* of the latest stacks, in the order of their ids */
    struct map other_children;                 /* ids by (parent, location) */
    uint32_t last_stack;
    uint64_t new_stacks[STORE_BATCH_ROWS]; /* the keys of the last ids */
    size_t new_stack_count;

    uint64_t max_size;
    bool is_oversized;
    int64_t keyframe_checkpoint, keyframe_rows;
    int64_t rows_since_keyframe;
    int64_t thin_above; /* the size below which thinning is not tried again */
};

/* NULL once the writer has failed. */
sqlite3_stmt *store_statement(struct store_writer *writer, const char *sql);

static inline int64_t store_run(struct store_writer *writer, const char *sql)
{
    return store_exec(writer, sql, NULL, 0);
}

/* Prepares to add rows to a file that already holds a recording. */
void writer_resume(struct store_writer *writer);
/* Frees the prepared statements, and all else that was kept for writing rows. */
void writer_deinit_rows(struct store_writer *writer);

/* history.c */
void history_resume(struct store_writer *writer);
/* Renews the keyframe and thins, as far as either is due. */
void history_maintain(struct store_writer *writer);
