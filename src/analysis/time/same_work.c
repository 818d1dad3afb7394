/* Two sets of samples of the very same work differ by chance, and more so the more functions it has. So the likeness of
 * the two sides is measured against that of two halves which each take every second sample of both sides. */
#include "analysis/time/same_work.h"

#include <math.h>

#define SHORTEST_SIDE (500 * NS_PER_MS)
#define LEAST_LIKENESS 0.7

enum {
    LEAST_SAMPLES = 10
};

enum set {
    BEFORE,
    AFTER,
    EVEN,
    ODD,
    SETS,
};

struct counts {
    double in[SETS];
};

struct comparison {
    const struct recording *recording;
    uint32_t process, function; /* samples that pass through the incident's function are left out */
    enum set side;
    struct counts all, *by_function;
};

static bool passes_through(const struct recording *recording, uint32_t stack, uint32_t function)
{
    while (stack && stack_frame(recording, stack)->function != function)
        stack = recording->stacks[stack].parent;
    return stack != 0;
}

static void take_run(const struct sample *samples, size_t count, void *context)
{
    struct comparison *comparison = context;
    const struct recording *recording = comparison->recording;
    if (recording->threads[samples->thread].process != comparison->process)
        return;
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        if (passes_through(recording, sample->stack, comparison->function))
            continue;
        struct counts *all = &comparison->all;
        struct counts *own = &comparison->by_function[stack_frame(recording, sample->stack)->function];
        enum set half = all->in[EVEN] > all->in[ODD] ? ODD : EVEN;
        all->in[half]++, own->in[half]++;
        all->in[comparison->side]++, own->in[comparison->side]++;
    }
}

/* Gives the part of their time that two sets spend in the same functions, from 0 to 1. */
static double likeness(const struct comparison *comparison, enum set a, enum set b)
{
    double shared = 0;
    for (uint32_t id = 1; id < comparison->recording->function_count; id++) {
        const struct counts *own = &comparison->by_function[id];
        shared += fmin(own->in[a] / comparison->all.in[a], own->in[b] / comparison->all.in[b]);
    }
    return shared;
}

struct error *same_work_around(const struct filter *filter, const struct incident *incident, bool *out)
{
    const struct recording *recording = filter->recording;
    const struct episode *episode = &incident->longest;
    CLEANUP(free) struct counts *by_function = xcalloc(recording->function_count, sizeof *by_function);
    struct comparison comparison = {recording, recording->threads[episode->thread].process,
                                    stack_frame(recording, incident->site)->function, .by_function = by_function};
    int64_t length = MAX(SHORTEST_SIDE, MIN(episode->until - episode->since, SAMPLE_WEIGHT_MAX));
    const struct sample_query sides[] = {[BEFORE] = {SAMPLES_CPU, episode->since - length, episode->since},
                                         [AFTER] = {SAMPLES_CPU, episode->until, episode->until + length}};
    for (comparison.side = BEFORE; comparison.side <= AFTER; comparison.side++)
        TRY(samples_visit(filter, &sides[comparison.side], take_run, &comparison));
    *out = fmin(comparison.all.in[BEFORE], comparison.all.in[AFTER]) < LEAST_SAMPLES ||
           likeness(&comparison, BEFORE, AFTER) >= LEAST_LIKENESS * likeness(&comparison, EVEN, ODD);
    return NULL;
}
