/* Keeps a long recording quick to open and within its size: the keyframe, and the thinning of old checkpoints.
 *
 * Both only add up rows of `change`, whose columns all sum, so every total and the peak stay exact. */
#include "store/writer_private.h"

#include <malloc.h>

#include "base/vec.h"

enum {
    KEYFRAME_MIN_ROWS = 200000,    /* fewer than this are read in a moment */
    KEYFRAME_MIN_CHECKPOINTS = 16, /* in fewer, a key cannot have stood often enough to matter */
    THIN_AT_PERCENT = 80,          /* of the tables' room; the rest is room for merging, and for the next checkpoint */
    THIN_TO_PERCENT = 60, /* of the limit */
};

#define KEY "thread, phase, stack"

struct checkpoint {
    int64_t id, time;
};

typedef VEC(struct checkpoint) checkpoint_vec;

struct thinning {
    struct store_writer *writer;
    VEC(sqlite3_stmt *) carries;
};

void store_set_max_size(struct store_writer *writer, uint64_t bytes)
{
    writer->max_size = bytes;
}

bool store_is_oversized(const struct store_writer *writer)
{
    return writer->is_oversized;
}

void history_resume(struct store_writer *writer)
{
    writer->keyframe_checkpoint = store_run(writer, "SELECT checkpoint FROM keyframe_state");
    writer->keyframe_rows = store_run(writer, "SELECT count(*) FROM keyframe");
    writer->rows_since_keyframe = STORE_EXEC(writer, "SELECT count(*) FROM change WHERE id >= (? + 1) << 32",
                                             SQL_INT(writer->keyframe_checkpoint));
}

static void renew_keyframe(struct store_writer *writer)
{
    int64_t last_old = store_run(writer, "SELECT max(rowid) FROM keyframe");
    STORE_EXEC(writer,
               "INSERT INTO keyframe SELECT max(id), " KEY STORE_COUNTER_SUMS " FROM (SELECT * FROM keyframe UNION ALL "
               "SELECT * FROM change WHERE id >= (? + 1) << 32) GROUP BY " KEY,
               SQL_INT(writer->keyframe_checkpoint));
    writer->keyframe_rows = sqlite3_changes(writer->database);
    STORE_EXEC(writer, "DELETE FROM keyframe WHERE rowid <= ?", SQL_INT(last_old));
    STORE_EXEC(writer, "UPDATE keyframe_state SET checkpoint = ?", SQL_INT(writer->checkpoint));
    writer->keyframe_checkpoint = writer->checkpoint;
    writer->rows_since_keyframe = 0;
    malloc_trim(0); /* the sort held every row */
}

static int64_t used_bytes(struct store_writer *writer)
{
    return store_run(writer, "SELECT (page_count - freelist_count) * page_size "
                             "FROM pragma_page_count, pragma_freelist_count, pragma_page_size");
}

static void take_checkpoint(sqlite3_stmt *row, void *list)
{
    VEC_PUSH((checkpoint_vec *)list, (struct checkpoint){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)});
}

/* For each table of running totals, two statements that keep its latest rows of the checkpoints from ?1 to ?2. */
static const char list_carries[] =
    "SELECT printf('INSERT OR IGNORE INTO \"%w\" SELECT %s FROM \"%w\" WHERE checkpoint >= ?1 AND checkpoint < ?2 "
    "ORDER BY checkpoint DESC', t.name, (SELECT group_concat(iif(name = 'checkpoint', '?2', printf('\"%w\"', name))) "
    "FROM pragma_table_info(t.name)), t.name), "
    "printf('DELETE FROM \"%w\" WHERE checkpoint >= ?1 AND checkpoint < ?2', t.name) "
    "FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.name = 'checkpoint' AND c.pk";

static void take_carries(sqlite3_stmt *row, void *context)
{
    struct thinning *thinning = context;
    for (int column = 0; column < 2; column++)
        store_check(thinning->writer, sqlite3_prepare_v2(thinning->writer->database, store_column_text(row, column), -1,
                                                         VEC_ADD(&thinning->carries), NULL));
}

