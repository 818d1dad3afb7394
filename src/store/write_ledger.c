#include "store/write_ledger.h"

#include "base/hash.h"
#include "store/statement.h"

/* Thinning keeps the newest readings as they are, and of the others the highest in each of these spans of time. */
enum {
    KEPT_NEWEST = 256,
    THINNED_SPANS = 512
};

static uint64_t hash_names(const struct ledger_reading *reading)
{
    uint64_t hash = 0;
    for (enum ledger_source_kind kind = 0; kind < LEDGER_SOURCES; kind++) {
        VEC_FOREACH (field, &reading->sources[kind].fields)
            hash = hash_combine(hash + kind, hash_bytes(field->name, strlen(field->name)));
    }
    return hash;
}

/* Successive readings mostly have the same fields, and most of those keep their values. Such rows are left alone. */
static void write_sources(struct store_writer *store, uint32_t process, const char *moment,
                          const struct ledger_reading *reading, uint64_t *written_names)
{
    uint64_t names = hash_names(reading);
    if (names != *written_names)
        STORE_EXEC(store, "DELETE FROM ledger_field WHERE process = ? AND moment = ?", SQL_INT(process),
                   SQL_TEXT(moment));
    *written_names = names;
    for (enum ledger_source_kind kind = 0; kind < LEDGER_SOURCES; kind++) {
        const struct ledger_source *source = &reading->sources[kind];
        const char *key = ledger_source_key(kind);
        STORE_EXEC(store, "INSERT OR REPLACE INTO ledger_source VALUES (?, ?, ?, ?, ?)", SQL_INT(process),
                   SQL_TEXT(moment), SQL_TEXT(key), SQL_TEXT(source->name), SQL_TEXT(source->reason));
        VEC_FOREACH (field, &source->fields)
            STORE_EXEC(store,
                       "INSERT INTO ledger_field VALUES (?, ?, ?, ?, ?) ON CONFLICT (process, moment, source, name) "
                       "DO UPDATE SET value = excluded.value WHERE value != excluded.value",
                       SQL_INT(process), SQL_TEXT(moment), SQL_TEXT(key), SQL_TEXT(field->name), SQL_INT(field->value));
    }
}

/* Of equal readings the latest stays, which is the one that has the raw sources if it is the peak. */
static void thin(struct store_writer *store, struct ledger_writer *writer)
{
    int64_t span = (writer->last_time - writer->first_time) / THINNED_SPANS + 1;
    STORE_EXEC(store,
               "DELETE FROM ledger_reading WHERE process = ?1 AND time IN ("
               " SELECT time FROM (SELECT time, row_number() OVER (ORDER BY time DESC) AS age,"
               "   row_number() OVER (PARTITION BY (time - ?2) / ?3 ORDER BY rss DESC, time DESC) AS place"
               "  FROM ledger_reading WHERE process = ?1) WHERE place > 1 AND age > ?4)",
               SQL_INT(writer->process), SQL_INT(writer->first_time), SQL_INT(span), SQL_INT(KEPT_NEWEST));
    writer->count =
        STORE_EXEC(store, "SELECT count(*) FROM ledger_reading WHERE process = ?", SQL_INT(writer->process));
}

void ledger_write(struct store_writer *store, struct ledger_writer *writer, struct ledger_reading *reading)
{
    struct ledger_point point = reading->point;
    if (writer->count++ == 0)
        writer->first_time = point.time;
    else
        point.time = MAX(point.time, writer->last_time + 1);
    writer->last_time = point.time;

#define PLACEHOLDER(name) ", ?"
#define VALUE(name) SQL_INT_IF(point.name != UNKNOWN, point.name),
    STORE_EXEC(store, "INSERT INTO ledger_reading VALUES (?" LEDGER_COLUMNS(PLACEHOLDER) ")", SQL_INT(writer->process),
               LEDGER_COLUMNS(VALUE));
#undef VALUE
#undef PLACEHOLDER

    writer->has_last = true;
    writer->is_last_at_peak = point.rss >= writer->peak_rss;
    writer->has_peak |= writer->is_last_at_peak;
    writer->peak_rss = MAX(writer->peak_rss, point.rss);
    struct ledger_reading *kept = writer->is_last_at_peak ? &writer->unwritten_peak : &writer->unwritten_last;
    ledger_reading_deinit(kept);
    *kept = *reading;
    memset(reading->sources, 0, sizeof reading->sources);
    if (writer->count >= LEDGER_MAX_READINGS)
        thin(store, writer);
}

void ledger_flush(struct store_writer *store, struct ledger_writer *writer)
{
    if (writer->has_last)
        write_sources(store, writer->process, "last",
                      writer->is_last_at_peak ? &writer->unwritten_peak : &writer->unwritten_last,
                      &writer->names_of_last);
    if (writer->has_peak)
        write_sources(store, writer->process, "peak", &writer->unwritten_peak, &writer->names_of_peak);
    ledger_writer_deinit(writer);
}

void ledger_writer_deinit(struct ledger_writer *writer)
{
    ledger_reading_deinit(&writer->unwritten_last);
    ledger_reading_deinit(&writer->unwritten_peak);
    writer->has_last = writer->has_peak = false;
}

void ledger_amend_oom_kills(struct store_writer *store, const struct ledger_writer *writer, int64_t oom_kills)
{
    STORE_EXEC(store, "UPDATE ledger_reading SET cgroup_oom_kills = ? WHERE process = ? AND time = ?",
               SQL_INT(oom_kills), SQL_INT(writer->process), SQL_INT(writer->last_time));
}
