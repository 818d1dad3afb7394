#include "analysis/memory/ledger.h"

#include "analysis/notice_effects.h"
#include "base/clock.h"
#include "base/text.h"
#include "store/read_memory.h"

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
    if (ledger->has_unseen_allocator)
        return NULL;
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

/* Only a warning counts here. A mere note is about a small allocator inside the program, whose memory the ledger
 * already has under the program's mappings. */
static bool has_unseen_allocator(const struct recording *recording, uint32_t process)
{
    for (uint32_t id = 1; id < recording->notice_count; id++) {
        const struct notice *notice = &recording->notices[id];
        if (notice->process == process && notice->is_warning && notice->affects &&
            source_bears_on(notice->affects, METRIC_LIVE) &&
            notice_effects(notice) & (EFFECT_UNSEEN_ALLOCATOR | EFFECT_MISSED_EVENTS))
            return true;
    }
    return false;
}

/* The free part of the heap is what remains after the live blocks that Sonde counted. If it missed some, only the sum
 * of the parts is known. */
static void unsplit_heap(struct ledger_point *point)
{
    if (point->live_is_counted != 1 || point->allocator_free == UNKNOWN)
        return;
    point->heap_unsplit = known_or_zero(point->heap_unsplit) + known_or_zero(point->live_heap) +
                          known_or_zero(point->allocator_overhead) + point->allocator_free;
    point->live_heap = point->allocator_overhead = point->allocator_free = point->live = UNKNOWN;
}

struct choice {
    const struct filter *filter;
    struct ledger *ledger;
};

/* Processes are offered in the order of falling RSS, so the first that is selected is the largest. */
static struct error *offer_process(const struct ledger_height *height, void *context)
{
    struct choice *choice = context;
    if (height->process >= choice->filter->recording->process_count || !choice->filter->processes[height->process])
        return NULL;
    if (choice->ledger->process_count++ == 0)
        choice->ledger->process = (uint32_t)height->process;
    return NULL;
}

static struct error *read_sources(struct reader *reader, uint32_t process, bool is_peak, bool is_last,
                                  struct ledger_reading *reading)
{
    if (is_peak || is_last)
        TRY(read_ledger_sources(reader, process, is_last ? LEDGER_AT_LAST : LEDGER_AT_PEAK, reading));
    for (struct ledger_source *source = reading->sources; source < reading->sources + LEDGER_SOURCES; source++)
        if (!source->fields.count && !source->reason)
            source->reason = xstrdup("raw figures are kept only for the highest and the last reading of the run");
    return NULL;
}

/* Gives the index of the point with the highest RSS, and the latest one if several are equal. */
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
    TRY(read_ledger_points(reader, ledger->process, &ledger->points));
    VEC_FOREACH (point, &ledger->points)
        if (ledger->has_unseen_allocator)
            unsplit_heap(point);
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
    TRY(read_ledger_heights(recording->reader, since, until, offer_process, &(struct choice){filter, ledger}));
    if (!ledger->process)
        return NULL;
    ledger->has_unseen_allocator = has_unseen_allocator(recording, ledger->process);
    return read_process(recording->reader, since, until, ledger);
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
    TRY(read_latest_ledger_point(recording->reader, process, &reading->point));
    if (has_unseen_allocator(recording, process))
        unsplit_heap(&reading->point);
    return reading->point.time == UNKNOWN ? NULL : read_sources(recording->reader, process, false, true, reading);
}

struct highest {
    const struct filter *filter;
    int64_t rss;
};

/* The kernel's high-water mark covers the whole life of a process, so it is used only if the range includes the start
 * of that. */
static struct error *offer_highest(const struct ledger_height *height, void *context)
{
    struct highest *highest = context;
    const struct recording *recording = highest->filter->recording;
    uint64_t id = height->process;
    if (id >= recording->process_count || !highest->filter->processes[id])
        return NULL;
    const char *origin = recording->processes[id].origin;
    bool has_start = !highest->filter->first && !text_equal(origin, "attach") && !text_equal(origin, "reset");
    highest->rss = MAX(highest->rss, MAX(height->rss, has_start ? height->kernel_mark : UNKNOWN));
    return NULL;
}

struct error *ledger_raise_to_highest_rss(const struct filter *filter, int64_t *rss)
{
    struct highest highest = {filter, *rss};
    TRY(read_ledger_heights(filter->recording->reader, filter->recording->checkpoints[filter->first].time,
                            range_end(filter), offer_highest, &highest));
    *rss = highest.rss;
    return NULL;
}

struct level_listing {
    const struct filter *filter;
    memory_level_fn *visit;
    void *context;
};

static struct error *offer_level(const struct memory_level *level, void *context)
{
    const struct level_listing *listing = context;
    const struct filter *filter = listing->filter;
    bool is_selected = level->process < filter->recording->process_count && filter->processes[level->process];
    return is_selected ? listing->visit(level, listing->context) : NULL;
}

struct error *memory_levels_read(const struct filter *filter, memory_level_fn *visit, void *context)
{
    const struct checkpoint *checkpoints = filter->recording->checkpoints;
    return read_memory_levels(filter->recording->reader, checkpoints[filter->first].id, checkpoints[filter->last].id,
                              offer_level, &(struct level_listing){filter, visit, context});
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
