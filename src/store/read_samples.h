/* Reads the samples that a recording holds with their time. */
#pragma once

#include "store/reader.h"
#include "store/sample_block.h"

/* The samples are in order of thread and time. Their ids are as in the file, and have not been checked. */
typedef struct error *sample_block_fn(const stored_sample_vec *samples, void *context);

/* Visits each block that reaches between the two times, oldest first. It may hold samples outside them too. */
struct error *read_sample_blocks(struct reader *reader, enum sample_kind kind, int64_t since, int64_t until,
                                 sample_block_fn *visit, void *context);

/* What has become of the samples between two times. */
struct sample_condition {
    int64_t count;         /* in the blocks that reach there */
    int64_t grain;         /* the coarsest to which any were thinned, or 0 */
    int64_t missing_until; /* the end of the last stretch in which some are missing, or 0 */
};

struct error *read_sample_condition(struct reader *reader, enum sample_kind kind, int64_t since, int64_t until,
                                    struct sample_condition *out);
