#include "store/read_memory.h"

#include "base/text.h"
#include "store/query.h"
#include "store/stack_lists.h"

#define SELECT_POINTS "SELECT process" LEDGER_COLUMNS(LEDGER_COLUMN_NAME) " FROM ledger_reading WHERE process = ?1"

/* Reads a size, and keeps that of a damaged file small enough to be added up. */
static int64_t figure(const struct query *row, int column)
{
    int64_t value = query_nullable(row, column);
    return value == UNKNOWN ? UNKNOWN : MIN(MAX(value, 0), INT64_MAX / 64);
}

struct error *read_ledger_heights(struct reader *reader, int64_t since, int64_t until, ledger_height_fn *visit,
                                  void *context)
{
    static const char sql[] = "SELECT process, max(rss), max(highest_rss) FROM ledger_reading"
                              " WHERE time BETWEEN ?1 AND ?2 GROUP BY process ORDER BY 2 DESC, 1";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, since, until);
    while (query_next(&query)) {
        struct ledger_height height = {(uint64_t)query_integer(&query, 0), figure(&query, 1), figure(&query, 2)};
        if (height.process)
            TRY(visit(&height, context));
    }
    return query_error(&query);
}

static struct ledger_point point_of(const struct query *row)
{
    struct ledger_point point;
    int column = 1;
#define READ(name) point.name = figure(row, column++);
    LEDGER_COLUMNS(READ)
#undef READ
    point.time = known_or_zero(point.time);
    point.rss = known_or_zero(point.rss);
    return point;
}

struct error *read_ledger_points(struct reader *reader, uint32_t process, ledger_points *out)
{
    CLEANUP(query_end) struct query query = query_begin(reader, SELECT_POINTS " ORDER BY time", process, 0);
    while (query_next(&query))
        VEC_PUSH(out, point_of(&query));
    return query_error(&query);
}

struct error *read_latest_ledger_point(struct reader *reader, uint32_t process, struct ledger_point *out)
{
    static const char sql[] = SELECT_POINTS " ORDER BY time DESC LIMIT 1";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, process, 0);
    if (query_next(&query))
        *out = point_of(&query);
    return query_error(&query);
}

static void add_field(struct ledger_source *source, const struct query *row)
{
    const char *name = query_text(row, 1), *reason = query_text(row, 2), *field = query_text(row, 3);
    if (name && !source->name)
        source->name = xstrdup(name);
    if (reason && !source->reason)
        source->reason = xstrdup(reason);
    if (field)
        ledger_source_add(source, field, query_nullable(row, 4));
}

struct error *read_ledger_sources(struct reader *reader, uint32_t process, enum ledger_moment moment,
                                  struct ledger_reading *reading)
{
    static const char sql[] = "SELECT s.source, s.name, s.reason, f.name, f.value"
                              " FROM ledger_source s LEFT JOIN ledger_field f USING (process, moment, source)"
                              " WHERE s.process = ?1 AND s.moment = iif(?2, 'last', 'peak')";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, process, moment == LEDGER_AT_LAST);
    while (query_next(&query)) {
        const char *key = query_text(&query, 0);
        for (enum ledger_source_kind kind = 0; key && kind < LEDGER_SOURCES; kind++)
            if (text_equal(key, ledger_source_key(kind)))
                add_field(&reading->sources[kind], &query);
    }
    return query_error(&query);
}

struct error *read_memory_levels(struct reader *reader, int64_t first, int64_t last, memory_level_fn *visit,
                                 void *context)
{
    static const char sql[] = "SELECT process, time, live, rss FROM reading JOIN checkpoint ON id = checkpoint"
                              " WHERE checkpoint BETWEEN ?1 AND ?2 ORDER BY checkpoint";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, first, last);
    while (query_next(&query)) {
        struct memory_level level = {(uint64_t)query_integer(&query, 0), query_integer(&query, 1),
                                     query_nullable(&query, 2), query_nullable(&query, 3)};
        TRY(visit(&level, context));
    }
    return query_error(&query);
}

struct error *read_site_counts(struct reader *reader, site_count_fn *visit, void *context)
{
    static const char sql[] = "SELECT process, stack, slot, count FROM site_count UNION ALL "
                              "SELECT process, stacks, slot, count FROM site_gain";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, 0, 0);
    while (query_next(&query)) {
        int64_t process = query_integer(&query, 0), slot = query_integer(&query, 2), count = query_integer(&query, 3);
        if (process <= 0 || slot < 0 || slot >= SITE_SLOTS)
            continue;
        for (struct list_cursor list = list_open(sqlite3_column_value(query.statement, 1)); list_next(&list);)
            TRY(visit(&(struct stored_site_count){(uint64_t)process, (int64_t)list.stack, (enum site_slot)slot, count},
                      context));
    }
    return query_error(&query);
}
