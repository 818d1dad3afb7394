#include "store/write_samples.h"

#include "store/writer_private.h"

void store_set_sample_budget(struct store_writer *writer, uint64_t bytes)
{
    writer->samples.budget = (int64_t)bytes;
    writer->samples.bytes = samples_measure(writer);
}

int64_t samples_measure(struct store_writer *writer)
{
    return STORE_EXEC(writer, "SELECT sum(length(data) + ?) FROM sample_block", SQL_INT(SAMPLE_ROW_BYTES));
}

static int64_t round_down(int64_t time)
{
    return MIN(MAX(time, 0), SAMPLE_TIME_MAX) / SAMPLE_TIME_UNIT * SAMPLE_TIME_UNIT;
}

void samples_write_block(struct store_writer *writer, int64_t id, enum sample_kind kind, int64_t grain,
                         stored_sample_vec *samples)
{
    if (!samples->count)
        return;
    int64_t started = INT64_MAX, ended = 0;
    VEC_FOREACH (sample, samples) {
        started = MIN(started, round_down(sample->time - (kind == SAMPLES_WALL ? sample->weight : 0)));
        ended = MAX(ended, sample->time);
    }
    CLEANUP(buffer_deinit) struct buffer data = {0};
    sample_block_encode(kind, started, samples, &data);
    STORE_EXEC(writer, "INSERT INTO sample_block VALUES (?, ?, ?, ?, ?, ?, ?)", SQL_NONZERO(id), SQL_INT(kind),
               SQL_INT(started), SQL_INT(ended), SQL_INT(grain), SQL_INT(samples->count),
               SQL_BLOB(data.data, data.length));
    writer->samples.bytes += (int64_t)data.length + SAMPLE_ROW_BYTES;
    samples->count = 0;
}

static void flush_kind(struct store_writer *writer, enum sample_kind kind)
{
    stored_samples_sort(&writer->samples.waiting[kind]);
    samples_write_block(writer, 0, kind, 0, &writer->samples.waiting[kind]);
}

void samples_flush(struct store_writer *writer)
{
    for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
        flush_kind(writer, kind);
}

void store_add_sample(struct store_writer *writer, enum sample_kind kind, struct stored_sample sample)
{
    int64_t end = round_down(sample.time);
    /* Both ends of a wall sample are rounded, so that those of a thread still join up. */
    if (kind == SAMPLES_WALL)
        sample.weight = end - round_down(sample.time - sample.weight);
    if (!writer->samples.budget || sample.weight <= 0)
        return;
    sample.time = end;
    sample.weight = MIN(sample.weight, SAMPLE_WEIGHT_MAX);
    stacks_keep(writer, sample.key.stack);
    VEC_PUSH(&writer->samples.waiting[kind], sample);
    if (writer->samples.waiting[kind].count == SAMPLE_BLOCK_MAX)
        flush_kind(writer, kind);
}

void store_add_untimed(struct store_writer *writer, int64_t started, int64_t ended)
{
    if (writer->samples.budget)
        STORE_EXEC(writer, "INSERT INTO sample_block VALUES (NULL, 0, ?, ?, 0, 0, NULL)", SQL_INT(started),
                   SQL_INT(ended));
}

void sample_writer_deinit(struct sample_writer *samples)
{
    for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
        vec_deinit(&samples->waiting[kind]);
}
