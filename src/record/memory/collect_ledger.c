/* Decides when to read the memory ledger: at checkpoints, when memory changes much between them, and at exit.
 *
 * A full reading walks the page tables, so each image waits a multiple of what its last one cost. Between readings a
 * timer looks only at the kernel's running count. A process that lives for less than a tick costs no system call. */
#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "record/memory/ledger_cgroup.h"
#include "record/memory/ledger_evidence.h"
#include "record/memory/ledger_probe.h"
#include "region/memory_records.h"
#include "store/write_ledger.h"

#define SHORTEST_TICK (10 * NS_PER_MS)
#define USUAL_TICK (100 * NS_PER_MS)
#define YOUNG_DESCENDANT (100 * NS_PER_MS) /* the first process is watched from its start, the others from this age */
#define CGROUP_REFRESH (10 * NS_PER_SECOND)

enum {
    ROUTINE_BACKOFF = 1000, /* times the cost of a reading */
    SETTLED_BACKOFF = 5000, /* the same, once the recording has gone on for a while */
    CLIMB_BACKOFF = 300,    /* while RSS is rising to a new high */
    REST_BACKOFF = 20,      /* when memory has changed much, and then stood still for a tick; it grows with use */
    LEAST_CHANGE = 1 << 20,
    CHANGE_DIVISOR = 8,
    MAX_EXIT_TEXT = 16 << 20,
};

/* A glance holds the two figures that cost next to nothing to read. */
struct glance {
    int64_t rss, live;
};

struct watched_image {
    struct ledger_collector *collector;
    struct image *image;
    size_t index; /* in the collector's list */
    struct ledger_writer writer;
    struct cgroup cgroup; /* its own; without a directory, the recording's is used */
    int64_t live;         /* as of the last checkpoint */
    int64_t live_by_family[REGION_ALLOCATOR_OTHER + 1];
    struct glance seen; /* at the last tick */

    /* These describe the last full reading. */
    uint64_t read_at, cost;
    uint64_t rest_backoff;
    struct glance read;
    int64_t oom_kills;
    uint64_t read_stats_time;
    int64_t highest_read_rss;

    struct heap_evidence evidence;
    uint32_t latest_thread; /* that it was told of */
    struct buffer exit_smaps, exit_rollup;
    struct region_exit_reading exit;
};

struct ledger_collector {
    struct recorder *recorder;
    struct watch *timer;
    VEC(struct watched_image *) images;
    pid_t first_pid;
    uint64_t first_seen;

    struct cgroup cgroup; /* of the first process */
    char *cgroup_reason;
    int64_t cgroup_limit, oom_kills;
    uint64_t cgroup_read_at, hurried_at;
    bool is_near_limit; /* its cgroup is half full */
};

/* ---- Readings ---- */

static const struct cgroup *cgroup_of(const struct watched_image *watched)
{
    return watched->cgroup.directory ? &watched->cgroup : &watched->collector->cgroup;
}

/* Blocks of the program's pools belong to no allocator, and cannot be told from the first one's. */
static void tell_allocators_apart(const struct watched_image *watched, struct ledger_reading *reading)
{
    const struct region_header *header = image_header(watched->image);
    uint32_t in_use = header && !(header->gate & REGION_GATE_OBSERVED) ? header->allocators.in_use : 0;
    if (__builtin_popcount(in_use) < 2 || reading->point.live_is_counted != 1)
        return;
    for (enum region_allocator family = 0; family <= REGION_ALLOCATOR_OTHER; family++) {
        CLEANUP(free) char *field = xformat(LEDGER_LIVE_PREFIX "%s", region_allocator_name(family) ?: "other");
        if (in_use & 1U << family)
            ledger_source_add(&reading->sources[LEDGER_ALLOCATOR], field, MAX(watched->live_by_family[family], 0));
    }
}

static void save(struct watched_image *watched, uint64_t time, struct ledger_reading *reading)
{
    struct ledger_collector *collector = watched->collector;
    if (cgroup_of(watched)->directory)
        cgroup_read(cgroup_of(watched), reading);
    else
        reading->sources[LEDGER_CGROUP].reason = xstrdup(collector->cgroup_reason);
    tell_allocators_apart(watched, reading);
    heap_evidence_add_reading(&watched->evidence, &reading->point);
    watched->oom_kills = reading->point.cgroup_oom_kills;
    reading->point.time = recorder_time(collector->recorder, time);
    ledger_write(recorder_store(collector->recorder), &watched->writer, reading);
}

