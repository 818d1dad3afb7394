#include "store/query.h"

#include "store/reader_private.h"

struct query query_begin(struct reader *reader, const char *sql, int64_t first, int64_t second)
{
    struct query query = {.error = reader_begin(reader)};
    if (query.error)
        return query;
    query.reader = reader;
    if (sqlite3_prepare_v2(reader->db, sql, -1, &query.statement, NULL) != SQLITE_OK) {
        query.error = reader_database_error(reader);
        return query;
    }
    const int64_t parameters[] = {first, second};
    for (int i = 0; i < 2 && i < sqlite3_bind_parameter_count(query.statement); i++)
        sqlite3_bind_int64(query.statement, i + 1, parameters[i]);
    return query;
}

enum {
    STEPS_PER_CHECK = 1 << 20,
    STEPS_PER_BYTE = 64,
    SPARE_STEPS = 16 * STEPS_PER_CHECK,
};

static int spend_work(void *context)
{
    struct query *query = context;
    return (query->work_left -= STEPS_PER_CHECK) < 0;
}

struct error *query_count_work(struct query *query, size_t bytes)
{
    query->work_left -= (int64_t)bytes;
    return query->work_left < 0 ? reader_damaged(query->reader, "its rows are claimed many times over") : NULL;
}

void query_limit_work(struct query *query, int64_t bytes)
{
    if (!query->reader)
        return;
    query->work_left = bytes * STEPS_PER_BYTE + SPARE_STEPS;
    query->is_limited = true;
    sqlite3_progress_handler(query->reader->db, STEPS_PER_CHECK, spend_work, query);
}

void query_end(struct query *query)
{
    if (query->reader && query->is_limited)
        sqlite3_progress_handler(query->reader->db, 0, NULL, NULL);
    sqlite3_finalize(TAKE(query->statement));
    if (query->reader)
        reader_end(TAKE(query->reader));
    error_free(TAKE(query->error));
}

bool query_next(struct query *query)
{
    if (query->error)
        return false;
    int result = sqlite3_step(query->statement);
    if (result != SQLITE_ROW && result != SQLITE_DONE)
        query->error = reader_database_error(query->reader);
    return result == SQLITE_ROW;
}

struct error *reader_integer(struct reader *reader, const char *sql, int64_t *out)
{
    CLEANUP(query_end) struct query query = query_begin(reader, sql, 0, 0);
    if (query_next(&query) && query_nullable(&query, 0) != UNKNOWN)
        *out = query_integer(&query, 0);
    return query_error(&query);
}

struct error *query_expect_id(const struct query *query, size_t expected)
{
    if (query_integer(query, 0) != (int64_t)expected)
        return reader_damaged(query->reader, "rows of a table are missing");
    return NULL;
}

struct error *query_reference(const struct query *query, int column, uint32_t low, size_t count, uint32_t *out)
{
    int64_t id = query_integer(query, column);
    if (id < low || (uint64_t)id >= count)
        return reader_damaged(query->reader, "a row refers to one that does not exist");
    *out = (uint32_t)id;
    return NULL;
}
