#include "store/write_process.h"

#include "store/writer_private.h"

uint32_t store_reserve_process(struct store_writer *writer)
{
    return ++writer->last.process;
}

void store_add_process(struct store_writer *writer, uint32_t id, const struct store_process *process)
{
    STORE_EXEC(writer,
               "INSERT INTO process (id, run, pid, parent_pid, parent, origin, name, executable, argv, started) "
               "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               SQL_INT(id), SQL_INT(writer->last.run), SQL_INT(process->pid), SQL_KNOWN(process->parent_pid),
               SQL_NONZERO(process->parent), SQL_TEXT(process->origin), SQL_TEXT(process->name),
               SQL_TEXT(process->executable), SQL_TEXT(process->arguments), SQL_INT(process->started));
}

void store_note_source(struct store_writer *writer, uint32_t id, enum source source)
{
    STORE_EXEC(writer, "INSERT OR IGNORE INTO process_kind SELECT ?, kind FROM counter WHERE source = ?", SQL_INT(id),
               SQL_TEXT(built_in_sources[source].name));
}

void store_update_process(struct store_writer *writer, uint32_t id, const struct store_process_totals *totals)
{
#define HEAP(member) SQL_INT_IF(totals->heap_interval, totals->member)
    STORE_EXEC(writer,
               "UPDATE process SET cpu_time = ?, own_cpu = ?, own_memory = ?, cpu_hz = ?, cpu_source = ?, "
               "allocator = ?, heap_interval = ?, heap_late = ?, allocs = ?, allocated = ?, frees = ?, peak = ?, "
               "peak_time = ?, peak_error = ? WHERE id = ?",
               SQL_INT(totals->cpu_time), SQL_KNOWN(totals->own_cpu), SQL_KNOWN(totals->own_memory),
               SQL_NONZERO(totals->cpu_hz), SQL_TEXT(totals->cpu_source), SQL_TEXT(totals->allocator),
               HEAP(heap_interval), HEAP(heap_late), HEAP(allocs), HEAP(allocated), HEAP(frees), HEAP(peak),
               HEAP(peak_time), HEAP(peak_error), SQL_INT(id));
    STORE_EXEC(writer, "INSERT OR REPLACE INTO reading VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
               SQL_INT(store_checkpoint_id(writer)), SQL_INT(id), SQL_INT(totals->cpu_time), HEAP(allocs),
               HEAP(allocated), HEAP(live), HEAP(live_blocks), SQL_KNOWN(totals->rss));
#undef HEAP
}

void store_set_title(struct store_writer *writer, uint32_t id, const char *title)
{
    STORE_EXEC(writer, "UPDATE process SET title = ? WHERE id = ?", SQL_TEXT(title), SQL_INT(id));
}

void store_end_process(struct store_writer *writer, uint32_t id, int64_t time, const char *ending, int64_t status)
{
    STORE_EXEC(writer, "UPDATE process SET ended = ?, ending = ?, status = ? WHERE id = ?", SQL_INT(time),
               SQL_TEXT(ending), SQL_KNOWN(status), SQL_INT(id));
}

void store_correct_ending(struct store_writer *writer, uint32_t id, bool is_signal, int status)
{
    STORE_EXEC(writer,
               "UPDATE process SET ending = ?1, status = ?2 "
               "WHERE id = ?3 AND (ending = 'unknown' OR (ending = 'exit' AND ?1 = 'signal'))",
               SQL_TEXT(is_signal ? "signal" : "exit"), SQL_INT(status), SQL_INT(id));
}

static struct store_value thread_name(const char *name)
{
    return SQL_TEXT(name && *name ? name : NULL);
}

uint32_t store_add_thread(struct store_writer *writer, uint32_t process, int64_t tid, const char *name)
{
    uint32_t id = ++writer->last.thread;
    STORE_EXEC(writer, "INSERT INTO thread (id, process, tid, name) VALUES (?, ?, ?, ?)", SQL_INT(id), SQL_INT(process),
               SQL_INT(tid), thread_name(name));
    return id;
}