static uint64_t stats_time(const struct watched_image *watched)
{
    const struct region_header *header = image_header(watched->image);
    return header ? header->memory.stats.time : 0;
}

static bool is_running(const struct watched_image *watched)
{
    const struct region_header *header = image_header(watched->image);
    return image_is_running(watched->image) && (!header || header->state == REGION_RUNNING);
}

static void take_reading(struct watched_image *watched, struct glance glance)
{
    int64_t cpu_before = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    if (!watched->read_at)
        error_free(cgroup_of_process(image_pid(watched->image), &watched->cgroup));
    watched->read_at = recorder_now();
    watched->read = glance;
    watched->read_stats_time = stats_time(watched);
    watched->highest_read_rss = MAX(watched->highest_read_rss, glance.rss);

    CLEANUP(ledger_reading_deinit) struct ledger_reading reading;
    ledger_reading_init(&reading);
    CLEANUP(error_free) struct error *error = ledger_probe_image(watched->image, watched->live, &reading);
    if (!error && is_running(watched))
        save(watched, recorder_now(), &reading);
    else if (error && error->status == STATUS_NOT_PERMITTED)
        recorder_notice(watched->collector->recorder, watched->image,
                        &(struct store_notice){.kind = "unreadable-memory-map", .affects = "ledger"},
                        "the memory map of %s may not be read, so its ledger has gaps", image_name(watched->image));
    watched->cost = (uint64_t)(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before);
}

static void save_exit_reading(struct watched_image *watched)
{
    const struct region_exit_reading *exit = &watched->exit;
    if (!exit->smaps_size || exit->smaps_size != watched->exit_smaps.length ||
        exit->rollup_size != watched->exit_rollup.length)
        return;
    CLEANUP(ledger_reading_deinit) struct ledger_reading reading;
    ledger_reading_init(&reading);
    ledger_probe_exit(watched->image, watched->live, watched->exit_smaps.data, buffer_text(&watched->exit_rollup),
                      &reading);
    if (exit->highest_rss)
        ledger_set_highest_rss(&reading.point, (int64_t)MIN(exit->highest_rss, INT64_MAX / 2));
    save(watched, MIN(exit->time, recorder_now()), &reading);
}

/* The kernel does not say whom it killed, but it counts the kills. */
static void look_for_oom_kill(struct watched_image *watched)
{
    struct ledger_collector *collector = watched->collector;
    const struct region_header *header = image_header(watched->image);
    if (!header || header->state != REGION_RUNNING || image_is_running(watched->image) || watched->oom_kills == UNKNOWN)
        return;
    CLEANUP(ledger_reading_deinit) struct ledger_reading reading;
    ledger_reading_init(&reading);
    cgroup_read(cgroup_of(watched), &reading);
    if (reading.point.cgroup_oom_kills <= watched->oom_kills)
        return;
    ledger_amend_oom_kills(recorder_store(collector->recorder), &watched->writer, reading.point.cgroup_oom_kills);
    recorder_notice(collector->recorder, watched->image, &(struct store_notice){.kind = "oom-kill"},
                    "the kernel killed a process of its cgroup for want of memory as %s ended",
                    image_name(watched->image));
}

/* ---- Between checkpoints ---- */

static void ask_allocator(const struct watched_image *watched, uint64_t now)
{
    struct region_header *header = image_header(watched->image);
    if (!header || recorder_settings(watched->collector->recorder)->passive || now < header->memory.stats_due ||
        header->memory.requests & 1U << REGION_REQUEST_STATISTICS)
        return;
    atomic_fetch_or(&header->memory.requests, 1U << REGION_REQUEST_STATISTICS);
    atomic_fetch_or(&header->gate, REGION_GATE_ATTENTION);
}

static bool is_old_enough(const struct watched_image *watched, uint64_t now)
{
    return image_pid(watched->image) == watched->collector->first_pid ||
           now - image_started(watched->image) >= YOUNG_DESCENDANT;
}

static bool has_waited(const struct watched_image *watched, uint64_t now, uint64_t backoff)
{
    return now - watched->read_at >= watched->cost * backoff * watched->collector->images.count;
}

static bool differs_much(int64_t now, int64_t then)
{
    double change = (double)now - (double)then;
    return MAX(change, -change) > MAX(LEAST_CHANGE, (double)then / CHANGE_DIVISOR);
}

