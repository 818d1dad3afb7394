#include "record/memory/ledger_split.h"

#include "base/buffer.h"
#include "base/text.h"

#define MOST_BYTES (INT64_C(1) << 50)

/* Statistics are taken to be current while the heap has moved by no more than this. */
enum {
    CURRENT_WITHIN = 256 * 1024
};

/* This puts the statistics of every allocator in the same terms. Each may be UNKNOWN. */
struct allocator_view {
    int64_t in_use;   /* blocks, with their headers and rounding */
    int64_t metadata; /* its own records, apart from the blocks */
    int64_t system;   /* all that it has from the kernel and may have touched */
    int64_t direct;   /* blocks that have a mapping of their own */
};

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return MAX(low, MIN(value, high));
}

/* Gives "jemalloc", or "jemalloc and glibc". */
static char *name_allocators(const struct heap_facts *facts)
{
    struct buffer names = {0};
    buffer_puts(&names, region_allocator_name(facts->allocator));
    for (enum region_allocator other = 0; other < REGION_ALLOCATOR_OTHER; other++)
        if (other != facts->allocator && facts->in_use & 1U << other)
            buffer_printf(&names, " and %s", region_allocator_name(other));
    return buffer_take(&names);
}

static void describe_allocator(const struct heap_facts *facts, struct ledger_source *source)
{
    if (!facts) {
        source->reason = xstrdup("they cannot be read from outside the process");
        return;
    }
    if (!region_allocator_name(facts->allocator)) {
        source->reason = xstrdup("the allocator is not one whose statistics Sonde can read");
        return;
    }
    source->name = name_allocators(facts);
    for (size_t i = 0; i < REGION_ALLOCATOR_FIELDS; i++)
        if (facts->stats.given >> i & 1)
            ledger_source_add(source, region_allocator_field(i)->name,
                              (int64_t)MIN(facts->stats.values[i], (uint64_t)MOST_BYTES));
    if (!source->fields.count)
        source->reason = xstrdup(facts->stats.time ? "this build of the allocator keeps no statistics"
                                                   : "the program had not called its allocator since Sonde asked");
}

static struct allocator_view view_family(enum region_allocator family, const struct ledger_source *source)
{
    struct allocator_view view = {UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN};
    if (family == REGION_ALLOCATOR_GLIBC) {
        view.direct = known_or_zero(ledger_source_get(source, "hblkhd"));
        view.in_use = known_or_zero(ledger_source_get(source, "uordblks")) + view.direct;
        view.system = known_or_zero(ledger_source_get(source, "arena")) + view.direct;
    } else if (family == REGION_ALLOCATOR_JEMALLOC) {
        view.in_use = ledger_source_get(source, "stats.allocated");
        view.metadata = ledger_source_get(source, "stats.metadata");
        view.system = ledger_source_get(source, "stats.resident");
    } else if (family == REGION_ALLOCATOR_TCMALLOC) {
        view.in_use = ledger_source_get(source, "generic.current_allocated_bytes");
        view.system = ledger_source_get(source, "generic.total_physical_bytes");
    }
    return view;
}

static int64_t sum_if_known(int64_t a, int64_t b)
{
    return a == UNKNOWN || b == UNKNOWN ? UNKNOWN : a + b;
}

/* Sonde's count covers all of the allocators, so it is compared with their sum. */
static struct allocator_view view_allocator(const struct heap_facts *facts, const struct ledger_source *source)
{
    if (!facts || source->reason)
        return view_family(REGION_ALLOCATOR_OTHER, source);
    struct allocator_view sum = view_family(facts->allocator, source);
    for (enum region_allocator other = 0; other <= REGION_ALLOCATOR_OTHER; other++) {
        if (other == facts->allocator || !(facts->in_use & 1U << other))
            continue;
        struct allocator_view view = view_family(other, source);
        sum = (struct allocator_view){sum_if_known(sum.in_use, view.in_use), MAX(sum.metadata, view.metadata),
                                      sum_if_known(sum.system, view.system), MAX(sum.direct, view.direct)};
    }
    return sum;
}

int64_t ledger_allocator_in_use(const struct heap_facts *facts)
{
    CLEANUP(ledger_reading_deinit) struct ledger_reading reading;
    ledger_reading_init(&reading);
    describe_allocator(facts, &reading.sources[LEDGER_ALLOCATOR]);
    return view_allocator(facts, &reading.sources[LEDGER_ALLOCATOR]).in_use;
}

/* Returns how far the heap has moved since the statistics were taken. They can be old, since a sleeping program is not
 * asked again. */
static int64_t change_since_stats(const struct heap_facts *facts)
{
    return facts->live == UNKNOWN ? 0 : facts->live - clamp(facts->stats.live, 0, MOST_BYTES);
}

static bool stats_are_current(const struct heap_facts *facts)
{
    return facts->live != UNKNOWN && llabs(change_since_stats(facts)) <= CURRENT_WITHIN &&
           facts->high - clamp(facts->stats.high, 0, MOST_BYTES) <= CURRENT_WITHIN;
}

/* Returns how much of the anonymous memory that nothing identifies belongs to the allocator. glibc has only its blocks
 * with a mapping of their own there, and is given the pages that cannot be anyone else's. The other allocators keep
 * their whole heap there. */
