/* Finds the places at which a thread that is otherwise at work is blocked for unusually long. */
#include "analysis/names/own.h"
#include "analysis/time/episodes.h"
#include "base/map.h"

/* Where threads often wait, a wait must be this long, and this many times as long as the others, to stand out. */
#define SHORTEST_AT_USUAL_PLACE (50 * NS_PER_MS)
#define LEAST_FACTOR 4

/* A source line of the user's, and a kind of wait. */
struct place {
    struct incident incident; /* with every long wait */
    double weight, waits;     /* of all waits */
    int64_t longest;
};

struct open_wait {
    struct sample sample; /* with the weight of all its parts */
    int64_t first_seen, last_seen;
    struct long_waits {
        double weight, count;
    } long_waits[THREAD_STATE_COUNT]; /* at any place */
};

struct search {
    const struct filter *filter;
    uint32_t *sites; /* by stack */
    int64_t shortest;
    struct open_wait *threads;
    VEC(struct place) places;
    struct map place_of_key;
};

static void search_deinit(struct search *search)
{
    VEC_FOREACH (place, &search->places)
        vec_deinit(&place->incident.episodes);
    vec_deinit(&search->places);
    map_deinit(&search->place_of_key);
    free(search->sites);
    free(search->threads);
}
DEFINE_DEINIT(search_deinit, struct search)

static void close_wait(struct search *search, struct open_wait *open)
{
    const struct sample *wait = &open->sample;
    if (!thread_state_is_blocked(wait->state))
        return;
    uint32_t site = search->sites[wait->stack];
    uint32_t line = stack_frame(search->filter->recording, site)->source_line;
    uint64_t *index = map_slot(&search->place_of_key, map_pair(line, wait->state), NULL);
    if (!*index) {
        VEC_ADD(&search->places)->incident.state = wait->state;
        *index = search->places.count;
    }
    struct place *place = &search->places.items[*index - 1];
    place->weight += (double)wait->weight;
    place->waits += MAX(wait->count, 1);
    if (wait->weight < search->shortest || wait->count > 1)
        return;
    open->long_waits[wait->state].weight += (double)wait->weight;
    open->long_waits[wait->state].count++;
    VEC_PUSH(&place->incident.episodes, (struct episode){wait->time - wait->weight, wait->time, wait->thread});
    if (wait->weight > place->longest) {
        place->longest = wait->weight;
        place->incident.site = site;
        place->incident.stack = wait->stack;
    }
}

static void take_run(const struct sample *samples, size_t count, void *context)
{
    struct search *search = context;
    struct open_wait *open = &search->threads[samples->thread];
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        if (!open->sample.weight)
            open->first_seen = sample->time - sample->weight;
        open->last_seen = sample->time;
        if (!sample->count && sample->stack == open->sample.stack &&
            sample->time - sample->weight == open->sample.time) {
            open->sample.time = sample->time;
            open->sample.weight += sample->weight;
            continue;
        }
        close_wait(search, open);
        open->sample = *sample;
    }
}

/* At a place where threads often wait, this leaves only the waits that are far longer than the usual ones. Where they
 * wait for work, even those mean only that none came. */
static void keep_unusual(struct place *place)
{
    episode_vec *episodes = &place->incident.episodes;
    double in_long_waits = 0;
    VEC_FOREACH (episode, episodes)
        in_long_waits += (double)(episode->until - episode->since);
    if (in_long_waits >= place->weight / 2)
        return;
    enum thread_state state = place->incident.state;
    bool may_be_idle = state != THREAD_LOCK && state != THREAD_FILE;
    double least = MAX((double)SHORTEST_AT_USUAL_PLACE, LEAST_FACTOR * place->weight / place->waits);
    size_t kept = 0;
    VEC_FOREACH (episode, episodes)
        if (!may_be_idle && (double)(episode->until - episode->since) >= least)
            episodes->items[kept++] = *episode;
    episodes->count = kept;
}

/* Whether the thread spends most of its time in waits of this kind and about this length. One that does so in waits for
 * children, as a shell does, only drives other programs, and its other waits are for them too. */
static bool is_routine(const struct open_wait *thread, enum thread_state state, const struct episode *episode)
{
    const struct long_waits *waits = &thread->long_waits[state];
    return waits->weight > (double)(thread->last_seen - thread->first_seen) / 2 &&
           (double)(episode->until - episode->since) < LEAST_FACTOR * waits->weight / waits->count;
}

/* Drops the routine waits and those at a thread's start and end. Gives the time that the threads of the others span. */
static int64_t keep_amid_work(const struct search *search, struct incident *incident)
{
    episode_vec *episodes = &incident->episodes;
    int64_t first = INT64_MAX, last = 0;
    size_t kept = 0;
    VEC_FOREACH (episode, episodes) {
        const struct open_wait *thread = &search->threads[episode->thread];
        if (episode->since - thread->first_seen < 2 * SHORTEST_EPISODE ||
            thread->last_seen - episode->until < 2 * SHORTEST_EPISODE || is_routine(thread, incident->state, episode) ||
            is_routine(thread, THREAD_CHILD, episode))
            continue;
        first = MIN(first, thread->first_seen);
        last = MAX(last, thread->last_seen);
        episodes->items[kept++] = *episode;
    }
    episodes->count = kept;
    return kept ? last - first : 0;
}

struct error *stalls_find(const struct filter *filter, incident_vec *out)
{
    const struct recording *recording = filter->recording;
    if (!filter_has(filter, METRIC_WALL) || !filter_applies_to(filter, METRIC_WALL))
        return NULL;
    CLEANUP(free) bool *own_frames = own_frames_find(recording, filter->selection.own_path);
    CLEANUP(search_deinit)
    struct search search = {filter, own_charge_stacks(recording, own_frames, CHARGE_SITE),
                            MAX(SHORTEST_EPISODE, 2 * samples_wall_period(recording)),
                            xcalloc(recording->thread_count, sizeof *search.threads)};
    struct sample_query query = {SAMPLES_WALL, filter->asked_since, filter->asked_until};
    TRY(samples_visit(filter, &query, take_run, &search));
    for (uint32_t id = 1; id < recording->thread_count; id++)
        close_wait(&search, &search.threads[id]);
    VEC_FOREACH (place, &search.places) {
        keep_unusual(place);
        int64_t length = keep_amid_work(&search, &place->incident);
        incident_measure(&place->incident);
        if (incident_is_rare(&place->incident, length)) {
            VEC_PUSH(out, place->incident);
            place->incident.episodes = (episode_vec){0};
        }
    }
    incidents_sort(out);
    return NULL;
}
