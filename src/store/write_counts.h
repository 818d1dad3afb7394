/* Gathers rows of the table `counts`, and writes them in batches that share a kind, a thread, a phase and labels. Only
 * the files of the store use this; collectors call store_add(). */
#pragma once

#include "store/stack_lists.h"
#include "store/writer.h"

/* Zero it, and set `next_batch`. */
struct count_writer {
    int64_t next_batch; /* the id for the next batch, which says what checkpoint it belongs to */
    int64_t row_count;  /* how often a stack was added */
    struct stack_lists waiting;
    struct buffer batches, rows;
};

void count_writer_deinit(struct count_writer *counts);
DEFINE_DEINIT(count_writer_deinit, struct count_writer)

void counts_add_row(struct store_writer *writer, struct count_writer *counts, const struct stack_gain *row,
                    uint32_t stack);

/* Adds a row for each kind of counter that is not all zero. */
void counts_add(struct store_writer *writer, struct count_writer *counts, struct store_key key,
                const struct store_counters *change);

/* Writes the rows that are waiting. */
void counts_flush(struct store_writer *writer, struct count_writer *counts);