static int64_t claim_unmarked(const struct residency *pages, const struct heap_facts *facts,
                              const struct allocator_view *view)
{
    if (!facts || facts->allocator == REGION_ALLOCATOR_BUILT_IN)
        return 0;
    if (facts->allocator == REGION_ALLOCATOR_GLIBC) {
        int64_t unranged = MAX(known_or_zero(view->direct) - facts->large_bytes, 0);
        return clamp(pages->other - MAX(pages->other_size - unranged, 0), 0, pages->other);
    }
    if (view->system != UNKNOWN && (facts->live == UNKNOWN || stats_are_current(facts)))
        return clamp(view->system - pages->arenas - pages->large_blocks, 0, pages->other);
    return facts->sees_mappings ? pages->other : 0;
}

static void choose_live(const struct heap_facts *facts, const struct allocator_view *view, struct ledger_point *point)
{
    if (facts && facts->is_whole) {
        point->live = facts->live;
        point->live_is_counted = 1;
    } else if (facts && view->in_use != UNKNOWN) {
        point->live = MAX(view->in_use + change_since_stats(facts), 0);
        point->live_is_counted = 0;
    }
}

/* Headers and rounding are taken to have shrunk or grown with the heap since the statistics were taken. Otherwise those
 * of a growing heap would pass for free memory. Growth is that of the small blocks, and needs enough to go by. */
static int64_t overhead(const struct heap_facts *facts, const struct allocator_view *view)
{
    if (view->in_use == UNKNOWN)
        return UNKNOWN;
    if (!facts->is_whole)
        return view->metadata;
    int64_t then = clamp(facts->stats.live, 0, MOST_BYTES), extra = MAX(view->in_use - then - facts->large_rounding, 0);
    int64_t small_then = then - known_or_zero(view->direct), small_now = facts->live - facts->large_bytes;
    if (facts->live < then)
        extra = (int64_t)((double)extra * (double)facts->live / (double)then);
    else if (!stats_are_current(facts) && small_then >= CURRENT_WITHIN && small_now > small_then)
        extra = (int64_t)MIN((double)extra * (double)small_now / (double)small_then, (double)MOST_BYTES);
    return extra + known_or_zero(view->metadata);
}

/* Large blocks were measured page by page. The others are taken to be resident as far as the allocator's pages go. */
static void split_heap(const struct residency *pages, const struct heap_facts *facts, const struct allocator_view *view,
                       int64_t claimed, struct ledger_point *point)
{
    int64_t large_bytes = facts->large_bytes, large_resident = pages->large_blocks, pool = pages->arenas;
    if (facts->allocator == REGION_ALLOCATOR_GLIBC && !facts->is_whole) {
        large_bytes = MAX(large_bytes, view->direct);
        large_resident += claimed;
    } else {
        pool += claimed;
    }
    int64_t small_resident = clamp(point->live - large_bytes, 0, pool), extra = overhead(facts, view);
    point->live_heap = large_resident + small_resident;
    point->allocator_overhead = extra == UNKNOWN ? UNKNOWN : MIN(extra, pool - small_resident);
    point->allocator_free = pool - small_resident - known_or_zero(point->allocator_overhead);

    /* Memory that the allocator's statistics do not cover is someone else's, such as that of the program's own
     * sbrk(). */
    if (view->system != UNKNOWN && view->in_use != UNKNOWN && stats_are_current(facts)) {
        int64_t excess = point->allocator_free - MAX(view->system - view->in_use, 0);
        if (excess > CURRENT_WITHIN) {
            point->allocator_free -= excess;
            point->unexplained += excess;
        }
    }
}

void ledger_split(const struct residency *pages, const struct heap_facts *facts, struct ledger_reading *reading)
{
    struct ledger_point *point = &reading->point;
    point->rss = pages->rss;
    point->swap = pages->swap;
    point->stacks = pages->stacks;
    point->static_data = pages->static_data;
    point->files = pages->files;
    point->shared = pages->shared;
    point->sonde = pages->sonde;
    if (facts && facts->sees_mappings) {
        point->mappings = pages->mappings;
        point->mapped = facts->mapped_bytes;
    }

    describe_allocator(facts, &reading->sources[LEDGER_ALLOCATOR]);
    struct allocator_view view = view_allocator(facts, &reading->sources[LEDGER_ALLOCATOR]);
    int64_t claimed = claim_unmarked(pages, facts, &view);
    point->unexplained = pages->other - claimed;
    choose_live(facts, &view, point);
    if (facts && point->live != UNKNOWN)
        split_heap(pages, facts, &view, claimed, point);
    else
        point->heap_unsplit = pages->arenas + pages->large_blocks + claimed;
}

/* The kernel's count of resident pages lags behind by up to a batch for each CPU and for each of three kinds of page,
 * while smaps is exact. Its high-water mark comes from that count, and may be too low by as much. */
static int64_t kernel_count_error(void)
{
    static int64_t cpus;
    if (!cpus)
        cpus = MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
    return 3 * cpus * MAX(32, 2 * cpus) * getpagesize();
}

bool ledger_set_highest_rss(struct ledger_point *point, int64_t highest_rss)
{
    int64_t excess = point->rss - highest_rss;
    point->highest_rss = MAX(highest_rss, point->rss);
    if (excess <= kernel_count_error())
        return true;
    /* The rows that are worked out as remainders come first, since that is where pages that count twice end up. */
    int64_t *rows[] = {
        &point->unexplained, &point->allocator_free, &point->heap_unsplit, &point->mappings, &point->allocator_overhead,
        &point->live_heap,   &point->stacks,         &point->sonde,        &point->shared,   &point->files,
        &point->static_data};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        int64_t cut = MIN(excess, known_or_zero(*rows[i]));
        *rows[i] -= cut;
        excess -= cut;
    }
    point->rss = point->highest_rss = highest_rss;
    return false;
}
