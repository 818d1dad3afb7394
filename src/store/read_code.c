#include "store/read_code.h"

#include <zstd.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "base/vec.h"
#include "store/query.h"
#include "store/reader_private.h"

struct code_reading {
    struct reader *reader;
    struct code_counts counts;
    const struct code_visitor *visitor;
    void *context;
};

static uint32_t line_number(const struct query *row, int column)
{
    int64_t line = query_integer(row, column);
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}

static struct error *read_files(struct code_reading *reading)
{
    static const char sql[] = "SELECT id, path FROM file WHERE id >= ?1 ORDER BY id";
    CLEANUP(query_end) struct query query = query_begin(reading->reader, sql, (int64_t)reading->counts.files, 0);
    while (query_next(&query)) {
        TRY(query_expect_id(&query, reading->counts.files++));
        const char *path = query_text(&query, 1);
        TRY(reading->visitor->file(path ? path : "", reading->context));
    }
    return query_error(&query);
}

static struct error *read_functions(struct code_reading *reading)
{
    static const char sql[] = "SELECT id, name, linkage, module, file, line FROM function WHERE id >= ?1 ORDER BY id";
    CLEANUP(query_end) struct query query = query_begin(reading->reader, sql, (int64_t)reading->counts.functions, 0);
    while (query_next(&query)) {
        const char *name = query_text(&query, 1);
        struct stored_function function = {name ? name : "", query_text(&query, 2), .line = line_number(&query, 5)};
        TRY(query_expect_id(&query, reading->counts.functions++));
        TRY(query_reference(&query, 3, 0, reading->counts.modules, &function.module));
        TRY(query_reference(&query, 4, 0, reading->counts.files, &function.file));
        TRY(reading->visitor->function(&function, reading->context));
    }
    return query_error(&query);
}

static struct error *read_frames(struct code_reading *reading)
{
    static const char sql[] = "SELECT l.id, l.module, l.address, f.function, f.file, f.line, l.into_function"
                              " FROM location l LEFT JOIN frame f ON f.location = l.id"
                              " WHERE l.id >= ?1 ORDER BY l.id, f.depth";
    struct code_counts *counts = &reading->counts;
    CLEANUP(query_end) struct query query = query_begin(reading->reader, sql, (int64_t)counts->locations, 0);
    while (query_next(&query)) {
        struct stored_frame frame = {
            .begins_location = query_integer(&query, 0) != (int64_t)counts->locations - 1,
            .line = line_number(&query, 5),
            .address = (uint64_t)query_integer(&query, 2),
            .into_function = (uint64_t)query_integer(&query, 6),
        };
        if (frame.begins_location)
            TRY(query_expect_id(&query, counts->locations++));
        TRY(query_reference(&query, 1, 0, counts->modules, &frame.module));
        TRY(query_reference(&query, 3, 0, counts->functions, &frame.function));
        TRY(query_reference(&query, 4, 0, counts->files, &frame.file));
        TRY(reading->visitor->frame(&frame, reading->context));
    }
    return query_error(&query);
}

typedef VEC(uint32_t) location_vec;

/* Lists the locations of a row of `stack_run`, innermost first. */
static struct error *read_run(const struct query *query, const char *callers, size_t location_count, location_vec *run)
{
    run->count = 0;
    uint32_t location = 0;
    TRY(query_reference(query, 2, 1, location_count, &location));
    VEC_PUSH(run, location);
    while (callers && *callers) {
        location = utf8_next(&callers);
        if (location >= location_count)
            return reader_damaged(query->reader, "a row refers to one that does not exist");
        VEC_PUSH(run, location);
    }
    return NULL;
}

static struct error *read_stacks(struct code_reading *reading)
{
    /* Format 1 has a row for every frame, so fetching a column that is always empty would cost much time. */
    bool has_runs = reading->reader->format > 1;
    const char *sql = has_runs ? "SELECT id, parent, location, callers FROM stack_run WHERE id >= ?1 ORDER BY id"
                               : "SELECT id, parent, location FROM stack_run WHERE id >= ?1 ORDER BY id";
    struct code_counts *counts = &reading->counts;
    CLEANUP(vec_deinit) location_vec run = {0};
    CLEANUP(query_end) struct query query = query_begin(reading->reader, sql, (int64_t)counts->stacks, 0);
    while (query_next(&query)) {
        uint32_t parent = 0;
        TRY(read_run(&query, has_runs ? query_text(&query, 3) : NULL, counts->locations, &run));
        TRY(query_expect_id(&query, counts->stacks + run.count - 1));
        TRY(query_reference(&query, 1, 0, counts->stacks, &parent));
        while (run.count) {
            TRY(reading->visitor->stack(parent, VEC_POP(&run), reading->context));
            parent = (uint32_t)counts->stacks++;
        }
    }
    return query_error(&query);
}

struct error *read_code(struct reader *reader, struct code_counts known, const struct code_visitor *visitor,
                        void *context)
{
    struct code_reading reading = {reader, known, visitor, context};
    TRY(read_files(&reading));
    TRY(read_functions(&reading));
    TRY(read_frames(&reading));
    return read_stacks(&reading);
}

struct error *read_function_names(struct reader *reader, uint32_t module, char **names, size_t *size)
{
    /* A recording is untrusted, and may claim any size. */
    const size_t largest_list = (size_t)1 << 30;
    static const char sql[] = "SELECT function_names FROM module WHERE id = ?1 AND length(function_names)";
    CLEANUP(query_end) struct query query = query_begin(reader, sql, module, 0);
    if (!query_next(&query))
        return query_error(&query);
    size_t packed_size;
    const void *packed = query_blob(&query, 0, &packed_size);
    unsigned long long list_size = ZSTD_getFrameContentSize(packed, packed_size);
    CLEANUP(free) char *list = list_size < largest_list ? xcalloc(list_size + 1, 1) : NULL;
    if (!list || ZSTD_decompress(list, list_size, packed, packed_size) != list_size)
        return reader_damaged(reader, "a list of functions cannot be read");
    *names = TAKE(list);
    *size = list_size;
    return NULL;
}
