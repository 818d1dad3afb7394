#include "analysis/memory/ledger.h"

#include "base/clock.h"
#include "base/text.h"

static const struct ledger_row_info rows[LEDGER_ROWS] = {
    {"live_heap", "live heap", "blocks not yet freed"},
    {"allocator_overhead", "allocator overhead", "headers and rounding"},
    {"allocator_free", "free, held by allocator", "fragmentation, caches"},
    {"heap_unsplit", "heap, live or free", "the allocator's areas"},
    {"mappings", "own mappings", "the program's mmap()"},
    {"stacks", "thread stacks", "at their deepest"},
    {"static_data", "static data", "written variables"},
    {"files", "code and files", "can be paged out"},
    {"shared", "shared memory", "tmpfs, SysV, memfd"},
    {"sonde", "Sonde itself", "tables and counters"},
    {"unexplained", "unexplained", "other anonymous pages"},
};

const struct ledger_row_info *ledger_row_info(unsigned row)
{
    return &rows[row];
}

int64_t ledger_row_value(const struct ledger_point *point, unsigned row)
{
#define VALUE(name) point->name,
    const int64_t values[] = {LEDGER_ROW_COLUMNS(VALUE)};
#undef VALUE
    _Static_assert(COUNT_OF(values) == LEDGER_ROWS, "each column has a row");
    return values[row];
}

double ledger_explained(const struct ledger_point *point)
{
    return point->rss > 0 ? 100 - 100.0 * (double)known_or_zero(point->unexplained) / (double)point->rss : 100;
}

/* A heap that is nearly empty at the last reading is that of a program that has tidied up to exit, and its last second
 * says nothing about fragmentation. */
const struct ledger_point *ledger_worst_fragmentation(const struct ledger *ledger)
{
    enum {
        LEAST_BYTES = 16 << 20,
        RSS_DIVISOR = 5,
        EMPTY_DIVISOR = 200
    };
    const struct ledger_point *worst = NULL;
    VEC_FOREACH (point, &ledger->points) {
        const struct ledger_point *last = &VEC_LAST(&ledger->points);
        bool is_tidying =
            last->time - point->time < NS_PER_SECOND && last->live < ledger->peak.point.rss / EMPTY_DIVISOR;
        int64_t held = point->allocator_free;
        if (held >= LEAST_BYTES && held >= point->rss / RSS_DIVISOR && !is_tidying &&
            (!worst || held > worst->allocator_free))
            worst = point;
    }
    return worst;
}

/* ---- Reading ---- */

struct choice {
    const struct filter *filter;
    struct ledger *ledger;
};

/* Processes come highest first. */
static struct error *offer_process(sqlite3_stmt *row, void *context)
{
    struct choice *choice = context;
    int64_t process = row_integer(row, 0);
    if (process < 1 || process >= choice->filter->recording->process_count || !choice->filter->processes[process])
        return NULL;
    if (choice->ledger->process_count++ == 0)
        choice->ledger->process = (uint32_t)process;
    return NULL;
}

/* Keeps the figures of a damaged file small enough to be added up. */
static int64_t row_figure(sqlite3_stmt *row, int column)
{
    int64_t value = row_integer(row, column);
    return value == UNKNOWN ? UNKNOWN : MIN(MAX(value, 0), INT64_MAX / 64);
}

static struct error *add_point(sqlite3_stmt *row, void *context)
{
    struct ledger *ledger = context;
    struct ledger_point *point = VEC_ADD(&ledger->points);
    int column = 1;
#define READ(name) point->name = row_figure(row, column++);
    LEDGER_COLUMNS(READ)
#undef READ
    point->time = known_or_zero(point->time);
    point->rss = known_or_zero(point->rss);
    return NULL;
}

static struct error *add_field(sqlite3_stmt *row, void *context)
{
    struct ledger_reading *reading = context;
    const char *key = row_text(row, 0), *name = row_text(row, 1), *reason = row_text(row, 2), *field = row_text(row, 3);
    for (enum ledger_source_kind kind = 0; key && kind < LEDGER_SOURCES; kind++) {
        struct ledger_source *source = &reading->sources[kind];
        if (!text_equal(key, ledger_source_key(kind)))
            continue;
        if (name && !source->name)
            source->name = xstrdup(name);
        if (reason && !source->reason)
            source->reason = xstrdup(reason);
        if (field)
            ledger_source_add(source, field, row_integer(row, 4));
    }
    return NULL;
}

static struct error *read_sources(struct reader *reader, uint32_t process, bool is_peak, bool is_last,
                                  struct ledger_reading *reading)
{
    if (is_peak || is_last)
        TRY(reader_each(reader,
                        "SELECT s.source, s.name, s.reason, f.name, f.value"
                        " FROM ledger_source s LEFT JOIN ledger_field f USING (process, moment, source)"
                        " WHERE s.process = ?1 AND s.moment = iif(?2, 'last', 'peak')",
                        process, is_last, add_field, reading));
    for (struct ledger_source *source = reading->sources; source < reading->sources + LEDGER_SOURCES; source++)
        if (!source->fields.count && !source->reason)
            source->reason = xstrdup("raw figures are kept only for the highest and the last reading of the run");
    return NULL;
}