void store_update_thread(struct store_writer *writer, uint32_t id, const struct store_thread *thread)
{
    STORE_EXEC(writer,
               "UPDATE thread SET tid = ?, name = ?, started = ?, ended = ?, cpu_time = ?, own_cpu = ? WHERE id = ?",
               SQL_INT(thread->tid), thread_name(thread->name), SQL_KNOWN(thread->started), SQL_KNOWN(thread->ended),
               SQL_KNOWN(thread->cpu_time), SQL_KNOWN(thread->own_cpu), SQL_INT(id));
}

void store_rename_thread(struct store_writer *writer, uint32_t id, const char *name)
{
    STORE_EXEC(writer, "UPDATE thread SET name = ?1 WHERE id = ?2 AND name IS NOT ?1", thread_name(name), SQL_INT(id));
}

void store_end_thread(struct store_writer *writer, uint32_t id, int64_t time)
{
    STORE_EXEC(writer, "UPDATE thread SET ended = ? WHERE id = ?", SQL_INT(time), SQL_INT(id));
}

void store_thread_states(struct store_writer *writer, uint32_t thread, int64_t started, int64_t ended,
                         const int64_t time[THREAD_STATE_COUNT])
{
    /* A slice's time can move between these three states from one save to the next. In the others it only grows. */
    if (time[THREAD_RUNNING] > 0 || time[THREAD_RUNNABLE] > 0 || time[THREAD_THROTTLED] > 0)
        STORE_EXEC(writer, "DELETE FROM thread_state WHERE thread = ? AND started = ?", SQL_INT(thread),
                   SQL_INT(started));
    for (int state = 0; state < THREAD_STATE_COUNT; state++) {
        if (time[state] > 0)
            STORE_EXEC(writer, "REPLACE INTO thread_state VALUES (?, ?, ?, ?, ?)", SQL_INT(thread), SQL_INT(started),
                       SQL_INT(state), SQL_INT(ended), SQL_INT(time[state]));
    }
}

uint32_t store_add_phase(struct store_writer *writer, uint32_t thread)
{
    uint32_t id = ++writer->last.phase;
    STORE_EXEC(writer, "INSERT INTO phase (id, thread, name, repetition) VALUES (?, ?, '', 0)", SQL_INT(id),
               SQL_INT(thread));
    return id;
}

bool store_has_phases(const struct store_writer *writer)
{
    return writer->last.phase != 0;
}

void store_begin_phase(struct store_writer *writer, uint32_t id, const char *name, int64_t repetition,
                       int64_t iterations, int64_t time)
{
    STORE_EXEC(writer, "UPDATE phase SET name = ?, repetition = ?, iterations = ?, started = ? WHERE id = ?",
               SQL_TEXT(name), SQL_INT(repetition), SQL_KNOWN(iterations), SQL_INT(time), SQL_INT(id));
}

void store_end_phase(struct store_writer *writer, uint32_t id, const struct store_phase_end *end)
{
    STORE_EXEC(writer, "UPDATE phase SET iterations = ?, ended = ?, failure = ? WHERE id = ?",
               SQL_KNOWN(end->iterations), SQL_INT(end->time), SQL_TEXT(end->failure), SQL_INT(id));
    STORE_EXEC(writer, "INSERT OR REPLACE INTO phase_result VALUES (?, ?, ?, ?, ?, ?)", SQL_INT(id),
               SQL_KNOWN(end->events), SQL_KNOWN(end->dropped), SQL_INT(end->voluntary_switches),
               SQL_INT(end->involuntary_switches), SQL_INT(end->stalled));
}

void store_fail_phase(struct store_writer *writer, uint32_t id, const char *failure)
{
    STORE_EXEC(writer, "UPDATE phase SET failure = ? WHERE id = ?", SQL_TEXT(failure), SQL_INT(id));
}
