/* Keeps the samples within their budget by making the old ones coarser.
 *
 * The newest samples, up to a share of the budget, are left alone. In the others, the successive samples of a thread
 * that lie within one grain of time become one, which has their summed weight and the stack of one of them, chosen at
 * random in proportion to its weight. The grain doubles until they fit. Checkpoints are as fine as the coarsest grain,
 * so past that the oldest blocks are dropped. */
#include "base/clock.h"
#include "base/hash.h"
#include "store/writer_private.h"

enum {
    NEWEST_PERCENT = 40,
    THIN_TO_PERCENT = 75,
    SHARE_OF_MAX_SIZE = 4,  /* samples take at most one part in this many of the tables' room */
    JOINED_SAMPLES = 16384, /* blocks are joined up to this size, which compresses better */
    JOINED_GRAINS = 1024,   /* and up to this length, so that the oldest can be dropped in small steps */
};

#define FINEST_GRAIN (16 * NS_PER_MS)
#define COARSEST_GRAIN (1024 * NS_PER_MS)

struct block {
    int64_t id, kind, started, ended, grain, count, bytes;
};

typedef VEC(struct block) block_vec;

static void take_block(sqlite3_stmt *row, void *blocks)
{
    struct block *block = VEC_ADD((block_vec *)blocks);
    int64_t *const columns[] = {&block->id,    &block->kind,  &block->started, &block->ended,
                                &block->grain, &block->count, &block->bytes};
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        *columns[i] = sqlite3_column_int64(row, (int)i);
    block->bytes += SAMPLE_ROW_BYTES;
}

/* Lists the blocks that may be thinned, oldest first. */
static void list_old_blocks(struct store_writer *writer, int64_t budget, block_vec *blocks)
{
    blocks->count = 0;
    store_each(writer,
               "SELECT id, kind, started, ended, grain, count, length(data) FROM sample_block "
               "WHERE length(data) ORDER BY id",
               take_block, blocks);
    int64_t room = budget / 100 * NEWEST_PERCENT;
    while (blocks->count && (room -= VEC_LAST(blocks).bytes) >= 0 && !VEC_LAST(blocks).grain)
        blocks->count--;
}

static bool can_merge(enum sample_kind kind, const struct stored_sample *a, const struct stored_sample *b,
                      int64_t grain)
{
    if (a->key.thread != b->key.thread || a->weight + b->weight > SAMPLE_WEIGHT_MAX)
        return false;
    if (kind == SAMPLES_CPU)
        return a->time / grain == b->time / grain;
    bool is_same = a->key.stack == b->key.stack && a->key.labels == b->key.labels && a->state == b->state;
    return a->time == b->time - b->weight && (a->weight + b->weight <= grain || (is_same && !b->count));
}

static void merge_samples(enum sample_kind kind, int64_t grain, stored_sample_vec *samples)
{
    stored_samples_sort(samples);
    size_t kept = 0;
    VEC_FOREACH (sample, samples) {
        struct stored_sample merged = *sample;
        if (kept && can_merge(kind, &samples->items[kept - 1], sample, grain)) {
            const struct stored_sample *earlier = &samples->items[--kept];
            int64_t weight = earlier->weight + sample->weight;
            uint64_t chance =
                hash_combine((uint64_t)(sample->time + grain), sample->key.thread) % (uint64_t)(weight + 1);
            merged = (int64_t)chance < earlier->weight ? *earlier : *sample;
            merged.time = sample->time;
            merged.weight = weight;
            merged.count = earlier->count + sample->count;
        }
        samples->items[kept++] = merged;
    }
    samples->count = kept;
}

/* Moves a block's samples out of the file. A block that cannot be decoded is left for readers to refuse. */
static bool take_out(struct store_writer *writer, const struct block *block, stored_sample_vec *samples)
{
    sqlite3_stmt *row = store_statement(writer, "SELECT data FROM sample_block WHERE id = ?");
    size_t before = samples->count;
    bool is_read = row && sqlite3_bind_int64(row, 1, block->id) == SQLITE_OK && sqlite3_step(row) == SQLITE_ROW;
    const void *data = is_read ? sqlite3_column_blob(row, 0) : NULL;
    is_read = data && sample_block_decode((enum sample_kind)block->kind, block->started, data,
                                          (size_t)sqlite3_column_bytes(row, 0), samples);
    store_check(writer, sqlite3_reset(row));
    if (is_read)
        STORE_EXEC(writer, "DELETE FROM sample_block WHERE id = ?", SQL_INT(block->id));
    else
        samples->count = before;
    return is_read;
}

static void coarsen(struct store_writer *writer, const block_vec *blocks, enum sample_kind kind, int64_t grain)
{
    CLEANUP(vec_deinit) stored_sample_vec samples = {0};
    const struct block *first = NULL;
    VEC_FOREACH (block, blocks) {
        if (block->kind != kind || block->grain >= grain)
            continue;
        if (first && (block->count > JOINED_SAMPLES - (int64_t)samples.count ||
                      block->ended > first->started + JOINED_GRAINS * grain)) {
            merge_samples(kind, grain, &samples);
            samples_write_block(writer, first->id, kind, grain, &samples);
            first = NULL;
        }
        if (take_out(writer, block, &samples) && !first)
            first = block;
    }
    merge_samples(kind, grain, &samples);
    samples_write_block(writer, first ? first->id : 0, kind, grain, &samples);
}

static void drop_oldest(struct store_writer *writer, const block_vec *blocks, int64_t excess)
{
    int64_t last = 0;
    for (size_t i = 0; i < blocks->count && excess > 0; i++) {
        excess -= blocks->items[i].bytes;
        last = blocks->items[i].id;
    }
    STORE_EXEC(writer,
               "UPDATE sample_block SET data = NULL, count = 0, started = 0, "
               "ended = (SELECT max(ended) FROM sample_block WHERE id <= ?1) WHERE id = ?1",
               SQL_INT(last));
    STORE_EXEC(writer, "DELETE FROM sample_block WHERE id < ?", SQL_INT(last));
}

void samples_thin(struct store_writer *writer)
{
    int64_t budget = writer->samples.budget;
    if (writer->max_size)
        budget = MIN(budget, (int64_t)writer_room_for_tables(writer) / SHARE_OF_MAX_SIZE);
    if (!budget || writer->samples.bytes <= budget)
        return;
    CLEANUP(vec_deinit) block_vec blocks = {0};
    list_old_blocks(writer, budget, &blocks);
    int64_t target = budget / 100 * THIN_TO_PERCENT, grain = FINEST_GRAIN;
    VEC_FOREACH (block, &blocks)
        grain = MIN(MAX(grain, block->grain), COARSEST_GRAIN);
    for (; grain <= COARSEST_GRAIN && writer->samples.bytes > target; grain *= 2) {
        for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
            coarsen(writer, &blocks, kind, grain);
        writer->samples.bytes = samples_measure(writer);
        list_old_blocks(writer, budget, &blocks);
    }
    if (writer->samples.bytes > target) {
        drop_oldest(writer, &blocks, writer->samples.bytes - target);
        writer->samples.bytes = samples_measure(writer);
    }
}
