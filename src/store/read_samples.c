#include "store/read_samples.h"

#include "store/query.h"

struct error *read_sample_blocks(struct reader *reader, enum sample_kind kind, int64_t since, int64_t until,
                                 sample_block_fn *visit, void *context)
{
    static const char sql[] = "SELECT kind, started, data FROM sample_block WHERE length(data) AND "
                              "id IN (SELECT id FROM sample_block WHERE ended >= ?1 AND started <= ?2) ORDER BY id";
    CLEANUP(vec_deinit) stored_sample_vec samples = {0};
    CLEANUP(query_end) struct query query = query_begin(reader, sql, since, until);
    while (query_next(&query)) {
        if (query_integer(&query, 0) != kind)
            continue;
        size_t size;
        const void *data = query_blob(&query, 2, &size);
        samples.count = 0;
        if (!sample_block_decode(kind, query_integer(&query, 1), data, size, &samples))
            return reader_damaged(reader, "a block of samples cannot be read");
        TRY(visit(&samples, context));
    }
    return query_error(&query);
}

struct error *read_sample_condition(struct reader *reader, enum sample_kind kind, int64_t since, int64_t until,
                                    struct sample_condition *out)
{
    static const char sql[] =
        "SELECT kind, length(data), ended, grain, count FROM sample_block WHERE ended >= ?1 AND started <= ?2";
    *out = (struct sample_condition){0};
    CLEANUP(query_end) struct query query = query_begin(reader, sql, since, until);
    while (query_next(&query)) {
        if (!query_integer(&query, 1)) {
            out->missing_until = MAX(out->missing_until, MIN(query_integer(&query, 2), SAMPLE_TIME_MAX));
        } else if (query_integer(&query, 0) == kind) {
            out->grain = MAX(out->grain, MIN(query_integer(&query, 3), SAMPLE_WEIGHT_MAX));
            out->count += MIN(MAX(query_integer(&query, 4), 0), SAMPLE_BLOCK_MAX);
        }
    }
    return query_error(&query);
}
