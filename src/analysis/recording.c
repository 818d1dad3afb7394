#include "analysis/recording.h"

#include "analysis/recording_index.h"
#include "base/escape.h"
#include "base/files.h"
#include "base/text.h"

struct error *recording_expect_id(const struct recording *recording, sqlite3_stmt *row, size_t next)
{
    if (sqlite3_column_int64(row, 0) != (int64_t)next)
        return reader_damaged(recording->reader, "rows of a table are missing");
    return NULL;
}

struct error *recording_read_id(const struct recording *recording, sqlite3_stmt *row, int column, uint32_t low,
                                size_t count, uint32_t *out)
{
    int64_t id = sqlite3_column_int64(row, column);
    if (id < low || (uint64_t)id >= count)
        return reader_damaged(recording->reader, "a row refers to one that does not exist");
    *out = (uint32_t)id;
    return NULL;
}

/* A time or an amount. One out of range is not known, so that sums and differences of a few cannot overflow. */
static int64_t read_quantity(sqlite3_stmt *row, int column)
{
    int64_t value = row_integer(row, column);
    return value < 0 || value > INT64_MAX / 4 ? UNKNOWN : value;
}

static struct error *load_run(sqlite3_stmt *row, void *context)
{
    struct recording *recording = context;
    TRY(recording_expect_id(recording, row, recording->run_count));
    RECORDING_APPEND(recording, runs, run_count,
                     {.started = read_quantity(row, 1),
                      .unix_time = row_integer(row, 2),
                      .ended = read_quantity(row, 3),
                      .own_cpu = read_quantity(row, 4),
                      .own_memory = read_quantity(row, 5)});
    return NULL;
}

static struct error *load_provenance(sqlite3_stmt *row, void *context)
{
    struct recording *recording = context;
    struct provenance item = {.key = recording_text(recording, row, 1, ""),
                              .value = recording_text(recording, row, 2, "")};
    TRY(recording_read_id(recording, row, 0, 1, recording->run_count, &item.run));
    RECORDING_APPEND(recording, provenance, provenance_count, item);
    return NULL;
}

static struct error *load_process(sqlite3_stmt *row, void *context)
{
    struct recording *recording = context;
    struct process process = {.pid = row_integer(row, 3),
                              .name = recording_text(recording, row, 4, ""),
                              .command = recording_text(recording, row, 4, ""),
                              .origin = recording_text(recording, row, 5, ""),
                              .executable = recording_text(recording, row, 6, NULL),
                              .ending = recording_text(recording, row, 7, NULL),
                              .allocator = recording_text(recording, row, 8, NULL),
                              .heap_late = sqlite3_column_int(row, 9) != 0};
    int64_t *const quantities[] = {&process.started,   &process.ended,      &process.status, &process.cpu_time,
                                   &process.own_cpu,   &process.own_memory, &process.cpu_hz, &process.heap_interval,
                                   &process.allocs,    &process.allocated,  &process.frees,  &process.peak,
                                   &process.peak_time, &process.peak_error};
    for (size_t i = 0; i < COUNT_OF(quantities); i++)
        *quantities[i] = read_quantity(row, 10 + (int)i);
    TRY(recording_expect_id(recording, row, recording->process_count));
    TRY(recording_read_id(recording, row, 1, 1, recording->run_count, &process.run));
    int64_t parent = sqlite3_column_int64(row, 2);
    process.parent = parent > 0 && parent < recording->process_count ? (uint32_t)parent : 0;
    RECORDING_APPEND(recording, processes, process_count, process);
    return NULL;
}

struct command_line {
    struct recording *recording;
    uint32_t process;
    struct buffer text;
};

static void finish_command_line(struct command_line *line)
{
    if (line->process)
        line->recording->processes[line->process].command =
            intern_text(&line->recording->index->strings, buffer_text(&line->text));
    buffer_clear(&line->text);
}

static struct error *load_argument(sqlite3_stmt *row, void *context)
{
    struct command_line *line = context;
    uint32_t process = 0;
    TRY(recording_read_id(line->recording, row, 0, 1, line->recording->process_count, &process));
    if (process == line->process)
        buffer_putc(&line->text, ' ');
    else
        finish_command_line(line);
    line->process = process;
    escape_shell(&line->text, row_text(row, 1) ? row_text(row, 1) : "");
    return NULL;
}

