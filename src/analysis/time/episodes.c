#include "analysis/time/episodes.h"

enum {
    FEW_OCCASIONS = 3,
    MOST_PERCENT_IF_FEW = 20,
    MOST_PERCENT = 10,
    MOST_IN_A_SECOND = 3,
};

void incidents_deinit(incident_vec *incidents)
{
    VEC_FOREACH (incident, incidents)
        vec_deinit(&incident->episodes);
    vec_deinit(incidents);
}

static int by_start(const void *left, const void *right)
{
    const struct episode *a = left, *b = right;
    return a->since != b->since ? COMPARE(a->since, b->since) : COMPARE(a->thread, b->thread);
}

void incident_measure(struct incident *incident)
{
    VEC_SORT(&incident->episodes, by_start);
    int64_t reached = INT64_MIN;
    VEC_FOREACH (episode, &incident->episodes) {
        incident->count += episode->since > reached;
        incident->covered += MAX(episode->until - MAX(episode->since, reached), 0);
        reached = MAX(reached, episode->until);
        if (episode->until - episode->since > incident->longest.until - incident->longest.since)
            incident->longest = *episode;
    }
}

bool incident_is_rare(const struct incident *incident, int64_t length)
{
    if (incident->count <= FEW_OCCASIONS)
        return incident->count && incident->covered <= length / 100 * MOST_PERCENT_IF_FEW;
    return incident->covered <= length / 100 * MOST_PERCENT &&
           incident->count <= length / (NS_PER_SECOND / MOST_IN_A_SECOND);
}

static int by_time_covered(const void *left, const void *right)
{
    const struct incident *a = left, *b = right;
    return a->covered != b->covered ? COMPARE(b->covered, a->covered) : COMPARE(a->site, b->site);
}

void incidents_sort(incident_vec *incidents)
{
    VEC_SORT(incidents, by_time_covered);
}
