#include "store/read_outline.h"

#include "base/escape.h"
#include "base/files.h"
#include "base/text.h"
#include "store/query.h"

void outline_init(struct outline *outline)
{
    *outline = (struct outline){0};
    VEC_PUSH(&outline->runs, {0});
    VEC_PUSH(&outline->provenance, {.key = "", .value = ""});
    VEC_PUSH(&outline->processes, {.name = "", .origin = "", .command = ""});
    VEC_PUSH(&outline->threads, {.name = ""});
    VEC_PUSH(&outline->phases, {.name = ""});
    VEC_PUSH(&outline->labels, {.key = "", .value = ""});
    VEC_PUSH(&outline->label_sets, {0});
    VEC_PUSH(&outline->notices, {.kind = "", .message = ""});
    VEC_PUSH(&outline->modules, {.path = "", .name = ""});
    VEC_PUSH(&outline->checkpoints, {0});
}

void outline_deinit(struct outline *outline)
{
    vec_deinit(&outline->runs);
    vec_deinit(&outline->provenance);
    vec_deinit(&outline->processes);
    vec_deinit(&outline->threads);
    vec_deinit(&outline->phases);
    vec_deinit(&outline->labels);
    vec_deinit(&outline->label_sets);
    vec_deinit(&outline->notices);
    vec_deinit(&outline->modules);
    vec_deinit(&outline->checkpoints);
    interner_deinit(&outline->strings);
}

/* Gives the outline's own copy of a text column, or of `fallback` if the column is NULL. */
static const char *keep_text(struct outline *outline, const struct query *row, int column, const char *fallback)
{
    const char *text = query_text(row, column);
    text = text ? text : fallback;
    return text ? intern_text(&outline->strings, text) : NULL;
}

/* Reads a time or an amount. One that is out of range becomes UNKNOWN, so that adding a few cannot overflow. */
static int64_t quantity(const struct query *row, int column)
{
    int64_t value = query_nullable(row, column);
    return value < 0 || value > INT64_MAX / 4 ? UNKNOWN : value;
}

static struct error *add_run(struct outline *outline, const struct query *row)
{
    TRY(query_expect_id(row, outline->runs.count));
    VEC_PUSH(&outline->runs, {.started = quantity(row, 1),
                              .unix_time = query_nullable(row, 2),
                              .ended = quantity(row, 3),
                              .own_cpu = quantity(row, 4),
                              .own_memory = quantity(row, 5)});
    return NULL;
}

static struct error *add_provenance(struct outline *outline, const struct query *row)
{
    struct provenance item = {.key = keep_text(outline, row, 1, ""), .value = keep_text(outline, row, 2, "")};
    TRY(query_reference(row, 0, 1, outline->runs.count, &item.run));
    VEC_PUSH(&outline->provenance, item);
    return NULL;
}

static struct error *add_process(struct outline *outline, const struct query *row)
{
    struct process process = {.pid = query_nullable(row, 3),
                              .name = keep_text(outline, row, 4, ""),
                              .command = keep_text(outline, row, 4, ""),
                              .origin = keep_text(outline, row, 5, ""),
                              .executable = keep_text(outline, row, 6, NULL),
                              .ending = keep_text(outline, row, 7, NULL),
                              .allocator = keep_text(outline, row, 8, NULL),
                              .heap_late = query_integer(row, 9) != 0};
    int64_t *const quantities[] = {&process.started,   &process.ended,      &process.status, &process.cpu_time,
                                   &process.own_cpu,   &process.own_memory, &process.cpu_hz, &process.heap_interval,
                                   &process.allocs,    &process.allocated,  &process.frees,  &process.peak,
                                   &process.peak_time, &process.peak_error};
    for (size_t i = 0; i < COUNT_OF(quantities); i++)
        *quantities[i] = quantity(row, 10 + (int)i);
    process.title = keep_text(outline, row, 10 + (int)COUNT_OF(quantities), NULL);
    TRY(query_expect_id(row, outline->processes.count));
    TRY(query_reference(row, 1, 1, outline->runs.count, &process.run));
    int64_t parent = query_integer(row, 2);
    process.parent = parent > 0 && (uint64_t)parent < outline->processes.count ? (uint32_t)parent : 0;
    VEC_PUSH(&outline->processes, process);
    return NULL;
}

static struct error *add_scan(struct outline *outline, const struct query *row)
{
    static const char *const outcomes[] = {
        [SCAN_COMPLETE] = "complete", [SCAN_INCOMPLETE] = "incomplete", [SCAN_LISTED] = "listed"};
    uint32_t id = 0;
    TRY(query_reference(row, 0, 1, outline->processes.count, &id));
    struct process *process = &outline->processes.items[id];
    const char *outcome = keep_text(outline, row, 1, "");
    for (process->scan = SCAN_COMPLETE; process->scan < SCAN_FAILED && !text_equal(outcome, outcomes[process->scan]);)
        process->scan++;
    process->scan_reason = keep_text(outline, row, 2, NULL);
    return NULL;
}