/* The latest of the highest. */
static size_t highest_of(const struct ledger_point *points, size_t first, size_t end)
{
    size_t highest = first;
    for (size_t i = first; i < end; i++)
        if (points[i].rss >= points[highest].rss)
            highest = i;
    return highest;
}

static struct error *read_process(struct reader *reader, int64_t since, int64_t until, struct ledger *ledger)
{
    TRY(reader_each(reader,
                    "SELECT process" LEDGER_COLUMNS(LEDGER_COLUMN_NAME) " FROM ledger_reading"
                                                                        " WHERE process = ?1 ORDER BY time",
                    ledger->process, 0, add_point, ledger));
    struct ledger_point *points = ledger->points.items;
    size_t count = ledger->points.count, first = 0, end = count;
    while (first < end && points[first].time < since)
        first++;
    while (first < end && points[end - 1].time > until)
        end--;
    if (first == end)
        return reader_damaged(reader, "its memory ledger has impossible times");

    size_t peak = highest_of(points, first, end), overall_peak = highest_of(points, 0, count);
    ledger->peak.point = points[peak];
    ledger->last.point = points[end - 1];
    TRY(read_sources(reader, ledger->process, peak == overall_peak, peak == count - 1, &ledger->peak));
    TRY(read_sources(reader, ledger->process, end - 1 == overall_peak, end == count, &ledger->last));
    memmove(points, points + first, (end - first) * sizeof *points);
    ledger->points.count = end - first;
    return NULL;
}

/* A process's last reading may be later than the last checkpoint. */
static int64_t range_end(const struct filter *filter)
{
    const struct recording *recording = filter->recording;
    return filter->last == recording->checkpoint_count - 1 ? INT64_MAX : recording->checkpoints[filter->last].time;
}

static struct error *read_ledger(const struct filter *filter, struct ledger *ledger)
{
    const struct recording *recording = filter->recording;
    int64_t since = recording->checkpoints[filter->first].time;
    int64_t until = range_end(filter);
    TRY(reader_each(recording->reader,
                    "SELECT process FROM ledger_reading WHERE time BETWEEN ?1 AND ?2"
                    " GROUP BY process ORDER BY max(rss) DESC, process",
                    since, until, offer_process, &(struct choice){filter, ledger}));
    return ledger->process ? read_process(recording->reader, since, until, ledger) : NULL;
}

struct error *ledger_read(const struct recording *recording, const struct selection *selection, struct ledger **out)
{
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(recording, selection, &filter));
    CLEANUP(ledger_destroy) struct ledger *ledger = xcalloc(1, sizeof *ledger);
    ledger_reading_init(&ledger->peak);
    ledger_reading_init(&ledger->last);
    TRY(reader_begin(recording->reader));
    struct error *error = read_ledger(filter, ledger);
    reader_end(recording->reader);
    if (!error)
        *out = TAKE(ledger);
    return error;
}

struct error *ledger_read_latest(const struct recording *recording, uint32_t process, struct ledger_reading *reading)
{
    static const char latest[] =
        "SELECT process" LEDGER_COLUMNS(LEDGER_COLUMN_NAME) " FROM ledger_reading"
                                                            " WHERE process = ?1 ORDER BY time DESC LIMIT 1";
    CLEANUP(ledger_destroy) struct ledger *ledger = xcalloc(1, sizeof *ledger);
    TRY(reader_each(recording->reader, latest, process, 0, add_point, ledger));
    if (!ledger->points.count)
        return NULL;
    reading->point = ledger->points.items[0];
    return read_sources(recording->reader, process, false, true, reading);
}

struct highest {
    const struct filter *filter;
    int64_t rss;
};

/* The kernel's mark counts from the start of a process, so it serves only if the range holds that start. */
static struct error *offer_highest(sqlite3_stmt *row, void *context)
{
    struct highest *highest = context;
    const struct recording *recording = highest->filter->recording;
    int64_t id = row_integer(row, 0);
    if (id < 1 || id >= recording->process_count || !highest->filter->processes[id])
        return NULL;
    const char *origin = recording->processes[id].origin;
    bool has_start = !highest->filter->first && !text_equal(origin, "attach") && !text_equal(origin, "reset");
    int64_t read = row_figure(row, 1), marked = has_start ? row_figure(row, 2) : UNKNOWN;
    highest->rss = MAX(highest->rss, MAX(read, marked));
    return NULL;
}

struct error *ledger_raise_to_highest_rss(const struct filter *filter, int64_t *rss)
{
    struct highest highest = {filter, *rss};
    TRY(reader_each(filter->recording->reader,
                    "SELECT process, max(rss), max(highest_rss) FROM ledger_reading WHERE time BETWEEN ?1 AND ?2"
                    " GROUP BY process",
                    filter->recording->checkpoints[filter->first].time, range_end(filter), offer_highest, &highest));
    *rss = highest.rss;
    return NULL;
}

void ledger_destroy(struct ledger *ledger)
{
    if (!ledger)
        return;
    vec_deinit(&ledger->points);
    ledger_reading_deinit(&ledger->peak);
    ledger_reading_deinit(&ledger->last);
    free(ledger);
}