static void look_at_image(struct watched_image *watched, uint64_t now)
{
    if (!is_running(watched) || !is_old_enough(watched, now))
        return;
    ask_allocator(watched, now);
    const struct region_header *header = image_header(watched->image);
    struct glance glance = {ledger_quick_rss(image_pid(watched->image)), header ? header->published : 0};
    if (glance.rss == UNKNOWN)
        return;
    bool is_at_rest = glance.rss == watched->seen.rss && glance.live == watched->seen.live;
    bool has_changed = differs_much(glance.rss, watched->read.rss) || differs_much(glance.live, watched->read.live);
    bool is_climbing = glance.rss > watched->highest_read_rss && differs_much(glance.rss, watched->highest_read_rss);
    watched->seen = glance;
    if (is_climbing && has_waited(watched, now, CLIMB_BACKOFF)) {
        take_reading(watched, glance);
    } else if (is_at_rest && has_changed && has_waited(watched, now, watched->rest_backoff)) {
        take_reading(watched, glance);
        watched->rest_backoff = MIN(watched->rest_backoff + REST_BACKOFF, ROUTINE_BACKOFF);
    }
}

/* Reads the cgroup's limit and its count of OOM kills again, and returns its working set. */
static int64_t refresh_cgroup(struct ledger_collector *collector, uint64_t now)
{
    CLEANUP(ledger_reading_deinit) struct ledger_reading reading;
    ledger_reading_init(&reading);
    cgroup_read(&collector->cgroup, &reading);
    collector->cgroup_limit = reading.point.cgroup_limit;
    collector->oom_kills = reading.point.cgroup_oom_kills;
    collector->cgroup_read_at = now;
    return reading.point.cgroup_working_set;
}

/* The recorder may be killed along with the program, so checkpoints come faster as their cgroup fills up. */
static void hurry_near_limit(struct ledger_collector *collector, uint64_t now)
{
    if (!collector->cgroup.directory || now - collector->hurried_at < USUAL_TICK / 2)
        return;
    if (now - collector->cgroup_read_at >= CGROUP_REFRESH)
        refresh_cgroup(collector, now);
    int64_t tenth = collector->cgroup_limit / 10;
    int64_t usage = tenth > 0 ? cgroup_usage(&collector->cgroup) : 0;
    collector->is_near_limit = tenth > 0 && usage >= 5 * tenth;
    if (tenth <= 0 || usage < 8 * tenth)
        return;
    int64_t working_set = refresh_cgroup(collector, now);
    if (working_set >= 9 * tenth || (working_set >= 8 * tenth && now - collector->hurried_at >= 3 * USUAL_TICK)) {
        collector->hurried_at = now;
        recorder_request_checkpoint(collector->recorder);
    }
}

static void tick(void *state)
{
    enum {
        COST_PER_IMAGE = 10 * NS_PER_US,
        AGE_DIVISOR = 4
    };
    struct ledger_collector *collector = state;
    uint64_t now = recorder_now();
    VEC_FOREACH (watched, &collector->images)
        look_at_image(*watched, now);
    hurry_near_limit(collector, now);

    uint64_t longest = collector->is_near_limit ? USUAL_TICK : recorder_routine_period(collector->recorder);
    uint64_t period = MIN(MAX((now - collector->first_seen) / AGE_DIVISOR, SHORTEST_TICK), longest);
    watch_set_rough_period(collector->timer, MAX(period, collector->images.count * COST_PER_IMAGE * CLIMB_BACKOFF));
}

/* ---- The collector ---- */

static struct error *start(struct recorder *recorder, void **state)
{
    struct ledger_collector *collector = xcalloc(1, sizeof *collector);
    collector->recorder = recorder;
    collector->oom_kills = UNKNOWN;
    *state = collector;
    return NULL;
}

static void meet_first_process(struct ledger_collector *collector, pid_t pid)
{
    collector->first_pid = pid;
    collector->first_seen = recorder_now();
    collector->timer = recorder_watch_timer(collector->recorder, SHORTEST_TICK, tick, collector);
    /* A launched program may be gone already, and began in the recorder's own cgroup. */
    bool launched = recorder_settings(collector->recorder)->mode == RECORD_RUN;
    CLEANUP(error_free) struct error *error = cgroup_of_process(launched ? getpid() : pid, &collector->cgroup);
    if (error)
        collector->cgroup_reason = xstrdup(error->message);
    else
        refresh_cgroup(collector, collector->first_seen);
}

