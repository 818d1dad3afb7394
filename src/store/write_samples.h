/* Writes samples with their time, and keeps them within a budget of bytes. Their totals go through store_add(). */
#pragma once

#include "store/sample_block.h"
#include "store/writer.h"

/* Until this is called with more than 0, no sample is kept. A limit from store_set_max_size() can lower the budget. */
void store_set_sample_budget(struct store_writer *writer, uint64_t bytes);

void store_add_sample(struct store_writer *writer, enum sample_kind kind, struct stored_sample sample);

/* Says that some samples between these two times were counted but have lost their time. */
void store_add_untimed(struct store_writer *writer, int64_t started, int64_t ended);

/* ---- For the files of the store ---- */

struct sample_writer {
    stored_sample_vec waiting[SAMPLE_KINDS];
    int64_t budget;
    int64_t bytes; /* that the table takes up, roughly */
};

/* What a row of `sample_block` takes beside its data, with its entry in the index. */
#define SAMPLE_ROW_BYTES 52

/* Writes the samples, which must be sorted, as one block, and empties the vector. With an id of 0 it takes the next. */
void samples_write_block(struct store_writer *writer, int64_t id, enum sample_kind kind, int64_t grain,
                         stored_sample_vec *samples);
void samples_flush(struct store_writer *writer);
/* Thins the oldest samples if the table is over its budget. It is in thin_samples.c. */
void samples_thin(struct store_writer *writer);
int64_t samples_measure(struct store_writer *writer);
void sample_writer_deinit(struct sample_writer *samples);
