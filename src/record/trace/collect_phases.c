/* Saves the repetitions of phases, and their verdicts. */
#include "base/alloc.h"
#include "base/map.h"
#include "base/units.h"
#include "record/collector.h"
#include "region/phase.h"
#include "store/write_process.h"

static struct error *start(struct recorder *recorder, void **state)
{
    *state = recorder;
    return NULL;
}

/* An image's own state is the set of its open repetitions' ids. */
static void *image_begin(void *state, struct image *image)
{
    (void)state;
    return image_header(image) ? xcalloc(1, sizeof(struct map)) : NULL;
}

static int64_t known_count(uint64_t count)
{
    return KNOWN_IF(count && count <= INT64_MAX, count);
}

static void save_begin(struct map *open, struct image *image, const struct region_phase_begin *begin)
{
    struct recorder *recorder = image_recorder(image);
    uint32_t id = image_phase(image, begin->phase, image_thread(image, begin->thread));
    map_put(open, id, 0);
    store_begin_phase(recorder_store(recorder), id, begin->name, (int64_t)(begin->repetition & INT64_MAX),
                      known_count(begin->iterations), recorder_time(recorder, begin->time));
}

/* NULL if it passed; else for the caller to free. */
static char *describe_failure(const struct region_phase_end *end)
{
    switch (end->verdict) {
    case REGION_PHASE_PASSED:
        return NULL;
    case REGION_PHASE_INVALIDATED:
        return xformat("invalidated%s%s", end->reason[0] ? ": " : "", end->reason);
    case REGION_PHASE_NESTED:
        return xstrdup("another phase was begun inside it");
    case REGION_PHASE_DUPLICATE:
        return xstrdup("duplicate repetition");
    case REGION_PHASE_DROPPED:
        return xformat("%s events were dropped", format_count((int64_t)(end->dropped & INT64_MAX)).text);
    case REGION_PHASE_BACKWARDS:
        return xstrdup("time ran backwards");
    case REGION_PHASE_EMPTY:
        return xstrdup("empty capture: no instrumented function ran");
    default:
        return xstrdup("its record is damaged");
    }
}

static void save_end(struct map *open, struct image *image, const struct region_phase_end *end)
{
    struct recorder *recorder = image_recorder(image);
    struct store_writer *store = recorder_store(recorder);
    uint32_t id = image_phase(image, end->phase, image_thread(image, end->thread));
    CLEANUP(free)
    char *failure = map_remove(open, id) ? describe_failure(end) : xstrdup("its beginning was not recorded");
    struct store_phase_end result = {
        .iterations = known_count(end->iterations),
        .time = recorder_time(recorder, end->time),
        .failure = failure,
        .events = KNOWN_IF(end->traced, end->events),
        .dropped = KNOWN_IF(end->traced, end->dropped),
        .voluntary_switches = (int64_t)end->voluntary_switches,
        .involuntary_switches = (int64_t)end->involuntary_switches,
        .stalled = (int64_t)(end->stalled & INT64_MAX),
    };
    store_end_phase(store, id, &result);
}

static void record(void *own, struct image *image, const struct collected_record *collected)
{
    const void *content = collected->record;
    if (collected->kind == REGION_RECORD_PHASE_BEGIN && ((const struct region_phase_begin *)content)->phase)
        save_begin(own, image, content);
    else if (collected->kind == REGION_RECORD_PHASE_END && ((const struct region_phase_end *)content)->phase)
        save_end(own, image, content);
}

static void image_checkpoint(void *own, struct image *image, bool last)
{
    struct map_entry open;
    for (size_t at = 0; last && map_next(own, &at, &open);)
        store_fail_phase(recorder_store(image_recorder(image)), (uint32_t)open.key, "it never ended");
}

static void image_end(void *own, struct image *image)
{
    (void)image;
    map_deinit(own);
    free(own);
}

const struct collector collector_phases = {
    .start = start,
    .image_begin = image_begin,
    .record = record,
    .image_checkpoint = image_checkpoint,
    .image_end = image_end,
};
