#include "store/write_trace.h"

#include "store/writer_private.h"

void store_update_trace_process(struct store_writer *writer, uint32_t process, const struct store_trace_process *trace)
{
    STORE_EXEC(writer, "INSERT OR REPLACE INTO trace_process VALUES (?, ?, ?, ?, ?, ?, ?, ?)", SQL_INT(process),
               SQL_TEXT(trace->clock), SQL_REAL(trace->tick_ns), SQL_INT(trace->origin_ticks),
               SQL_INT(trace->origin_time), SQL_REAL(trace->hook_ns), SQL_INT(trace->calls), SQL_INT(trace->dropped));
}

uint32_t store_add_trace_site(struct store_writer *writer, uint32_t function, uint32_t hook, uint32_t caller)
{
    uint32_t id = ++writer->last.trace_site;
    STORE_EXEC(writer, "INSERT INTO trace_site VALUES (?, ?, ?, ?)", SQL_INT(id), SQL_INT(function), SQL_INT(hook),
               SQL_INT(caller));
    return id;
}

void store_add_trace_function(struct store_writer *writer, const struct store_trace_function *function)
{
    STORE_EXEC(writer, "INSERT INTO trace_function VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               SQL_INT(store_checkpoint_id(writer)), SQL_INT(function->thread), SQL_INT(function->phase),
               SQL_INT(function->function), SQL_INT(function->calls), SQL_INT(function->untimed),
               SQL_INT(function->abandoned), SQL_INT(function->self), SQL_INT(function->total),
               SQL_INT(function->raw_self), SQL_INT(function->raw_total), SQL_KNOWN(function->min),
               SQL_KNOWN(function->max), SQL_BLOB(function->durations, function->durations_size));
}

void store_add_trace_edge(struct store_writer *writer, const struct store_trace_edge *edge)
{
    STORE_EXEC(writer, "INSERT INTO trace_edge VALUES (?, ?, ?, ?, ?, ?, ?)", SQL_INT(store_checkpoint_id(writer)),
               SQL_INT(edge->thread), SQL_INT(edge->phase), SQL_INT(edge->caller), SQL_INT(edge->site),
               SQL_INT(edge->calls), SQL_INT(edge->total));
}

int64_t store_add_trace_block(struct store_writer *writer, uint32_t thread, uint32_t calls, const void *block,
                              size_t size)
{
    int64_t id = ++writer->last.trace_block;
    STORE_EXEC(writer, "INSERT INTO trace_block VALUES (?, ?, ?, ?)", SQL_INT(id), SQL_INT(thread), SQL_INT(calls),
               SQL_BLOB(block, size));
    return id;
}

void store_drop_trace_block(struct store_writer *writer, int64_t id)
{
    STORE_EXEC(writer, "DELETE FROM trace_block WHERE id = ?", SQL_INT(id));
}

void store_add_trace_choice(struct store_writer *writer, const struct trace_choice *choice)
{
    STORE_EXEC(writer, "INSERT OR REPLACE INTO trace_choice VALUES (?, ?, ?, ?, ?, ?)", SQL_TEXT(choice->module),
               SQL_INT(choice->address), SQL_TEXT(choice->name), SQL_TEXT(choice->symbol), SQL_INT(choice->outcome),
               SQL_TEXT(choice->reason));
}

bool store_refuse_trace_choice(struct store_writer *writer, uint64_t address, const char *name, const char *reason)
{
    STORE_EXEC(writer, "UPDATE trace_choice SET outcome = ?, reason = ? WHERE address = ? AND name = ?",
               SQL_INT(CHOICE_REFUSED), SQL_TEXT(reason), SQL_INT(address), SQL_TEXT(name));
    return sqlite3_changes(store_database(writer)) > 0;
}

int64_t store_add_slow_call(struct store_writer *writer, const struct slow_call *call)
{
    STORE_EXEC(writer, "INSERT INTO slow_call VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", SQL_INT(call->thread),
               SQL_INT(call->phase), SQL_INT(call->site), SQL_INT(call->is_abandoned), SQL_INT(call->start),
               SQL_INT(call->end), SQL_INT(call->duration));
    return sqlite3_last_insert_rowid(store_database(writer));
}

void store_drop_slow_call(struct store_writer *writer, int64_t row)
{
    STORE_EXEC(writer, "DELETE FROM slow_call WHERE id = ?", SQL_INT(row));
}

void store_raise_slow_floor(struct store_writer *writer, uint32_t function, int64_t duration)
{
    STORE_EXEC(
        writer,
        "INSERT INTO slow_floor VALUES (?1, ?2) ON CONFLICT (function) DO UPDATE SET duration = max(duration, ?2)",
        SQL_INT(function), SQL_INT(duration));
}
