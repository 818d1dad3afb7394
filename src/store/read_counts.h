/* Reads what the counters of a recording gained between checkpoints, and the running totals of its processes. */
#pragma once

#include "store/counters.h"
#include "store/reader.h"

/* A prepared question: the values of some terms, for each thread, phase and stack. */
struct count_query;

/* A term is a counter's name, or two with " + " or " - " between them, as in struct metric_formula. It may be NULL. A
 * term that is NULL, or that names a counter that the file does not have, never has a value. */
struct error *count_query_create(struct reader *reader, const char *const *terms, size_t term_count,
                                 struct count_query **out);
void count_query_destroy(struct count_query *query);
DEFINE_CLEANUP(count_query_destroy, struct count_query *)

struct term_value {
    size_t term;   /* an index into the query's terms */
    int64_t whole; /* wraps on overflow */
    double real;   /* the same value, with any fraction; 0 if it is absurdly large */
};

/* What one key gained. A key can come many times. Its ids are as in the file, and have not been checked. */
struct stored_counts {
    uint64_t thread, phase, stack, labels;
    const struct term_value *values; /* at least one is not zero, and those of other kinds of counter are left out */
    size_t value_count;
};

typedef struct error *counts_fn(const struct stored_counts *counts, void *context);

/* Visits the gains after the checkpoint with the id `from`, up to and including that with the id `to`. */
struct error *read_counts(struct count_query *query, int64_t from, int64_t to, counts_fn *visit, void *context);

/* The keyframe holds the sums of all gains up to one checkpoint, whose id is 0 if there is no keyframe. */
struct error *read_keyframe_checkpoint(struct reader *reader, int64_t *out);
struct error *read_keyframe(struct count_query *query, counts_fn *visit, void *context);

/* A process's running totals at a checkpoint. From READING_LIVE on they are levels, which can fall. */
enum reading_figure {
    READING_CPU_TIME,
    READING_ALLOCS,
    READING_ALLOCATED,
    READING_LIVE,
    READING_LIVE_BLOCKS,
    READING_RSS,
    READING_FIGURES,
};

struct stored_reading {
    int64_t checkpoint;
    uint64_t process;                 /* not checked */
    int64_t figures[READING_FIGURES]; /* each may be UNKNOWN */
};

/* Visits the readings up to the checkpoint with the id `last`, oldest first. */
struct error *read_readings(struct reader *reader, int64_t last,
                            void (*visit)(const struct stored_reading *reading, void *context), void *context);
