#include "store/read_waits.h"

#include "store/query.h"

struct error *read_state_slices(struct reader *reader, int64_t since, int64_t until, state_slice_fn *visit,
                                void *context)
{
    static const char sql[] =
        "SELECT thread, state, started, ended, time FROM thread_state WHERE ended > ?1 AND started < ?2";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, since, until);
    while (query_next(&query)) {
        int64_t thread = query_integer(&query, 0), state = query_integer(&query, 1);
        struct stored_state_slice slice = {(uint64_t)thread, (enum thread_state)state, query_integer(&query, 2),
                                           query_integer(&query, 3), query_integer(&query, 4)};
        bool has_length = (double)slice.ended > (double)slice.started;
        if (thread < 1 || state < 0 || state >= THREAD_STATE_COUNT || !has_length || slice.time < 0)
            return reader_damaged(reader, "a thread's state is impossible");
        TRY(visit(&slice, context));
    }
    return query_error(&query);
}
