#include "analysis/trace/phases.h"

#include "base/alloc.h"
#include "store/read_trace.h"

enum verdict phase_verdict(const struct phase *phase)
{
    return phase->failure ? VERDICT_FAIL : phase->ended == UNKNOWN ? VERDICT_OPEN : VERDICT_PASS;
}

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[] = {[VERDICT_PASS] = "PASS", [VERDICT_FAIL] = "FAIL", [VERDICT_OPEN] = "OPEN"};
    return names[verdict];
}

static bool is_selected(const struct filter *filter, uint32_t id)
{
    const struct recording *recording = filter->recording;
    const struct phase *phase = &recording->phases[id];
    if (!filter->phases[id] || !filter->threads[phase->thread])
        return false;
    return filter->is_whole_time ||
           (phase->started <= recording->checkpoints[filter->last].time &&
            (phase->ended == UNKNOWN || phase->ended > recording->checkpoints[filter->first].time));
}

static int compare_ids(const void *a, const void *b)
{
    return COMPARE(((const struct repetition *)a)->id, ((const struct repetition *)b)->id);
}

static struct error *read_result(const struct stored_phase_result *result, void *context)
{
    const struct repetitions *repetitions = context;
    struct repetition key = {.id = result->phase};
    struct repetition *found = bsearch(&key, repetitions->items, repetitions->count, sizeof key, compare_ids);
    if (found) {
        found->events = result->events;
        found->dropped = result->dropped;
        found->voluntary_switches = result->voluntary_switches;
        found->involuntary_switches = result->involuntary_switches;
        if (found->elapsed != UNKNOWN)
            found->elapsed -= MIN(result->stalled, found->elapsed);
    }
    return NULL;
}

static int compare_starts(const void *a, const void *b, void *context)
{
    const struct phase *phases = context;
    uint32_t first = ((const struct repetition *)a)->id, second = ((const struct repetition *)b)->id;
    int order = COMPARE(phases[first].started, phases[second].started);
    return order ? order : COMPARE(first, second);
}

struct error *repetitions_read(const struct recording *recording, const struct selection *selection,
                               struct repetitions *out)
{
    *out = (struct repetitions){.items = xcalloc(recording->phase_count, sizeof *out->items)};
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    if (selection)
        TRY(filter_create(recording, selection, &filter));
    for (uint32_t id = 1; id < recording->phase_count; id++) {
        const struct phase *phase = &recording->phases[id];
        if (filter && !is_selected(filter, id))
            continue;
        bool is_timed = phase->started >= 0 && phase->ended >= phase->started;
        out->items[out->count++] = (struct repetition){
            id,     phase_verdict(phase), is_timed ? phase->ended - phase->started : UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN,
            UNKNOWN};
        out->failed += phase->failure != NULL;
    }
    TRY(read_phase_results(recording->reader, read_result, out));
    qsort_r(out->items, out->count, sizeof *out->items, compare_starts, recording->phases);
    return NULL;
}

void repetitions_deinit(struct repetitions *repetitions)
{
    free(repetitions->items);
    *repetitions = (struct repetitions){0};
}
