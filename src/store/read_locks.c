#include "store/read_locks.h"

#include "store/query.h"

static uint32_t id_in(const struct query *query, int column)
{
    return (uint32_t)query_integer(query, column);
}

struct error *read_locks(struct reader *reader, void (*visit)(const struct stored_lock *lock, void *context),
                         void *context)
{
    static const char sql[] = "SELECT id, process, kind, name, stack, address FROM lock";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, 0, 0);
    while (query_next(&query))
        visit(&(struct stored_lock){id_in(&query, 0), id_in(&query, 1), query_text(&query, 2) ?: "other",
                                    query_text(&query, 3), id_in(&query, 4), (uint64_t)query_integer(&query, 5)},
              context);
    return query_error(&query);
}

struct error *read_lock_times(struct reader *reader, int64_t first, int64_t last,
                              void (*visit)(const struct stored_lock_time *time, void *context), void *context)
{
    static const char sql[] = "SELECT lock, is_holder, thread, stack, "
                              "max(time) - max(iif(checkpoint <= ?1, time, 0)) AS gain "
                              "FROM lock_time WHERE checkpoint <= ?2 GROUP BY 1, 2, 3, 4 HAVING gain > 0";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, first, last);
    while (query_next(&query))
        visit(&(struct stored_lock_time){id_in(&query, 0), query_integer(&query, 1) != 0, id_in(&query, 2),
                                         id_in(&query, 3), query_integer(&query, 4)},
              context);
    return query_error(&query);
}

struct error *read_stuck_threads(struct reader *reader, int64_t since, int64_t until,
                                 void (*visit)(const struct stored_stuck_thread *stuck, void *context), void *context)
{
    static const char sql[] = "SELECT thread, lock, address, stack, holder, deadlock, max(started, 0), max(seen, 0) "
                              "FROM stuck_thread WHERE seen >= ?1 AND started < ?2 ORDER BY started, thread";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, since, until);
    while (query_next(&query))
        visit(&(struct stored_stuck_thread){id_in(&query, 0), id_in(&query, 1), (uint64_t)query_integer(&query, 2),
                                            id_in(&query, 3), id_in(&query, 4), id_in(&query, 5),
                                            query_integer(&query, 6), query_integer(&query, 7)},
              context);
    return query_error(&query);
}
