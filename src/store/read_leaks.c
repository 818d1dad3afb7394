#include "store/read_leaks.h"

#include "base/text.h"
#include "store/query.h"

static const char *const kind_names[LEAK_KINDS] = {"direct", "indirect", "reachable", "live"};

const char *leak_kind_name(enum leak_kind kind)
{
    return kind_names[kind];
}

/* Gives LEAK_KINDS for a name that is no kind's. */
static enum leak_kind kind_named(const char *name)
{
    enum leak_kind kind = 0;
    while (kind < LEAK_KINDS && !(name && text_equal(name, kind_names[kind])))
        kind++;
    return kind;
}

struct error *read_leak_groups(struct reader *reader, uint32_t process, leak_group_fn *visit, void *context)
{
    static const char sql[] =
        "SELECT id, thread, stack, kind, owner, blocks, bytes, suppression, entry, has_unknown_module, labels"
        " FROM leak_group WHERE process = ?1 ORDER BY id";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, process, 0);
    for (int64_t number = 1; query_next(&query); number++) {
        struct stored_leak_group group = {
            .thread = (uint64_t)query_nullable(&query, 1),
            .stack = query_integer(&query, 2),
            .kind = kind_named(query_text(&query, 3)),
            .owner = (uint32_t)MAX(query_integer(&query, 4), 0),
            .blocks = query_nullable(&query, 5),
            .bytes = query_nullable(&query, 6),
            .suppression = query_text(&query, 7),
            .entry = query_text(&query, 8),
            .has_unknown_module = query_integer(&query, 9) > 0,
            .labels = (uint64_t)query_integer(&query, 10),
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
