/* Gathers rows of the table `counts`, and writes them in batches that share a kind, a thread, a phase and labels. Only
 * the files of the store use this; collectors call store_add(). */
#pragma once

#include "store/stack_lists.h"
#include "store/writer.h"

/* All of a row but its stacks. */
struct count_row {
    uint32_t thread, phase, labels;
    uint16_t kind;
    uint16_t reals; /* a bit for each value that is `real` */
    union count_value {
        int64_t whole;
        double real;
    } values[COUNTER_SLOTS];
};

/* Zero it, and set `next_batch`. */
struct count_writer {
    int64_t next_batch;         /* the id for the next batch, which says what checkpoint it belongs to */
    int64_t row_count;          /* how often a stack was added */
    struct stack_lists waiting; /* by struct count_row */
    struct buffer batches, rows;
};

void count_writer_deinit(struct count_writer *counts);
DEFINE_DEINIT(count_writer_deinit, struct count_writer)

void counts_add_row(struct store_writer *writer, struct count_writer *counts, const struct count_row *row,
                    uint32_t stack);

/* Adds a row for each kind of counter that is not all zero. */
void counts_add(struct store_writer *writer, struct count_writer *counts, struct store_key key,
                const struct store_counters *change);

/* Writes the rows that are waiting. */
void counts_flush(struct store_writer *writer, struct count_writer *counts);