static void *image_begin(void *state, struct image *image)
{
    struct ledger_collector *collector = state;
    if (!collector->first_pid)
        meet_first_process(collector, image_pid(image));
    struct watched_image *watched = xmalloc(sizeof *watched);
    *watched = (struct watched_image){
        .collector = collector,
        .image = image,
        .index = collector->images.count,
        .writer = {.process = image_id(image)},
        .rest_backoff = REST_BACKOFF,
        .oom_kills = collector->oom_kills,
        .evidence = {.image = image},
    };
    VEC_PUSH(&collector->images, watched);
    return watched;
}

static void append_text(struct buffer *buffer, const struct collected_record *record)
{
    const struct region_text *text = (const struct region_text *)record->record;
    if (sizeof *text + text->length <= record->size && buffer->length < MAX_EXIT_TEXT)
        buffer_append(buffer, text->text, text->length);
}

static void on_record(void *own, struct image *image, const struct collected_record *record)
{
    (void)image;
    struct watched_image *watched = own;
    if (record->kind == REGION_RECORD_EXIT_SMAPS)
        append_text(&watched->exit_smaps, record);
    else if (record->kind == REGION_RECORD_EXIT_ROLLUP)
        append_text(&watched->exit_rollup, record);
    else if (record->kind == REGION_RECORD_EXIT_READING)
        memcpy(&watched->exit, record->record, sizeof watched->exit);
    else if (record->kind == REGION_RECORD_UNPATCHED_ALLOCATOR)
        watched->evidence.is_reported = true;
}

static void on_cell(void *own, struct image *image, const struct collected_cell *cell)
{
    struct watched_image *watched = own;
    if (cell->key.thread != watched->latest_thread)
        heap_evidence_add_thread(&watched->evidence, watched->latest_thread = cell->key.thread);
    uint8_t family = image_header(image)->allocators.families[cell->allocator];
    int64_t *of_family = &watched->live_by_family[MIN(family, REGION_ALLOCATOR_OTHER)];
    uint64_t change = (uint64_t)cell->change->allocated - (uint64_t)cell->change->freed;
    watched->live = (int64_t)((uint64_t)watched->live + change);
    *of_family = (int64_t)((uint64_t)*of_family + change);
}

static void on_mapping(void *own, struct image *image, region_ref node, uint64_t bytes)
{
    (void)image;
    heap_evidence_add_mapping(&((struct watched_image *)own)->evidence, node, bytes);
}

static void read_if_due(struct watched_image *watched, bool last)
{
    uint64_t now = recorder_now();
    if (!is_running(watched)) {
        if (last) {
            save_exit_reading(watched);
            look_for_oom_kill(watched);
        }
        return;
    }
    uint64_t backoff = recorder_is_settled(watched->collector->recorder) ? SETTLED_BACKOFF : ROUTINE_BACKOFF;
    if (!is_old_enough(watched, now) || (!last && !has_waited(watched, now, backoff)))
        return;
    struct glance glance = {ledger_quick_rss(image_pid(watched->image)), watched->live};
    if (last || glance.rss != watched->read.rss || glance.live != watched->read.live ||
        stats_time(watched) != watched->read_stats_time || now - watched->read_at >= CGROUP_REFRESH)
        take_reading(watched, glance);
}

/* A reading is judged only once the counts are as new as it is, so the one that is taken now waits its turn. */
static void image_checkpoint(void *own, struct image *image, bool last)
{
    (void)image;
    struct watched_image *watched = own;
    bool has_ended = !is_running(watched);
    if (has_ended)
        read_if_due(watched, last);
    heap_evidence_judge(&watched->evidence, last);
    if (!has_ended)
        read_if_due(watched, last);
    ledger_flush(recorder_store(watched->collector->recorder), &watched->writer);
}

static void image_end(void *own, struct image *image)
{
    (void)image;
    struct watched_image *watched = own, *moved = VEC_POP(&watched->collector->images);
    moved->index = watched->index;
    watched->collector->images.items[moved->index] = moved;
    ledger_writer_deinit(&watched->writer);
    cgroup_deinit(&watched->cgroup);
    heap_evidence_deinit(&watched->evidence);
    buffer_deinit(&watched->exit_smaps);
    buffer_deinit(&watched->exit_rollup);
    free(watched);
}

static void finish(void *state)
{
    struct ledger_collector *collector = state;
    watch_cancel(collector->timer);
    vec_deinit(&collector->images);
    cgroup_deinit(&collector->cgroup);
    free(collector->cgroup_reason);
    free(collector);
}

const struct collector collector_ledger = {
    .start = start,
    .image_begin = image_begin,
    .record = on_record,
    .cell = on_cell,
    .mapping = on_mapping,
    .image_checkpoint = image_checkpoint,
    .image_end = image_end,
    .finish = finish,
};
