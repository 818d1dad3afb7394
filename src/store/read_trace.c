#include "store/read_trace.h"

#include "base/text.h"
#include "store/query.h"

static const char *known_clock(const char *name)
{
    static const char *const clocks[] = {"counter", "fenced", "monotonic"};
    for (size_t i = 0; name && i < COUNT_OF(clocks); i++)
        if (text_equal(name, clocks[i]))
            return clocks[i];
    return NULL;
}

struct error *read_traced_processes(struct reader *reader, traced_process_fn *visit, void *context)
{
    static const char sql[] = "SELECT process, dropped, hook_ns, clock FROM trace_process";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, 0, 0);
    while (query_next(&query)) {
        struct stored_traced_process process = {(uint64_t)query_integer(&query, 0), query_integer(&query, 1),
                                                query_real(&query, 2), known_clock(query_text(&query, 3))};
        TRY(visit(&process, context));
    }
    return query_error(&query);
}

struct error *read_call_sites(struct reader *reader, call_site_fn *visit, void *context)
{
    static const char sql[] = "SELECT id, function, hook, caller FROM trace_site ORDER BY id";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, 0, 0);
    for (size_t id = 1; query_next(&query); id++) {
        TRY(query_expect_id(&query, id));
        struct stored_call_site site = {query_integer(&query, 1), query_integer(&query, 2), query_integer(&query, 3)};
        TRY(visit(&site, context));
    }
    return query_error(&query);
}

struct error *read_traced_functions(struct reader *reader, int64_t first, int64_t last, traced_function_fn *visit,
                                    void *context)
{
    static const char sql[] = "SELECT thread, phase, function, calls, untimed, abandoned, self, total, raw_self,"
                              " raw_total, min, max, durations FROM trace_function"
                              " WHERE checkpoint > ?1 AND checkpoint <= ?2";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, first, last);
    CLEANUP(vec_deinit) duration_counts durations = {0};
    while (query_next(&query)) {
        size_t size;
        const void *histogram = query_blob(&query, 12, &size);
        durations.count = 0;
        if (!trace_histogram_read(histogram, size, &durations))
            return reader_damaged(reader, "a histogram of durations cannot be read");
        struct stored_traced_function function = {
            .thread = (uint64_t)query_integer(&query, 0),
            .phase = (uint64_t)query_integer(&query, 1),
            .function = query_integer(&query, 2),
            .calls = query_integer(&query, 3),
            .untimed = query_integer(&query, 4),
            .abandoned = query_integer(&query, 5),
            .self = query_integer(&query, 6),
            .total = query_integer(&query, 7),
            .raw_self = query_integer(&query, 8),
            .raw_total = query_integer(&query, 9),
            .min = query_nullable(&query, 10),
            .max = query_nullable(&query, 11),
            .durations = durations,
        };
        TRY(visit(&function, context));
    }
    return query_error(&query);
}

struct error *read_call_edges(struct reader *reader, int64_t first, int64_t last, call_edge_fn *visit, void *context)
{
    static const char sql[] = "SELECT thread, phase, site, caller, calls, total FROM trace_edge"
                              " WHERE checkpoint > ?1 AND checkpoint <= ?2";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, first, last);
    while (query_next(&query)) {
        struct stored_call_edge edge = {
            .thread = (uint64_t)query_integer(&query, 0),
            .phase = (uint64_t)query_integer(&query, 1),
            .site = (uint64_t)query_integer(&query, 2),
            .caller = query_integer(&query, 3),
            .calls = query_integer(&query, 4),
            .total = query_integer(&query, 5),
        };
        TRY(visit(&edge, context));
    }
    return query_error(&query);
}

struct error *read_trace_block_list(struct reader *reader, trace_block_fn *visit, void *context)
{
    static const char sql[] = "SELECT thread, id, calls FROM trace_block ORDER BY thread, id";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, 0, 0);
    while (query_next(&query)) {
        struct stored_trace_block block = {(uint64_t)query_integer(&query, 0), query_integer(&query, 1),
                                           (uint32_t)query_integer(&query, 2)};
        TRY(visit(&block, context));
    }
    return query_error(&query);
}