/* Merges the checkpoints from `first` into `last`. The sums take ids after those of `last`, which then go. */
static void merge(const struct thinning *thinning, int64_t first, int64_t last)
{
    struct store_writer *writer = thinning->writer;
    int64_t top = STORE_EXEC(writer, "SELECT max(?1 << 32, coalesce(max(id), 0)) FROM change WHERE id < (?1 + 1) << 32",
                             SQL_INT(last));
    STORE_EXEC(writer,
               "INSERT INTO change SELECT ?2 + row_number() OVER (), " KEY STORE_COUNTER_SUMS
               " FROM change WHERE id BETWEEN ?1 << 32 AND ?2 GROUP BY " KEY,
               SQL_INT(first), SQL_INT(top));
    STORE_EXEC(writer, "DELETE FROM change WHERE id BETWEEN ? << 32 AND ?", SQL_INT(first), SQL_INT(top));
    STORE_EXEC(writer, "DELETE FROM checkpoint WHERE id >= ? AND id < ?", SQL_INT(first), SQL_INT(last));
    VEC_FOREACH (carry, &thinning->carries) {
        if (writer->has_failed)
            return;
        sqlite3_bind_int64(*carry, 1, first);
        sqlite3_bind_int64(*carry, 2, last);
        store_check(writer, sqlite3_step(*carry));
        sqlite3_reset(*carry);
    }
}

/* Leaves the newest quarter of the checkpoints alone, and at most half as many of the others, evenly spaced in time.
 * Nothing merges across the keyframe, which must stand at a checkpoint. False if nothing could be merged. */
static bool thin_once(const struct thinning *thinning)
{
    struct store_writer *writer = thinning->writer;
    CLEANUP(vec_deinit) checkpoint_vec all = {0};
    store_each(writer, "SELECT id, time FROM checkpoint ORDER BY id", take_checkpoint, &all);
    size_t old = all.count - all.count / 4;
    if (old < 2)
        return false;
    uint64_t origin = (uint64_t)all.items[0].time;
    uint64_t width = ((uint64_t)all.items[old - 1].time - origin) / (old / 2) + 1;
    bool merged = false;
    for (size_t first = 0, last = 0; last < old && width; last++) {
        const struct checkpoint *at = &all.items[last];
        if (last + 1 < old && at->id != writer->keyframe_checkpoint &&
            ((uint64_t)at[0].time - origin) / width == ((uint64_t)at[1].time - origin) / width)
            continue;
        if (first < last)
            merge(thinning, all.items[first].id, at->id);
        merged |= first < last;
        first = last + 1;
    }
    return merged && !writer->has_failed;
}

static void thin(struct store_writer *writer)
{
    int64_t percent = (int64_t)(writer_room_for_tables(writer) / 100), size = used_bytes(writer);
    if (size <= MAX(percent * THIN_AT_PERCENT, writer->thin_above))
        return;
    struct thinning thinning = {.writer = writer};
    store_each(writer, list_carries, take_carries, &thinning);
    /* One round halves the old checkpoints. More are worth their loss only if the limit itself is near. */
    while (thin_once(&thinning)) {
        size = used_bytes(writer);
        if ((uint64_t)size <= writer->max_size / 100 * THIN_TO_PERCENT)
            break;
    }
    VEC_FOREACH (carry, &thinning.carries)
        sqlite3_finalize(*carry);
    vec_deinit(&thinning.carries);
    writer->is_oversized = (uint64_t)size > writer->max_size;
    /* What cannot be thinned is not gone through again at every checkpoint. */
    writer->thin_above = size + size / 10;
}

void history_maintain(struct store_writer *writer)
{
    /* Rows that may each have a stack of their own would only be copied. */
    if (writer->rows_since_keyframe > KEYFRAME_MIN_ROWS + 2 * writer->keyframe_rows + writer->last_stack &&
        writer->checkpoint >= writer->keyframe_checkpoint + KEYFRAME_MIN_CHECKPOINTS)
        renew_keyframe(writer);
    if (writer->max_size)
        thin(writer);
}
