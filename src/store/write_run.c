#include "store/write_run.h"

#include "base/hash.h"
#include "store/writer_private.h"

static int64_t resume_run(struct store_writer *writer, int64_t unix_time)
{
    struct store_ids *last = &writer->last;
    last->process = (uint32_t)store_run(writer, "SELECT max(id) FROM process");
    last->thread = (uint32_t)store_run(writer, "SELECT max(id) FROM thread");
    last->phase = (uint32_t)store_run(writer, "SELECT max(id) FROM phase");
    last->label_set = (uint32_t)store_run(writer, "SELECT max(label_set) FROM label");
    last->notice = (uint32_t)store_run(writer, "SELECT max(id) FROM notice");
    last->trace_site = (uint32_t)store_run(writer, "SELECT max(id) FROM trace_site");
    last->trace_block = store_run(writer, "SELECT max(id) FROM trace_block");
    int64_t origin = store_run(writer, "SELECT unix_time - started FROM run ORDER BY id LIMIT 1");
    int64_t latest = store_run(writer, "SELECT max(time) + 1 FROM checkpoint");
    return MAX((int64_t)((uint64_t)unix_time - (uint64_t)origin), latest);
}

int64_t store_begin_run(struct store_writer *writer, int64_t unix_time)
{
    writer->last.run = store_run(writer, "SELECT max(id) FROM run") + 1;
    int64_t started = store_is_appending(writer) ? resume_run(writer, unix_time) : 0;
    STORE_EXEC(writer, "INSERT INTO run (id, started, unix_time) VALUES (?, ?, ?)", SQL_INT(writer->last.run),
               SQL_INT(started), SQL_INT(unix_time));
    return started;
}

bool store_is_appending(const struct store_writer *writer)
{
    return writer->last.run > 1;
}

void store_backdate_run(struct store_writer *writer, int64_t unix_time)
{
    STORE_EXEC(writer, "UPDATE run SET unix_time = ? WHERE id = ?", SQL_INT(unix_time), SQL_INT(writer->last.run));
}

void store_update_run(struct store_writer *writer, int64_t ended, int64_t own_cpu, int64_t own_memory)
{
    STORE_EXEC(writer, "UPDATE run SET ended = ?, own_cpu = ?, own_memory = ? WHERE id = ?", SQL_KNOWN(ended),
               SQL_INT(own_cpu), SQL_INT(own_memory), SQL_INT(writer->last.run));
}

static void put_provenance(struct store_writer *writer, const char *key, struct store_value value)
{
    STORE_EXEC(writer, "INSERT OR REPLACE INTO provenance VALUES (?, ?, ?)", SQL_INT(writer->last.run), SQL_TEXT(key),
               value);
}

void store_provenance_text(struct store_writer *writer, const char *key, const char *value)
{
    if (value)
        put_provenance(writer, key, SQL_TEXT(value));
}

void store_provenance_number(struct store_writer *writer, const char *key, int64_t value)
{
    if (value != UNKNOWN)
        put_provenance(writer, key, SQL_INT(value));
}

void store_add_notice(struct store_writer *writer, uint32_t process, const struct store_notice *notice,
                      const char *message)
{
    uint64_t key = hash_combine(hash_bytes(notice->kind, strlen(notice->kind)), hash_bytes(message, strlen(message)));
    uint64_t *id = map_slot(&writer->notices, hash_combine(key, process), NULL);
    if (*id) {
        STORE_EXEC(writer, "UPDATE notice SET count = count + ? WHERE id = ?", SQL_INT(notice->count), SQL_INT(*id));
        return;
    }
    *id = ++writer->last.notice;
    STORE_EXEC(writer, "INSERT INTO notice VALUES (?, ?, ?, ?, ?, ?, ?, ?)", SQL_INT(*id), SQL_NONZERO(process),
               SQL_TEXT(notice->kind), SQL_TEXT(notice->affects), SQL_TEXT(notice->warning ? "warning" : "note"),
               SQL_NONZERO(notice->count), SQL_TEXT(message), SQL_TEXT(notice->remedy));
}
