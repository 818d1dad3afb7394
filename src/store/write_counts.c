#include "store/write_counts.h"

#include "base/intern.h"
#include "base/sort.h"
#include "store/statement.h"

#define CHECK_COUNTER(name, type, kind, slot) \
    _Static_assert((kind) < COUNTER_KINDS && (slot) < COUNTER_SLOTS, "no row has a place for " #name);
STORE_SOURCES(SKIP_ROW, CHECK_COUNTER, SKIP_ROW)

void count_writer_deinit(struct count_writer *counts)
{
    stack_lists_deinit(&counts->waiting);
    buffer_deinit(&counts->batches);
    buffer_deinit(&counts->rows);
}

void counts_add_row(struct store_writer *writer, struct count_writer *counts, const struct stack_gain *row,
                    uint32_t stack)
{
    counts->row_count++;
    if (stack_lists_add(&counts->waiting, row, stack))
        counts_flush(writer, counts);
}

static inline void set_whole(struct stack_gain *row, unsigned slot, int64_t value)
{
    row->values[slot].whole = value;
}

static inline void set_real(struct stack_gain *row, unsigned slot, double value)
{
    row->values[slot].real = value;
    row->reals |= 1U << slot;
}

void counts_add(struct store_writer *writer, struct count_writer *counts, struct store_key key,
                const struct store_counters *change)
{
    uint64_t kinds = 0;
#define FIND_KIND(name, type, kind, slot) kinds |= (uint64_t)(change->name != 0) << (kind);
    STORE_SOURCES(SKIP_ROW, FIND_KIND, SKIP_ROW)
    for (; kinds; kinds &= kinds - 1) {
        struct stack_gain row = {key.thread, key.phase, key.labels, (uint16_t)__builtin_ctzll(kinds)};
#define FILL_SLOT(name, type, of_kind, slot)              \
    row.kind != (of_kind) ? (void)0                       \
                          : _Generic(change->name, double \
                                     : set_real, default  \
                                     : set_whole)(&row, slot, change->name);
        STORE_SOURCES(SKIP_ROW, FILL_SLOT, SKIP_ROW)
        counts_add_row(writer, counts, &row, key.stack);
    }
}

struct ordered_row {
    uint64_t batch; /* the same for the rows of one batch */
    size_t index;
};

typedef VEC(struct ordered_row) ordered_row_vec;

static void order_by_batch(const struct stack_lists *waiting, ordered_row_vec *out)
{
    CLEANUP(interner_deinit) struct interner batches = {0};
    for (size_t i = 0; i < waiting->lists.count; i++) {
        VEC_PUSH(out, {intern_bytes(&batches, &waiting->lists.items[i].gain, offsetof(struct stack_gain, reals)), i});
    }
    VEC_SORT_BY_KEY(out);
}

/* A batch's first and last row are packed as positions among the waiting rows, from 1. */
static void pack_waiting(struct count_writer *counts)
{
    CLEANUP(vec_deinit) ordered_row_vec order = {0};
    order_by_batch(&counts->waiting, &order);
    buffer_clear(&counts->batches);
    buffer_clear(&counts->rows);
    for (size_t first = 0, last = 0; last < order.count; last++) {
        const struct ordered_row *at = &order.items[last];
        struct stack_gain row = counts->waiting.lists.items[at->index].gain;
        struct packed_value values[1 + COUNTER_SLOTS];
        for (size_t slot = 0; slot < COUNTER_SLOTS; slot++)
            values[1 + slot] =
                row.reals >> slot & 1 ? PACKED_REAL(row.values[slot].real) : PACKED_INT(row.values[slot].whole);
        stack_lists_pack(&counts->waiting, at->index, values, COUNT_OF(values), &counts->rows);
        if (last + 1 < order.count && at[1].batch == at->batch)
            continue;
        int64_t id = counts->next_batch++;
        PACK_ROW(&counts->batches, PACKED_INT(id), PACKED_INT(row.kind), PACKED_INT(row.owner), PACKED_INT(row.phase),
                 PACKED_INT(first + 1), PACKED_INT(last + 1), PACKED_INT(row.labels));
        first = last + 1;
    }
}

void counts_flush(struct store_writer *writer, struct count_writer *counts)
{
    if (!counts->waiting.lists.count)
        return;
    pack_waiting(counts);
    stack_lists_clear(&counts->waiting);

    /* SQLite gives each new row of `counts` the id after the highest, so the batches know theirs beforehand. */
    struct store_value batches = SQL_BLOB(counts->batches.data, counts->batches.length);
    STORE_EXEC(writer,
               "INSERT OR FAIL INTO batch (id, kind, thread, phase, first, last, labels) SELECT c0, c1, c2, c3, "
               "top + c4, top + c5, c6 FROM (SELECT coalesce((SELECT max(id) FROM counts), 0) AS top), unpack(?)",
               batches);
    STORE_EXEC(writer, "INSERT OR FAIL INTO counts SELECT NULL, c1, c2, c3, c4, c5, c6, c0 FROM unpack(?)",
               SQL_BLOB(counts->rows.data, counts->rows.length));
    STORE_EXEC(writer,
               "INSERT OR IGNORE INTO process_kind SELECT process, c1 FROM unpack(?) CROSS JOIN thread ON id = c2",
               batches);
}