static struct error *load_command_lines(struct recording *recording)
{
    struct command_line line = {.recording = recording};
    struct error *error = reader_each(
        recording->reader, "SELECT p.id, a.value FROM process p, json_each(p.argv) a WHERE json_valid(p.argv)", 0, 0,
        load_argument, &line);
    finish_command_line(&line);
    buffer_deinit(&line.text);
    return error;
}

static struct error *load_sources(sqlite3_stmt *row, void *context)
{
    struct recording *recording = context;
    uint32_t id = 0;
    TRY(recording_read_id(recording, row, 0, 1, recording->process_count, &id));
    for (int source = 0; source < SOURCE_COUNT; source++)
        recording->processes[id].sources |= (unsigned)(sqlite3_column_int(row, 1 + source) != 0) << source;
    return NULL;
}

static struct error *load_thread(sqlite3_stmt *row, void *context)
{
    struct recording *recording = context;
    struct thread thread = {.tid = row_integer(row, 2),
                            .name = recording_text(recording, row, 3, ""),
                            .started = read_quantity(row, 4),
                            .ended = read_quantity(row, 5),
                            .cpu_time = read_quantity(row, 6),
                            .own_cpu = read_quantity(row, 7)};
    TRY(recording_expect_id(recording, row, recording->thread_count));
    TRY(recording_read_id(recording, row, 1, 1, recording->process_count, &thread.process));
    if (!*thread.name)
        thread.name = recording->processes[thread.process].name;
    RECORDING_APPEND(recording, threads, thread_count, thread);
    return NULL;
}

static struct error *load_phase(sqlite3_stmt *row, void *context)
{
    struct recording *recording = context;
    struct phase phase = {.name = recording_text(recording, row, 2, ""),
                          .repetition = row_integer(row, 3),
                          .iterations = read_quantity(row, 4),
                          .started = read_quantity(row, 5),
                          .ended = read_quantity(row, 6),
                          .failure = recording_text(recording, row, 7, NULL)};
    TRY(recording_expect_id(recording, row, recording->phase_count));
    TRY(recording_read_id(recording, row, 1, 0, recording->thread_count, &phase.thread));
    RECORDING_APPEND(recording, phases, phase_count, phase);
    return NULL;
}

static struct error *load_notice(sqlite3_stmt *row, void *context)
{
    struct recording *recording = context;
    struct notice notice = {.kind = recording_text(recording, row, 1, ""),
                            .affects = recording_text(recording, row, 2, NULL),
                            .is_warning = sqlite3_column_int(row, 3) != 0,
                            .count = read_quantity(row, 4),
                            .message = recording_text(recording, row, 5, ""),
                            .remedy = recording_text(recording, row, 6, NULL)};
    TRY(recording_read_id(recording, row, 0, 0, recording->process_count, &notice.process));
    RECORDING_APPEND(recording, notices, notice_count, notice);
    return NULL;
}

static struct error *load_module(sqlite3_stmt *row, void *context)
{
    struct recording *recording = context;
    struct module module = {.path = recording_text(recording, row, 1, ""),
                            .build_id = recording_text(recording, row, 2, NULL),
                            .symbols = recording_text(recording, row, 3, NULL),
                            .hint = recording_text(recording, row, 4, NULL),
                            .is_executable = sqlite3_column_int(row, 5) != 0,
                            .bias = (uint64_t)sqlite3_column_int64(row, 6),
                            .size = (uint64_t)sqlite3_column_int64(row, 7)};
    module.name = intern_text(&recording->index->strings, path_basename(module.path));
    TRY(recording_expect_id(recording, row, recording->module_count));
    RECORDING_APPEND(recording, modules, module_count, module);
    return NULL;
}

static struct error *load_checkpoint(sqlite3_stmt *row, void *context)
{
    struct recording *recording = context;
    const struct checkpoint *previous = &recording->checkpoints[recording->checkpoint_count - 1];
    struct checkpoint checkpoint = {sqlite3_column_int64(row, 0), read_quantity(row, 1)};
    if (checkpoint.id <= previous->id || checkpoint.id >= INT32_MAX || checkpoint.time == UNKNOWN)
        return reader_damaged(recording->reader, "a checkpoint is out of range");
    checkpoint.time = MAX(checkpoint.time, previous->time);
    recording->duration = checkpoint.time;
    RECORDING_APPEND(recording, checkpoints, checkpoint_count, checkpoint);
    return NULL;
}

