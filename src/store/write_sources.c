#include "store/write_sources.h"

#include <stddef.h>

#include "store/sources.h"

int write_sources(sqlite3 *database)
{
    sqlite3_str *sql = sqlite3_str_new(database);
    const char *source_name = NULL;
#define NOTE_SOURCE(id, name, ...) source_name = name;
#define ADD_COUNTER(name, type, kind, slot) \
    sqlite3_str_appendf(sql, "INSERT OR IGNORE INTO counter VALUES (%Q, %Q, %d, %d);", #name, source_name, kind, slot);
    STORE_SOURCES(NOTE_SOURCE, ADD_COUNTER, SKIP_ROW)

    for (const struct metric_info *metric = built_in_metrics; metric < built_in_metrics + METRICS_BUILT_IN; metric++) {
        const struct source_info *source = &built_in_sources[metric->source];
        sqlite3_str_appendf(sql,
                            "INSERT INTO metric SELECT NULL, %Q, %Q, %Q, %Q, %Q, %Q, %d, %d, %d, %d, %d, %Q, %Q, %d "
                            "WHERE %Q NOT IN (SELECT name FROM metric);",
                            metric->name, metric->title, metric->meaning, metric->formula.value, metric->formula.spread,
                            metric->formula.basis, metric->unit, metric->is_level, metric->is_signed,
                            metric->is_sampled, metric->headline, source->name, source->remedy, source->topic,
                            metric->name);
    }
    char *text = sqlite3_str_finish(sql);
    int result = text ? sqlite3_exec(database, text, NULL, NULL, NULL) : SQLITE_NOMEM;
    sqlite3_free(text);
    return result;
}
