#include "record/perf/event_process.h"

#include "base/files.h"
#include "base/hash.h"
#include "store/write_process.h"

static char *copy_if_known(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

struct event_process *event_process_create(struct recorder *recorder, struct remote_files *files, pid_t pid,
                                           const struct event_process *parent, uint64_t started)
{
    struct event_process *process = xmalloc(sizeof *process);
    *process = (struct event_process){.recorder = recorder,
                                      .pid = pid,
                                      .started = started,
                                      .last_seen = started,
                                      .remote = {.files = files, .viewer = pid, .memory = -1},
                                      .may_lack_mappings = !parent || parent->may_lack_mappings};
    if (parent) {
        process->parent_pid = parent->pid;
        process->parent_row = parent->row;
        process->name = copy_if_known(parent->name);
        process->executable = copy_if_known(parent->executable);
        remote_inherit_mappings(&process->remote, &parent->remote);
    }
    return process;
}

void event_process_destroy(struct event_process *process)
{
    free(process->name);
    free(process->executable);
    vec_deinit(&process->exec_times);
    remote_process_deinit(&process->remote);
    interner_deinit(&process->stacks);
    vec_deinit(&process->tallies);
    map_deinit(&process->tally_of_key);
    map_deinit(&process->thread_of_tid);
    vec_deinit(&process->ended_tids);
    free(process);
}

static void take_exec(struct event_process *process, const struct perf_record *record)
{
    VEC_PUSH(&process->exec_times, record->time);
    free(process->name);
    process->name = copy_if_known(record->name);
    free(TAKE(process->executable));
    remote_forget_mappings(&process->remote);
    process->may_lack_mappings = false;
    struct image *image = process->image;
    if (image && !image_header(image) && process->exec_times.count > process->execs_before_image)
        image_note_exec(image);
}

void event_process_take_news(struct event_process *process, const struct perf_record *record)
{
    if (record->kind == PERF_EXEC) {
        take_exec(process, record);
    } else if (record->kind == PERF_MAPPING) {
        remote_add_mapping(&process->remote, &record->mapping);
        if (process->exec_times.count && !process->executable) { /* the kernel maps the executable first */
            process->executable = xstrdup(record->mapping.path);
            process->remote.executable_inode = record->mapping.inode;
        }
    } else if (record->kind == PERF_EXIT) {
        VEC_PUSH(&process->ended_tids, record->tid);
        close_cleanup(&process->remote.memory);
    }
}

/* ---- Tallies ---- */

static bool is_of_image(const struct event_process *process, uint32_t execs)
{
    return process->image && execs <= process->execs_before_image;
}

/* The id is kept, since the image may forget a thread that has ended before its last samples are saved. */
static uint32_t thread_of(struct event_process *process, pid_t tid)
{
    uint64_t *thread = map_slot(&process->thread_of_tid, (uint64_t)tid, NULL);
    if (!*thread && process->image)
        *thread = image_thread_by_tid(process->image, tid);
    else if (!*thread)
        *thread = store_add_thread(recorder_store(process->recorder), process->row, tid, process->name);
    return (uint32_t)*thread;
}

static uint32_t intern_stack(struct event_process *process, const struct remote_stack *stack)
{
    struct remote_frame frames[REMOTE_MAX_DEPTH + 1];
    memcpy(frames, stack->frames, stack->depth * sizeof *frames);
    frames[stack->depth] = (struct remote_frame){.address = stack->ending};
    return intern_bytes(&process->stacks, frames, (stack->depth + 1) * sizeof *frames);
}

struct store_counters *event_process_counters(struct event_process *process, pid_t tid,
                                              const struct remote_stack *stack, const char *marker)
{
    struct event_tally tally = {(uint32_t)process->exec_times.count, tid, stack ? intern_stack(process, stack) : 0,
                                marker};
    uint64_t key = hash_combine(hash_combine(map_pair((uint32_t)tid, tally.stack), tally.execs), (uintptr_t)marker);
    bool is_new;
    uint64_t *index = map_slot(&process->tally_of_key, key, &is_new);
    if (is_new) {
        *index = process->tallies.count;
        VEC_PUSH(&process->tallies, tally);
        if (is_of_image(process, tally.execs))
            thread_of(process, tid); /* while its name can still be read */
    }
    return &process->tallies.items[*index].counters;
}

/* ---- Saving ---- */

static uint32_t save_stack(struct event_process *process, const struct event_tally *tally)
{
    if (tally->marker)
        return store_stack(recorder_store(process->recorder), 0, recorder_marker(process->recorder, tally->marker));
    const struct interned *bytes = &process->stacks.strings.items[tally->stack];
    struct remote_frame frames[REMOTE_MAX_DEPTH + 1];
    memcpy(frames, bytes->text, bytes->length);
    struct remote_stack stack = {.depth = bytes->length / sizeof *frames - 1, .frames = frames};
    stack.ending = (enum remote_ending)frames[stack.depth].address;
    return process->image && tally->execs == process->execs_before_image
               ? remote_stack_save(process->image, &stack)
               : remote_stack_save_without_image(process->recorder, process->pid, &stack);
}

static void save_tallies(struct event_process *process, uint32_t most_execs)
{
    size_t kept = 0;
    VEC_FOREACH (tally, &process->tallies) {
        if (tally->execs > most_execs) {
            process->tallies.items[kept++] = *tally;
            continue;
        }
        struct store_key key = {.thread = thread_of(process, tally->tid), .stack = save_stack(process, tally)};
        store_add(recorder_store(process->recorder), key, &tally->counters);
    }
    process->tallies.count = kept;
    map_clear(&process->tally_of_key);
    if (!kept) {
        interner_deinit(&process->stacks);
        process->stacks = (struct interner){0};
    }
}

void event_process_save(struct event_process *process)
{
    save_tallies(process, process->execs_before_image);
    struct image *image = process->image;
    VEC_FOREACH (tid, &process->ended_tids) {
        map_remove(&process->thread_of_tid, (uint64_t)*tid);
        if (!image_header(image) && !recorder_settings(process->recorder)->runtime.cpu_hz)
            image_thread_ended(image, *tid, process->last_seen);
    }
    process->ended_tids.count = 0;
}

static void begin_row(struct event_process *process, uint32_t row)
{
    process->row = row;
    map_clear(&process->thread_of_tid);
    const struct event_settings *events = &recorder_settings(process->recorder)->events;
    for (size_t i = 0; i < events->count; i++)
        store_note_source(recorder_store(process->recorder), row, events->items[i].source);
}

static void end_own_row(struct event_process *process, const char *ending)
{
    if (process->has_own_row)
        store_end_process(recorder_store(process->recorder), process->row,
                          recorder_time(process->recorder, process->last_seen), ending, UNKNOWN);
    process->has_own_row = false;
}

void event_process_begin_image(struct event_process *process, struct image *image)
{
    end_own_row(process, "exec");
    process->image = image;
    process->execs_before_image = 0;
    VEC_FOREACH (time, &process->exec_times)
        process->execs_before_image += *time <= image_started(image);
    begin_row(process, image_id(image));
}

void event_process_end_image(struct event_process *process)
{
    event_process_save(process);
    process->image = NULL;
}

static void add_own_row(struct event_process *process)
{
    struct store_writer *store = recorder_store(process->recorder);
    bool has_execed = process->exec_times.count > 0;
    const char *name = process->executable ? path_basename(process->executable) : process->name;
    struct store_process row = {
        .pid = process->pid,
        .parent_pid = KNOWN_IF(process->parent_pid, process->parent_pid),
        .parent = process->row ? process->row : process->parent_row,
        .origin = has_execed ? "exec" : "fork",
        .name = name ? name : "[unknown]",
        .executable = process->executable,
        .started = recorder_time(process->recorder, has_execed ? VEC_LAST(&process->exec_times) : process->started)};
    uint32_t id = store_reserve_process(store);
    store_add_process(store, id, &row);
    process->has_own_row = true;
    begin_row(process, id);
}

void event_process_save_alone(struct event_process *process, const char *ending)
{
    if (recorder_settings(process->recorder)->only) /* the user has left it out */
        process->tallies.count = 0;
    if (process->tallies.count && !process->has_own_row)
        add_own_row(process);
    save_tallies(process, UINT32_MAX);
    VEC_FOREACH (tid, &process->ended_tids)
        map_remove(&process->thread_of_tid, (uint64_t)*tid);
    process->ended_tids.count = 0;
    if (ending)
        end_own_row(process, ending);
}
