#include "store/read_leaks.h"

#include "base/text.h"
#include "store/query.h"

static const char *const kind_names[LEAK_KINDS] = {"direct", "indirect", "reachable", "live"};

const char *leak_kind_name(enum leak_kind kind)
{
    return kind_names[kind];
}

/* Gives the index of `word` among `count` words, or `count` if it is none of them. */
static unsigned index_of(const char *word, const char *const *words, unsigned count)
{
    unsigned at = 0;
    while (at < count && !(word && text_equal(word, words[at])))
        at++;
    return at;
}

struct error *read_leak_scans(struct reader *reader, leak_scan_fn *visit, void *context)
{
    static const char *const outcomes[SCAN_FAILED] = {"complete", "incomplete", "listed"};
    static const char sql[] = "SELECT process, outcome, reason, time, at_exit FROM leak_scan WHERE process > 0";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, 0, 0);
    while (query_next(&query)) {
        struct stored_leak_scan scan = {
            .process = (uint64_t)query_integer(&query, 0),
            .outcome = index_of(query_text(&query, 1), outcomes, SCAN_FAILED),
            .reason = query_text(&query, 2),
            .time = query_integer(&query, 3),
            .at_exit = query_integer(&query, 4) != 0,
        };
        TRY(visit(&scan, context));
    }
    return query_error(&query);
}

struct error *read_leak_groups(struct reader *reader, uint32_t process, leak_group_fn *visit, void *context)
{
    static const char sql[] = "SELECT id, thread, stack, kind, owner, blocks, bytes, suppression FROM leak_group"
                              " WHERE process = ?1 ORDER BY id";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, process, 0);
    for (int64_t number = 1; query_next(&query); number++) {
        struct stored_leak_group group = {
            .thread = (uint64_t)query_nullable(&query, 1),
            .stack = query_integer(&query, 2),
            .kind = index_of(query_text(&query, 3), kind_names, LEAK_KINDS),
            .owner = (uint32_t)MAX(query_integer(&query, 4), 0),
            .blocks = query_nullable(&query, 5),
            .bytes = query_nullable(&query, 6),
            .suppression = query_text(&query, 7),
        };
        if (query_integer(&query, 0) != number || group.kind == LEAK_KINDS || group.blocks < 0 || group.bytes < 0)
            return reader_damaged(reader, "a leak is not valid");
        TRY(visit(&group, context));
    }
    return query_error(&query);
}

struct error *read_leak_edges(struct reader *reader, uint32_t process, leak_edge_fn *visit, void *context)
{
    static const char sql[] = "SELECT holder, held FROM leak_edge WHERE process = ?1";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, process, 0);
    while (query_next(&query))
        TRY(visit((uint64_t)query_integer(&query, 0), (uint64_t)query_integer(&query, 1), context));
    return query_error(&query);
}

struct error *read_leak_blocks(struct reader *reader, leak_block_fn *visit, void *context)
{
    static const char sql[] = "SELECT process, leak_group, address, size FROM leak_block";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, 0, 0);
    while (query_next(&query)) {
        struct stored_leak_block block = {(uint32_t)query_integer(&query, 0), (uint32_t)query_integer(&query, 1),
                                          (uint64_t)query_integer(&query, 2), MAX(query_integer(&query, 3), 0)};
        TRY(visit(&block, context));
    }
    return query_error(&query);
}

struct error *read_leak_suppressions(struct reader *reader, leak_suppression_fn *visit, void *context)
{
    static const char sql[] = "SELECT pattern FROM leak_suppression ORDER BY rowid";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, 0, 0);
    while (query_next(&query))
        if (query_text(&query, 0))
            TRY(visit(query_text(&query, 0), context));
    return query_error(&query);
}

#define OF_LAST_RUN "process IN (SELECT id FROM process WHERE run = (SELECT max(id) FROM run))"

struct error *read_leaks_of_last_run(struct reader *reader, int64_t *scans, int64_t *lost_blocks)
{
    TRY(reader_integer(reader, "SELECT count(*) FROM leak_scan WHERE outcome != 'failed' AND at_exit AND " OF_LAST_RUN,
                       scans));
    return reader_integer(reader,
                          "SELECT sum(blocks) FROM leak_group"
                          " WHERE kind IN ('direct', 'indirect') AND suppression IS NULL AND " OF_LAST_RUN,
                          lost_blocks);
}
