/* Gathers rows of the table `counts`, and writes them in batches that share a kind, a thread, a phase and labels. Only
 * the files of the store use this; collectors call store_add(). */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "store/packed_rows.h"
#include "store/writer.h"

struct waiting_counts {
    uint64_t group; /* rows with equal numbers share a batch */
    uint32_t kind, thread, phase, labels;
    struct packed_value row[1 + COUNTER_SLOTS]; /* the stack, and then the values */
};

/* Zero it, and set `next_batch`. */
struct count_writer {
    int64_t next_batch; /* the id for the next batch, which says what checkpoint it belongs to */
    int64_t row_count;  /* of all the rows that were added */
    VEC(struct waiting_counts) waiting;
    struct map owners; /* numbers the combinations of thread, phase and labels that are waiting */
    struct buffer batches, rows;
};

void count_writer_deinit(struct count_writer *counts);
DEFINE_DEINIT(count_writer_deinit, struct count_writer)

/* Adds one row with COUNTER_SLOTS values. */
void counts_add_row(struct store_writer *writer, struct count_writer *counts, struct store_key key, unsigned kind,
                    const struct packed_value *values);

/* Adds a row for each kind of counter that is not all zero. */
void counts_add(struct store_writer *writer, struct count_writer *counts, struct store_key key,
                const struct store_counters *change);

/* Writes the rows that are waiting. */
void counts_flush(struct store_writer *writer, struct count_writer *counts);
