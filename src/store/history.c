/* Keeps a long recording quick to open and within its size, in two ways.
 *
 * The keyframe is the sum of all counters up to a recent checkpoint, and is renewed when many rows have come since.
 * Thinning merges old checkpoints into their neighbours. Both only add up counters, so every total stays exact. */
#include "store/writer_private.h"

#include <malloc.h>

#include "base/vec.h"

enum {
    KEYFRAME_MIN_ROWS = 200000,    /* fewer than this are read in a moment */
    KEYFRAME_MIN_CHECKPOINTS = 16, /* in fewer, a key cannot have stood often enough to matter */
    THIN_AT_PERCENT = 80,          /* of the tables' room; the rest is room for merging, and for the next checkpoint */
    THIN_TO_PERCENT = 60,          /* of the limit */
};

/* The rows of the batches whose ids lie between ?1 and ?2, or between ?3 and ?4. */
#define ROWS "batch b CROSS JOIN counts c ON c.id BETWEEN b.first AND b.last "
#define IN_RANGES "WHERE b.id BETWEEN ?1 AND ?2 OR b.id BETWEEN ?3 AND ?4"

/* Ids of batches, with both ends included. */
struct range {
    int64_t first, last;
};

static const struct range no_batches = {1, 0};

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

static int64_t count_rows(struct store_writer *writer, struct range range)
{
    return STORE_EXEC(writer, "SELECT sum(last - first + 1) FROM batch WHERE id BETWEEN ? AND ?", SQL_INT(range.first),
                      SQL_INT(range.last));
}

void history_resume(struct store_writer *writer)
{
    writer->keyframe_checkpoint = store_run(writer, "SELECT checkpoint FROM keyframe_state") & INT32_MAX;
    writer->keyframe_rows = count_rows(writer, (struct range){0, first_batch_of(1) - 1});
    writer->rows_since_keyframe =
        count_rows(writer, (struct range){first_batch_of(writer->keyframe_checkpoint + 1), INT64_MAX});
}

/* The ids that the batches of these checkpoints take up so far. The range is empty if there are none. */
static struct range batches_of(struct store_writer *writer, int64_t first, int64_t last)
{
    int64_t top =
        STORE_EXEC(writer, "SELECT coalesce(max(id), -1) FROM batch WHERE id < ?", SQL_INT(first_batch_of(last + 1)));
    return (struct range){first_batch_of(first), top};
}

static void read_sum(sqlite3_stmt *sums, int column, unsigned slot, struct stack_gain *row)
{
    bool is_real = sqlite3_column_type(sums, column) == SQLITE_FLOAT;
    row->reals |= (unsigned)is_real << slot;
    row->values[slot] = is_real ? (union gain_value){.real = sqlite3_column_double(sums, column)}
                                : (union gain_value){.whole = sqlite3_column_int64(sums, column)};
}

/* Adds up the rows of two ranges by key, and writes the sums as new batches from the id `target` on. Returns how many
 * rows that makes. SQLite has read and sorted every old row before it gives the first sum. */
static int64_t write_sums(struct store_writer *writer, struct range one, struct range other, int64_t target)
{
    sqlite3_stmt *sums = store_statement(
        writer, "SELECT thread, phase, labels, kind, s.value, sum(v0), sum(v1), sum(v2), sum(v3), sum(v4), sum(v5) "
                "FROM " ROWS "CROSS JOIN json_each(c.stacks) s " IN_RANGES " GROUP BY 1, 2, 3, 4, 5");
    if (!sums)
        return 0;
    const int64_t bounds[] = {one.first, one.last, other.first, other.last};
    for (size_t i = 0; i < COUNT_OF(bounds); i++)
        sqlite3_bind_int64(sums, (int)i + 1, bounds[i]);
    CLEANUP(count_writer_deinit) struct count_writer counts = {.next_batch = target};
    while (sqlite3_step(sums) == SQLITE_ROW) {
        struct stack_gain row = {(uint32_t)sqlite3_column_int64(sums, 0), (uint32_t)sqlite3_column_int64(sums, 1),
                                 (uint32_t)sqlite3_column_int64(sums, 2), (uint16_t)sqlite3_column_int(sums, 3)};
        for (unsigned slot = 0; slot < COUNTER_SLOTS; slot++)
            read_sum(sums, 5 + (int)slot, slot, &row);
        counts_add_row(writer, &counts, &row, (uint32_t)sqlite3_column_int64(sums, 4));
    }
    store_check(writer, sqlite3_reset(sums));
    counts_flush(writer, &counts);
    return counts.row_count;
}

static void delete_batches(struct store_writer *writer, struct range range)
{
    STORE_EXEC(writer, "DELETE FROM counts WHERE id IN (SELECT c.id FROM " ROWS IN_RANGES ")", SQL_INT(range.first),
               SQL_INT(range.last), SQL_INT(no_batches.first), SQL_INT(no_batches.last));
    STORE_EXEC(writer, "DELETE FROM batch WHERE id BETWEEN ? AND ?", SQL_INT(range.first), SQL_INT(range.last));
}

static void renew_keyframe(struct store_writer *writer)
{
    /* The old and the new keyframe exist side by side for a moment, so they take turns at two halves of the ids. */
    const int64_t half = first_batch_of(1) / 2;
    struct range old = batches_of(writer, 0, 0);
    old.first = old.last < half ? 0 : half;
    struct range later = {first_batch_of(writer->keyframe_checkpoint + 1), INT64_MAX};
    writer->keyframe_rows = write_sums(writer, old, later, half - old.first);
    delete_batches(writer, old);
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
    struct range old = batches_of(writer, first, last);
    write_sums(writer, old, no_batches, MAX(old.last + 1, first_batch_of(last)));
    delete_batches(writer, old);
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
    if (writer->rows_since_keyframe > KEYFRAME_MIN_ROWS + 2 * writer->keyframe_rows + writer->stacks.last &&
        writer->checkpoint >= writer->keyframe_checkpoint + KEYFRAME_MIN_CHECKPOINTS)
        renew_keyframe(writer);
    if (writer->max_size)
        thin(writer);
}