/* Reads only the new checkpoints, unless old ones have been thinned. An outline has only the last. */
static struct error *load_checkpoints(struct recording *recording)
{
    struct reader *reader = recording->reader;
    if (recording->index->is_outline)
        return reader_each(reader, "SELECT id, time FROM checkpoint WHERE id > ?1 ORDER BY id DESC LIMIT 1",
                           recording->checkpoints[recording->checkpoint_count - 1].id, 0, load_checkpoint, recording);
    const char *after = "SELECT id, time FROM checkpoint WHERE id > ?1 ORDER BY id";
    int64_t last = recording->checkpoints[recording->checkpoint_count - 1].id;
    TRY(reader_each(reader, after, last, 0, load_checkpoint, recording));
    int64_t stored = 0;
    TRY(reader_integer(reader, "SELECT count(*) FROM checkpoint", &stored));
    if (last == 0 || stored == recording->checkpoint_count - 1)
        return NULL;
    recording->checkpoint_count = 1;
    return reader_each(reader, after, 0, 0, load_checkpoint, recording);
}

/* The tables whose rows change while recording, and so are read whole each time. */
static const struct {
    const char *sql;
    reader_row_fn *load;
} tables[] = {
    {"SELECT id, started, unix_time, ended, own_cpu, own_memory FROM run ORDER BY id", load_run},
    {"SELECT run, key, value FROM provenance ORDER BY run, key", load_provenance},
    {"SELECT id, run, parent, pid, name, origin, executable, ending, allocator, heap_late, started, ended, status,"
     " cpu_time, own_cpu, own_memory, cpu_hz, heap_interval, allocs, allocated, frees, peak, peak_time, peak_error"
     " FROM process ORDER BY id",
     load_process},
    {"SELECT id, process, tid, name, started, ended, cpu_time, own_cpu FROM thread ORDER BY id", load_thread},
    {"SELECT id, thread, name, repetition, iterations, started, ended, failure FROM phase ORDER BY id", load_phase},
    {"SELECT process, kind, affects, severity = 'warning', count, message, remedy FROM notice ORDER BY id",
     load_notice},
    {"SELECT id, path, build_id, symbols, hint, is_executable, bias, size FROM module ORDER BY id", load_module},
};

static struct error *load(struct recording *recording)
{
    recording->run_count = recording->provenance_count = recording->process_count = recording->thread_count = 1;
    recording->phase_count = recording->notice_count = recording->module_count = 1;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        TRY(reader_each(recording->reader, tables[i].sql, 0, 0, tables[i].load, recording));
    TRY(reader_each_in_view(
        recording->reader,
        "SELECT process, has_cpu, has_wall, has_heap, has_leaks, has_mapped, has_calls FROM process_sources",
        recording->process_count, load_sources, recording));
    TRY(load_command_lines(recording));
    TRY(load_checkpoints(recording));
    return recording->index->is_outline ? NULL : dictionary_load(recording);
}

static const char *find_provenance(const struct recording *recording, uint32_t run, const char *key)
{
    for (uint32_t id = 1; id < recording->provenance_count; id++)
        if (recording->provenance[id].run == run && text_equal(recording->provenance[id].key, key))
            return recording->provenance[id].value;
    return NULL;
}

static bool is_finished(const struct recording *recording)
{
    return recording->run_count > 1 && recording->runs[recording->run_count - 1].ended != UNKNOWN;
}

static bool has_recorder(const struct recording *recording)
{
    const char *pid = find_provenance(recording, recording->run_count - 1, "recorder_pid");
    return (pid && strtol(pid, NULL, 10) == getpid()) || reader_has_writer(recording->reader);
}

static struct error *load_snapshot(struct recording *recording)
{
    TRY(reader_begin(recording->reader));
    struct error *error = load(recording);
    reader_end(recording->reader);
    return error;
}

struct error *recording_refresh(struct recording *recording, bool *changed)
{
    *changed = reader_changed(recording->reader);
    if (*changed)
        TRY(load_snapshot(recording));
    enum recording_state state = RECORDING_COMPLETE;
    if (!is_finished(recording) && has_recorder(recording)) {
        state = RECORDING_IN_PROGRESS;
    } else if (!is_finished(recording)) {
        /* The recorder may have finished since the snapshot. */
        if (reader_changed(recording->reader))
            TRY(load_snapshot(recording));
        state = is_finished(recording) ? RECORDING_COMPLETE : RECORDING_INTERRUPTED;
    }
    *changed |= state != recording->state;
    recording->state = state;
    return NULL;
}

