#include "store/write_counts.h"

#include "base/sort.h"
#include "store/statement.h"

/* This many rows still fit in the processor's cache, and make the cost of a batch negligible. */
enum {
    MAX_WAITING_ROWS = 4096
};

#define CHECK_COUNTER(name, type, kind, slot) \
    _Static_assert((kind) < COUNTER_KINDS && (slot) < COUNTER_SLOTS, "no row has a place for " #name);
STORE_SOURCES(SKIP_ROW, CHECK_COUNTER, SKIP_ROW)

void count_writer_deinit(struct count_writer *counts)
{
    vec_deinit(&counts->waiting);
    map_deinit(&counts->owners);
    buffer_deinit(&counts->batches);
    buffer_deinit(&counts->rows);
}

/* Successive rows mostly have the same owner, and then need no search. */
static uint64_t number_owner(struct count_writer *counts, struct store_key key)
{
    const struct waiting_counts *previous = counts->waiting.count ? &VEC_LAST(&counts->waiting) : NULL;
    if (previous && previous->thread == key.thread && previous->phase == key.phase && previous->labels == key.labels)
        return previous->group / COUNTER_KINDS;
    key.stack = 0;
    uint64_t *number = map_slot(&counts->owners, store_key_hash(key), NULL);
    *number = *number ? *number : counts->owners.count;
    return *number;
}

void counts_add_row(struct store_writer *writer, struct count_writer *counts, struct store_key key, unsigned kind,
                    const struct packed_value *values)
{
    struct waiting_counts added = {number_owner(counts, key) * COUNTER_KINDS + kind % COUNTER_KINDS,
                                   kind,
                                   key.thread,
                                   key.phase,
                                   key.labels,
                                   {PACKED_INT(key.stack)}};
    memcpy(added.row + 1, values, COUNTER_SLOTS * sizeof *values);
    VEC_PUSH(&counts->waiting, added);
    counts->row_count++;
    if (counts->waiting.count == MAX_WAITING_ROWS)
        counts_flush(writer, counts);
}

#define PACK_NUMBER(value) _Generic(value, double : PACKED_REAL((double)(value)), default : PACKED_INT(value))

void counts_add(struct store_writer *writer, struct count_writer *counts, struct store_key key,
                const struct store_counters *change)
{
    uint64_t kinds = 0;
#define FIND_KIND(name, type, kind, slot) kinds |= (uint64_t)(change->name != 0) << (kind);
    STORE_SOURCES(SKIP_ROW, FIND_KIND, SKIP_ROW)
    for (; kinds; kinds &= kinds - 1) {
        unsigned wanted = (unsigned)__builtin_ctzll(kinds);
        struct packed_value values[COUNTER_SLOTS];
        for (size_t slot = 0; slot < COUNTER_SLOTS; slot++)
            values[slot] = PACKED_INT(0);
#define FILL_SLOT(name, type, kind, slot) values[slot] = wanted == (kind) ? PACK_NUMBER(change->name) : values[slot];
        STORE_SOURCES(SKIP_ROW, FILL_SLOT, SKIP_ROW)
        counts_add_row(writer, counts, key, wanted, values);
    }
}

/* A batch's first and last row are packed as positions among the waiting rows, from 1. */
static void pack_waiting(struct count_writer *counts)
{
    const struct waiting_counts *rows = counts->waiting.items;
    buffer_clear(&counts->batches);
    buffer_clear(&counts->rows);
    for (size_t first = 0, last = 0; last < counts->waiting.count; last++) {
        const struct waiting_counts *at = &rows[last];
        pack_row(&counts->rows, at->row, COUNT_OF(at->row));
        if (last + 1 < counts->waiting.count && at[1].group == at->group && at[1].kind == at->kind)
            continue;
        int64_t id = counts->next_batch++;
        PACK_ROW(&counts->batches, PACKED_INT(id), PACKED_INT(at->kind), PACKED_INT(at->thread), PACKED_INT(at->phase),
                 PACKED_INT(first + 1), PACKED_INT(last + 1), PACKED_INT(at->labels));
        first = last + 1;
    }
}

void counts_flush(struct store_writer *writer, struct count_writer *counts)
{
    if (!counts->waiting.count)
        return;
    VEC_SORT_BY_KEY(&counts->waiting);
    pack_waiting(counts);
    counts->waiting.count = 0;
    map_clear(&counts->owners);

    /* SQLite gives each new row of `counts` the id after the highest, so the batches know theirs beforehand. */
    struct store_value batches = SQL_BLOB(counts->batches.data, counts->batches.length);
    STORE_EXEC(writer,
               "INSERT OR FAIL INTO batch (id, kind, thread, phase, first, last, labels) SELECT c0, c1, c2, c3, "
               "top + c4, top + c5, c6 FROM (SELECT coalesce((SELECT max(id) FROM counts), 0) AS top), unpack(?)",
               batches);
    STORE_EXEC(writer, "INSERT OR FAIL INTO counts SELECT NULL, c0, c1, c2, c3, c4, c5, c6 FROM unpack(?)",
               SQL_BLOB(counts->rows.data, counts->rows.length));
    STORE_EXEC(writer,
               "INSERT OR IGNORE INTO process_kind SELECT process, c1 FROM unpack(?) CROSS JOIN thread ON id = c2",
               batches);
}