static struct error *add_thread(struct outline *outline, const struct query *row)
{
    struct thread thread = {.tid = query_nullable(row, 2),
                            .name = keep_text(outline, row, 3, ""),
                            .started = quantity(row, 4),
                            .ended = quantity(row, 5),
                            .cpu_time = quantity(row, 6),
                            .own_cpu = quantity(row, 7)};
    TRY(query_expect_id(row, outline->threads.count));
    TRY(query_reference(row, 1, 1, outline->processes.count, &thread.process));
    if (!*thread.name)
        thread.name = outline->processes.items[thread.process].name;
    VEC_PUSH(&outline->threads, thread);
    return NULL;
}

static struct error *add_phase(struct outline *outline, const struct query *row)
{
    struct phase phase = {.name = keep_text(outline, row, 2, ""),
                          .repetition = query_nullable(row, 3),
                          .iterations = quantity(row, 4),
                          .started = quantity(row, 5),
                          .ended = quantity(row, 6),
                          .failure = keep_text(outline, row, 7, NULL)};
    TRY(query_expect_id(row, outline->phases.count));
    TRY(query_reference(row, 1, 0, outline->threads.count, &phase.thread));
    VEC_PUSH(&outline->phases, phase);
    return NULL;
}

static struct error *add_label(struct outline *outline, const struct query *row)
{
    if (outline->label_sets.count == 1 || (uint64_t)query_integer(row, 0) != outline->label_sets.count - 1) {
        TRY(query_expect_id(row, outline->label_sets.count));
        VEC_PUSH(&outline->label_sets, {.first = (uint32_t)outline->labels.count});
    }
    VEC_PUSH(&outline->labels, {keep_text(outline, row, 1, ""), keep_text(outline, row, 2, "")});
    VEC_LAST(&outline->label_sets).count++;
    return NULL;
}

static struct error *add_notice(struct outline *outline, const struct query *row)
{
    struct notice notice = {.kind = keep_text(outline, row, 1, ""),
                            .affects = keep_text(outline, row, 2, NULL),
                            .is_warning = query_integer(row, 3) != 0,
                            .count = quantity(row, 4),
                            .message = keep_text(outline, row, 5, ""),
                            .remedy = keep_text(outline, row, 6, NULL)};
    TRY(query_reference(row, 0, 0, outline->processes.count, &notice.process));
    VEC_PUSH(&outline->notices, notice);
    return NULL;
}

static struct error *add_module(struct outline *outline, const struct query *row)
{
    struct module module = {.path = keep_text(outline, row, 1, ""),
                            .build_id = keep_text(outline, row, 2, NULL),
                            .symbols = keep_text(outline, row, 3, NULL),
                            .hint = keep_text(outline, row, 4, NULL),
                            .is_executable = query_integer(row, 5) != 0,
                            .bias = (uint64_t)query_integer(row, 6),
                            .size = (uint64_t)query_integer(row, 7)};
    module.name = intern_text(&outline->strings, path_basename(module.path));
    TRY(query_expect_id(row, outline->modules.count));
    VEC_PUSH(&outline->modules, module);
    return NULL;
}

static struct error *add_checkpoint(struct outline *outline, const struct query *row)
{
    struct checkpoint previous = VEC_LAST(&outline->checkpoints);
    struct checkpoint checkpoint = {query_integer(row, 0), quantity(row, 1)};
    if (checkpoint.id <= previous.id || checkpoint.id >= INT32_MAX || checkpoint.time == UNKNOWN)
        return reader_damaged(row->reader, "a checkpoint is out of range");
    checkpoint.time = MAX(checkpoint.time, previous.time);
    VEC_PUSH(&outline->checkpoints, checkpoint);
    return NULL;
}

typedef struct error *add_row_fn(struct outline *outline, const struct query *row);

static struct error *add_rows(struct reader *reader, const char *sql, int64_t parameter, add_row_fn *add,
                              struct outline *outline)
{
    CLEANUP(query_end) struct query query = query_begin(reader, sql, parameter, 0);
    while (query_next(&query))
        TRY(add(outline, &query));
    return query_error(&query);
}