static struct error *open_recording(const char *path, bool is_outline, struct recording **out)
{
    CLEANUP(recording_close) struct recording *recording = xcalloc(1, sizeof *recording);
    recording->index = xcalloc(1, sizeof *recording->index);
    recording->index->is_outline = is_outline;
    recording->path = intern_text(&recording->index->strings, path);
    RECORDING_APPEND(recording, runs, run_count, {0});
    RECORDING_APPEND(recording, provenance, provenance_count, {.key = "", .value = ""});
    RECORDING_APPEND(recording, processes, process_count, {.name = "", .origin = "", .command = ""});
    RECORDING_APPEND(recording, threads, thread_count, {.name = ""});
    RECORDING_APPEND(recording, phases, phase_count, {.name = ""});
    RECORDING_APPEND(recording, notices, notice_count, {.kind = "", .message = ""});
    RECORDING_APPEND(recording, modules, module_count, {.path = "", .name = ""});
    RECORDING_APPEND(recording, checkpoints, checkpoint_count, {0});
    dictionary_init(recording);

    bool changed;
    TRY(reader_open(path, &recording->reader));
    TRY(recording_refresh(recording, &changed));
    *out = TAKE(recording);
    return NULL;
}

struct error *recording_open(const char *path, struct recording **out)
{
    return open_recording(path, false, out);
}

struct error *recording_open_outline(const char *path, struct recording **out)
{
    return open_recording(path, true, out);
}

void recording_close(struct recording *recording)
{
    if (!recording)
        return;
    reader_close(recording->reader);
    dictionary_deinit(recording);
    free(recording->runs);
    free(recording->provenance);
    free(recording->processes);
    free(recording->threads);
    free(recording->phases);
    free(recording->notices);
    free(recording->modules);
    free(recording->checkpoints);
    interner_deinit(&recording->index->strings);
    free(recording->index);
    free(recording);
}

const char *recording_state_name(enum recording_state state)
{
    return state == RECORDING_COMPLETE ? "complete" : state == RECORDING_IN_PROGRESS ? "in-progress" : "interrupted";
}

const char *recording_provenance(const struct recording *recording, const char *key)
{
    return find_provenance(recording, 1, key);
}

const char *recording_command(const struct recording *recording)
{
    return recording->processes[recording->process_count > 1].command;
}

bool recording_has(const struct recording *recording, enum metric metric)
{
    for (uint32_t id = 1; id < recording->process_count; id++)
        if (process_has(&recording->processes[id], metric))
            return true;
    return false;
}

struct error *recording_require(const struct recording *recording, enum metric metric)
{
    if (recording_has(recording, metric))
        return NULL;
    const struct metric_info *info = metric_info(metric);
    struct error *error = error_new(STATUS_FAILED, "%s was not recorded in %s", info->name, recording->path);
    for (uint32_t id = 1; id < recording->notice_count; id++) {
        const struct notice *notice = &recording->notices[id];
        if (notice->is_warning && notice->affects && text_equal(notice->affects, source_name(info->source)))
            return error_hint(error, "The cause: %s; %s.", notice->message,
                              notice->remedy ? notice->remedy : source_remedy(info->source));
    }
    return error_hint(error, "To get it, %s.", source_remedy(info->source));
}

enum metric recording_default_metric(const struct recording *recording)
{
    static const enum metric preferred[] = {METRIC_CPU, METRIC_PEAK, METRIC_SELF_TIME, METRIC_WALL};
    for (size_t i = 0; i < COUNT_OF(preferred); i++)
        if (recording_has(recording, preferred[i]))
            return preferred[i];
    return METRIC_CPU;
}

/* The index of the first checkpoint whose id, or time, is at least `value`, or checkpoint_count. */
static uint32_t first_not_below(const struct recording *recording, bool by_id, int64_t value)
{
    uint32_t low = 0;
    uint32_t high = recording->checkpoint_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        const struct checkpoint *checkpoint = &recording->checkpoints[middle];
        if ((by_id ? checkpoint->id : checkpoint->time) < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint32_t recording_checkpoint_near(const struct recording *recording, int64_t time)
{
    const struct checkpoint *checkpoints = recording->checkpoints;
    uint32_t after = first_not_below(recording, false, time);
    if (after == 0 || after == recording->checkpoint_count)
        return after - (after != 0);
    return time - checkpoints[after - 1].time < checkpoints[after].time - time ? after - 1 : after;
}

uint32_t recording_checkpoint_index(const struct recording *recording, int64_t id)
{
    return first_not_below(recording, true, id);
}
