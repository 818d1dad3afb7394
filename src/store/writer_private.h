/* What the files of the store's writer share. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "base/vec.h"
#include "store/checksum.h"
#include "store/claim.h"
#include "store/statement.h"
#include "store/write_counts.h"
#include "store/write_samples.h"
#include "store/write_stacks.h"

/* The latest id of each kind of row that the store numbers. */
struct store_ids {
    int64_t run, trace_block;
    uint32_t process, thread, phase, notice, trace_site, label_set;
};

/* What is known while readers keep a log that has outgrown its share of the size limit from being emptied. */
struct pinned_log {
    bool is_pinned;
    int changes;    /* sqlite3_total_changes() at the latest commit */
    sqlite3 *probe; /* a second connection, which can try to copy the log while the first has a transaction open */
};

struct store_writer {
    struct store_claim claim;
    struct checksums checksums;
    struct pinned_log log;
    uint64_t blank_size; /* of a recording with no rows */
    sqlite3 *database;
    struct map statements; /* by the address of their SQL */
    bool has_failed;
    struct error *failure; /* until store_commit() hands it over */

    struct store_ids last;
    struct map notices;    /* their ids, by a hash of process, kind and message */
    struct map label_sets; /* their ids, by a hash of their text */

    int64_t checkpoint;
    struct count_writer counts;
    struct stack_writer stacks;
    struct stack_lists sites; /* the rows of `site_gain` that wait */
    struct buffer frames;     /* packed rows of `frame` that wait */
    struct sample_writer samples;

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
/* Finalizes the prepared statements. They are prepared again when they are next used. */
void writer_forget_statements(struct store_writer *writer);
/* Frees what was kept for writing rows. */
void writer_deinit_rows(struct store_writer *writer);

/* The size that thinning keeps the tables well below. It is little more than half of the limit, because one transaction
 * that thins may rewrite nearly every page, and each of those is then in both the file and the log. */
static inline uint64_t writer_room_for_tables(const struct store_writer *writer)
{
    return MIN(writer->max_size, (writer->max_size + writer->blank_size) / 2);
}

/* Fills a blank recording with the rows of one of an earlier format. Call it inside a transaction. */
struct reader;
struct error *writer_upgrade(struct store_writer *writer, struct reader *old);

/* frames.c */
void frames_flush(struct store_writer *writer);

/* write_sites.c */
void sites_flush(struct store_writer *writer);

/* history.c */
void history_resume(struct store_writer *writer);
/* Renews the keyframe and thins, as far as either is due. */
void history_maintain(struct store_writer *writer);