/* Joins each process's arguments into a line that a shell would accept. */
static struct error *read_command_lines(struct reader *reader, struct outline *outline)
{
    CLEANUP(query_end)
    struct query query =
        query_begin(reader, "SELECT p.id, a.value FROM process p, json_each(p.argv) a WHERE json_valid(p.argv)", 0, 0);
    CLEANUP(buffer_deinit) struct buffer line = {0};
    for (bool has_row = query_next(&query); has_row;) {
        uint32_t process = 0;
        TRY(query_reference(&query, 0, 1, outline->processes.count, &process));
        buffer_clear(&line);
        for (; has_row && query_integer(&query, 0) == process; has_row = query_next(&query)) {
            if (line.length)
                buffer_putc(&line, ' ');
            escape_shell(&line, query_text(&query, 1) ? query_text(&query, 1) : "");
        }
        outline->processes.items[process].command = intern_text(&outline->strings, buffer_text(&line));
    }
    return query_error(&query);
}

/* The columns after the first are in the order of the bits of `sources`. */
/* The file supplies the code of this view, so its work is limited. */
static struct error *read_process_sources(struct reader *reader, struct outline *outline)
{
    static const char sql[] =
        "SELECT process, has_cpu, has_wall, has_heap, has_leaks, has_mapped, has_calls FROM process_sources";
    enum {
        FLAG_COLUMNS = 6,
        BYTES_PER_PROCESS = 256,
    };
    CLEANUP(query_end) struct query query = query_begin(reader, sql, 0, 0);
    query_limit_work(&query, (int64_t)outline->processes.count * BYTES_PER_PROCESS);
    while (query_next(&query)) {
        uint64_t id = (uint64_t)query_integer(&query, 0);
        for (int flag = 0; id && id < outline->processes.count && flag < FLAG_COLUMNS; flag++)
            outline->processes.items[id].sources |= (unsigned)(query_integer(&query, 1 + flag) != 0) << flag;
    }
    return query_error(&query);
}

/* Reads only the new checkpoints, unless their count shows that old ones have been merged since the last call. */
static struct error *read_checkpoints(struct reader *reader, bool every_checkpoint, struct outline *outline)
{
    static const char after[] = "SELECT id, time FROM checkpoint WHERE id > ?1 ORDER BY id";
    static const char latest[] = "SELECT id, time FROM checkpoint WHERE id > ?1 ORDER BY id DESC LIMIT 1";
    int64_t last = VEC_LAST(&outline->checkpoints).id, stored = 0;
    TRY(add_rows(reader, every_checkpoint ? after : latest, last, add_checkpoint, outline));
    if (!every_checkpoint || last == 0)
        return NULL;
    TRY(reader_integer(reader, "SELECT count(*) FROM checkpoint", &stored));
    if ((uint64_t)stored == outline->checkpoints.count - 1)
        return NULL;
    outline->checkpoints.count = 1;
    return add_rows(reader, after, 0, add_checkpoint, outline);
}

/* The rows of these tables change while a recording is made, so they are read whole each time. */
static const struct {
    const char *sql;
    add_row_fn *add;
} tables[] = {
    {"SELECT id, started, unix_time, ended, own_cpu, own_memory FROM run ORDER BY id", add_run},
    {"SELECT run, key, value FROM provenance ORDER BY run, key", add_provenance},
    {"SELECT id, run, parent, pid, name, origin, executable, ending, allocator, heap_late, started, ended, status,"
     " cpu_time, own_cpu, own_memory, cpu_hz, heap_interval, allocs, allocated, frees, peak, peak_time, peak_error"
     ", title FROM process ORDER BY id",
     add_process},
    {"SELECT process, outcome, reason FROM leak_scan", add_scan},
    {"SELECT id, process, tid, name, started, ended, cpu_time, own_cpu FROM thread ORDER BY id", add_thread},
    {"SELECT id, thread, name, repetition, iterations, started, ended, failure FROM phase ORDER BY id", add_phase},
    {"SELECT process, kind, affects, severity = 'warning', count, message, remedy FROM notice ORDER BY id", add_notice},
    {"SELECT id, path, build_id, symbols, hint, is_executable, bias, size FROM module ORDER BY id", add_module},
};

struct error *read_outline(struct reader *reader, bool every_checkpoint, struct outline *outline)
{
    outline->runs.count = outline->provenance.count = outline->processes.count = outline->threads.count = 1;
    outline->phases.count = outline->notices.count = outline->modules.count = 1;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        TRY(add_rows(reader, tables[i].sql, 0, tables[i].add, outline));
    TRY(add_rows(reader, "SELECT label_set, key, value FROM label WHERE label_set >= ?1 ORDER BY label_set, key",
                 (int64_t)outline->label_sets.count, add_label, outline));
    TRY(read_process_sources(reader, outline));
    TRY(read_command_lines(reader, outline));
    return read_checkpoints(reader, every_checkpoint, outline);
}
