#include "store/read_sources.h"

#include "store/query.h"

struct error *read_metrics(struct reader *reader,
                           void (*visit)(const struct metric_info *metric, const struct source_info *source))
{
    static const char sql[] = "SELECT name, title, meaning, value, spread, basis, unit, is_level, is_signed, "
                              "is_sampled, headline, source, remedy, topic FROM metric ORDER BY id";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, 0, 0);
    while (query_next(&query)) {
        struct metric_info metric = {
            .name = query_text(&query, 0),
            .title = query_text(&query, 1),
            .meaning = query_text(&query, 2),
            .formula = {query_text(&query, 3), query_text(&query, 4), query_text(&query, 5)},
            .unit = (enum metric_unit)query_integer(&query, 6),
            .is_level = query_integer(&query, 7),
            .is_signed = query_integer(&query, 8),
            .is_sampled = query_integer(&query, 9),
            .headline = (unsigned char)query_integer(&query, 10),
        };
        visit(&metric, &(struct source_info){query_text(&query, 11), query_text(&query, 12),
                                             (enum topic)query_integer(&query, 13)});
    }
    return query_error(&query);
}

struct error *read_counted_sources(struct reader *reader,
                                   void (*visit)(uint64_t process, const char *source, void *context), void *context)
{
    static const char sql[] = "SELECT process, source FROM process_kind "
                              "CROSS JOIN (SELECT kind, min(source) AS source FROM counter GROUP BY kind) USING (kind)";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, 0, 0);
    while (query_next(&query))
        visit((uint64_t)query_integer(&query, 0), query_text(&query, 1), context);
    return query_error(&query);
}