struct error *read_trace_block(struct reader *reader, int64_t id, uint32_t process, trace_slices *slices,
                               struct trace_clock *clock)
{
    static const char sql[] = "SELECT data, origin_ticks, origin_time, tick_ns FROM trace_block, trace_process"
                              " WHERE id = ?1 AND process = ?2";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, id, process);
    slices->count = 0;
    if (!query_next(&query))
        return query_error(&query);
    *clock = (struct trace_clock){(uint64_t)query_integer(&query, 1), query_real(&query, 2), query_real(&query, 3)};
    size_t size;
    const void *data = query_blob(&query, 0, &size);
    return trace_block_read(data, size, slices) ? NULL
                                                : reader_damaged(reader, "a block of its timeline cannot be read");
}

struct error *read_phase_results(struct reader *reader, phase_result_fn *visit, void *context)
{
    static const char sql[] =
        "SELECT phase, events, dropped, voluntary_switches, involuntary_switches, stalled FROM phase_result";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, 0, 0);
    while (query_next(&query)) {
        struct stored_phase_result result = {
            .phase = (uint32_t)query_integer(&query, 0),
            .events = query_nullable(&query, 1),
            .dropped = query_nullable(&query, 2),
            .voluntary_switches = query_nullable(&query, 3),
            .involuntary_switches = query_nullable(&query, 4),
            .stalled = MAX(query_integer(&query, 5), 0),
        };
        TRY(visit(&result, context));
    }
    return query_error(&query);
}

struct error *read_trace_choices(struct reader *reader, trace_choice_fn *visit, void *context)
{
    static const char sql[] =
        "SELECT module, name, symbol, address, outcome, reason FROM trace_choice ORDER BY 2, 1, 4";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, 0, 0);
    while (query_next(&query)) {
        struct trace_choice choice = {query_text(&query, 0), query_text(&query, 1),
                                      query_text(&query, 2), (uint64_t)query_integer(&query, 3),
                                      CHOICE_REFUSED,        query_text(&query, 5)};
        choice.outcome = (enum choice_outcome)MIN((uint64_t)query_integer(&query, 4), CHOICE_REFUSED);
        if (!choice.module || !choice.name || (choice.outcome != CHOICE_TRACED && !choice.reason))
            return reader_damaged(reader, "a patched function has no name or no reason");
        TRY(visit(&choice, context));
    }
    return query_error(&query);
}

struct error *read_slow_calls(struct reader *reader, slow_call_fn *visit, void *context)
{
    static const char sql[] = "SELECT thread, phase, site, abandoned, started, ended, duration FROM slow_call ORDER BY "
                              "duration DESC, started";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, 0, 0);
    while (query_next(&query)) {
        struct slow_call call = {(uint32_t)query_integer(&query, 0),
                                 (uint32_t)query_integer(&query, 1),
                                 (uint32_t)query_integer(&query, 2),
                                 query_integer(&query, 3) != 0,
                                 query_integer(&query, 4),
                                 query_integer(&query, 5),
                                 query_integer(&query, 6)};
        if (call.start < 0 || call.end < call.start || call.end > INT64_C(1) << 62 || call.duration < 0)
            return reader_damaged(reader, "a call has times that cannot be");
        TRY(visit(&call, context));
    }
    return query_error(&query);
}

struct error *read_slow_floors(struct reader *reader, slow_floor_fn *visit, void *context)
{
    CLEANUP(query_end) struct query query = query_begin(reader, "SELECT function, duration FROM slow_floor", 0, 0);
    while (query_next(&query))
        TRY(visit(query_integer(&query, 0), query_integer(&query, 1), context));
    return query_error(&query);
}
