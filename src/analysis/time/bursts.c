/* Finds code that is rare overall but fills a stretch of a thread's time.
 *
 * A path is a stack with only its functions. A run is a series of successive CPU samples of one thread that all pass
 * through one path, with no long pause between them. One pass over the samples counts each path's runs and keeps the
 * long ones. A path is a burst if its long runs are no accident of sampling, and if the program does the same before
 * and after them. */
#include <math.h>

#include "analysis/names/own.h"
#include "analysis/time/episodes.h"
#include "analysis/time/same_work.h"
#include "base/map.h"

#define LONGEST_PAUSE (12 * NS_PER_MS) /* off the CPU within a run; a thread may be preempted for a few ticks */
#define LEAST_CPU (12 * NS_PER_MS)
#define START_AND_END (50 * NS_PER_MS) /* of a process, in which anything may be expected */
#define MOST_CPU_SHARE 0.25
#define MOST_CPU_SHARE_OF_ALL 0.3 /* with more in bursts, they are how the program works */
#define LEAST_STEADY_SHARE 0.5
#define MOST_BY_CHANCE 1e-4

enum {
    LEAST_SAMPLES = 3,
    MOST_EXAMINED = 200,
    RECURRING = 3, /* with this many occasions, a burst cannot be a stage */
};

struct path {
    uint32_t parent, function, depth;
    uint32_t stack;        /* one that has this path: of the latest long run, if there is any */
    uint32_t heaviest;     /* the child with the most time in long runs */
    uint32_t most_samples; /* in one long run */
    double weight, in_long_runs;
    double short_runs, in_short_runs; /* the second counts samples */
    bool is_taken, has_taken;         /* it, or a path under it, has been chosen as a burst */
};

/* How far a thread had got when a run began, or has got now. */
struct progress {
    int64_t time;
    double weight;
    uint32_t samples;
};

struct open_run {
    uint32_t path, stack;
    struct progress start;
};

struct thread_runs {
    VEC(struct open_run) open; /* by depth */
    struct progress now;
};

struct long_run {
    uint32_t path;
    struct episode episode;
};

/* The CPU time that ends in one function, and when it was first and last seen. */
struct presence {
    double weight;
    int64_t first, last;
};

struct search {
    const struct filter *filter;
    const struct recording *recording;
    uint32_t *path_of_stack; /* 0 until the stack is first seen */
    struct map path_of_call;
    VEC(struct path) paths;
    VEC(uint32_t) scratch;
    struct thread_runs *threads;
    VEC(struct long_run) long_runs;
    double weight;
    struct presence *presence; /* by function */
};

static void search_deinit(struct search *search)
{
    for (uint32_t id = 0; id < search->recording->thread_count; id++)
        vec_deinit(&search->threads[id].open);
    free(search->threads);
    free(search->path_of_stack);
    free(search->presence);
    map_deinit(&search->path_of_call);
    vec_deinit(&search->paths);
    vec_deinit(&search->scratch);
    vec_deinit(&search->long_runs);
}
DEFINE_DEINIT(search_deinit, struct search)

/* ---- The pass over the samples ---- */

/* A function that calls itself stays on its path. */
static uint32_t extend_path(struct search *search, uint32_t parent, uint32_t stack)
{
    uint32_t function = stack_frame(search->recording, stack)->function;
    if (parent && search->paths.items[parent].function == function)
        return parent;
    uint64_t *path = map_slot(&search->path_of_call, map_pair(parent, function), NULL);
    if (!*path) {
        *path = search->paths.count;
        VEC_PUSH(&search->paths, (struct path){parent, function, search->paths.items[parent].depth + 1, stack});
    }
    return (uint32_t)*path;
}

static uint32_t path_of(struct search *search, uint32_t leaf)
{
    const struct stack *stacks = search->recording->stacks;
    for (uint32_t stack = leaf; stack && !search->path_of_stack[stack]; stack = stacks[stack].parent)
        VEC_PUSH(&search->scratch, stack);
    while (search->scratch.count) {
        uint32_t stack = VEC_POP(&search->scratch);
        search->path_of_stack[stack] = extend_path(search, search->path_of_stack[stacks[stack].parent], stack);
    }
    return search->path_of_stack[leaf];
}

static bool is_at_start_or_end(const struct recording *recording, struct episode episode)
{
    const struct process *process = &recording->processes[recording->threads[episode.thread].process];
    int64_t end = process->ended == UNKNOWN ? recording->duration : process->ended;
    return episode.since - START_AND_END < process->started || episode.until + START_AND_END / 2 > end;
}

static void close_runs(struct search *search, uint32_t id, size_t depth)
{
    struct thread_runs *thread = &search->threads[id];
    while (thread->open.count > depth) {
        struct open_run run = VEC_POP(&thread->open);
        struct path *path = &search->paths.items[run.path];
        struct episode episode = {run.start.time, thread->now.time, id};
        double weight = thread->now.weight - run.start.weight;
        uint32_t samples = thread->now.samples - run.start.samples;
        path->weight += weight;
        if (samples < LEAST_SAMPLES || weight < LEAST_CPU ||
            episode.until - episode.since < SHORTEST_EPISODE - NS_PER_MS) {
            path->short_runs++;
            path->in_short_runs += samples;
        } else if (!is_at_start_or_end(search->recording, episode)) {
            path->in_long_runs += weight;
            path->most_samples = MAX(path->most_samples, samples);
            path->stack = run.stack;
            VEC_PUSH(&search->long_runs, (struct long_run){run.path, episode});
        }
    }
}

static void open_runs(struct search *search, const struct sample *sample)
{
    struct thread_runs *thread = &search->threads[sample->thread];
    uint32_t leaf = path_of(search, sample->stack), shared = leaf;
    const struct path *paths = search->paths.items;
    while (shared &&
           (paths[shared].depth > thread->open.count || thread->open.items[paths[shared].depth - 1].path != shared))
        shared = paths[shared].parent;
    close_runs(search, sample->thread, paths[shared].depth);
    VEC_RESERVE(&thread->open, paths[leaf].depth);
    thread->open.count = paths[leaf].depth;
    struct progress start = {sample->time - sample->weight, thread->now.weight, thread->now.samples};
    for (uint32_t stack = sample->stack; search->path_of_stack[stack] != shared;
         stack = search->recording->stacks[stack].parent) {
        uint32_t path = search->path_of_stack[stack];
        thread->open.items[paths[path].depth - 1] = (struct open_run){path, stack, start};
    }
}

static void take_run(const struct sample *samples, size_t count, void *context)
{
    struct search *search = context;
    struct thread_runs *thread = &search->threads[samples->thread];
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        if (sample->time - sample->weight - thread->now.time > LONGEST_PAUSE)
            close_runs(search, sample->thread, 0);
        open_runs(search, sample);
        thread->now =
            (struct progress){sample->time, thread->now.weight + (double)sample->weight, thread->now.samples + 1};
        search->weight += (double)sample->weight;

        struct presence *presence = &search->presence[stack_frame(search->recording, sample->stack)->function];
        presence->first = presence->weight ? MIN(presence->first, sample->time) : sample->time;
        presence->last = MAX(presence->last, sample->time);
        presence->weight += (double)sample->weight;
    }
}

/* ---- Choosing among the paths ---- */

/* Either the path runs mostly in long runs, or its short ones make the longest too unlikely to be luck. The second
 * takes each sample of a run to be followed by another with the same probability. */
static bool is_no_accident(const struct path *path)
{
    double goes_on = (path->in_short_runs - path->short_runs + 1) / (path->in_short_runs + 2);
    return path->in_long_runs >= path->weight / 2 ||
           path->short_runs * pow(goes_on, path->most_samples - 1) < MOST_BY_CHANCE;
}

/* Gives by function the CPU time of all stacks through it, for those functions that have long runs. */
static double *weigh_functions(const struct search *search)
{
    const struct path *paths = search->paths.items;
    CLEANUP(free) bool *is_wanted = xcalloc(search->recording->function_count, sizeof(bool));
    VEC_FOREACH (run, &search->long_runs)
        is_wanted[paths[run->path].function] = true;
    double *weights = xcalloc(search->recording->function_count, sizeof *weights);
    VEC_FOREACH (path, &search->paths) {
        uint32_t outer = is_wanted[path->function] ? path->parent : 0;
        while (outer && paths[outer].function != path->function)
            outer = paths[outer].parent;
        weights[path->function] += outer ? 0 : path->weight;
    }
    return weights;
}

struct candidate {
    uint32_t path, rank, depth;
};

static int best_first(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->rank != b->rank)
        return COMPARE(b->rank, a->rank);
    return a->depth != b->depth ? COMPARE(a->depth, b->depth) : COMPARE(a->path, b->path);
}

/* Callers and callees share their runs. The one to name is the user's own if possible, then the one that does least
 * outside the runs, and then the outermost. */
static uint32_t rank_of(const struct search *search, const struct path *path, const bool *own_frames)
{
    const struct recording *recording = search->recording;
    bool is_named = recording->functions[path->function].kind == FUNCTION_NAMED;
    uint32_t naming = is_named ? 1U + own_frames[recording->stacks[path->stack].frame] : 0;
    return 3 * naming + (path->in_long_runs >= 0.8 * path->weight) + (path->in_long_runs >= 0.4 * path->weight);
}

/* Returns false if a caller or a callee of the path has been taken before. */
static bool take_path(struct path *paths, uint32_t path)
{
    bool is_related = paths[path].has_taken;
    for (uint32_t outer = path; outer && !is_related; outer = paths[outer].parent)
        is_related = paths[outer].is_taken;
    paths[path].is_taken = !is_related;
    for (uint32_t outer = path; outer && !is_related; outer = paths[outer].parent)
        paths[outer].has_taken = true;
    return !is_related;
}

/* Takes the rare paths whose long runs stand out, and returns the CPU time of those runs. */
static double choose_paths(struct search *search, const double *function_weights)
{
    const struct recording *recording = search->recording;
    struct path *paths = search->paths.items;
    CLEANUP(free) bool *own_frames = own_frames_find(recording, search->filter->selection.own_path);
    CLEANUP(vec_deinit) VEC(struct candidate) candidates = {0};
    for (uint32_t id = 1; id < search->paths.count; id++) {
        const struct path *path = &paths[id];
        const struct function *function = &recording->functions[path->function];
        if (path->in_long_runs > paths[paths[path->parent].heaviest].in_long_runs)
            paths[path->parent].heaviest = id;
        if (path->in_long_runs > 0 && function->kind != FUNCTION_MARKER && !function_is_start_up(recording, function) &&
            function_weights[path->function] <= MOST_CPU_SHARE * search->weight && is_no_accident(path))
            VEC_PUSH(&candidates, (struct candidate){id, rank_of(search, path, own_frames), path->depth});
    }
    VEC_SORT(&candidates, best_first);
    double taken = 0;
    VEC_FOREACH (candidate, &candidates)
        taken += take_path(paths, candidate->path) ? paths[candidate->path].in_long_runs : 0;
    return taken;
}

/* ---- From paths to incidents ---- */

/* Whether most of the CPU time is in functions that run both before and after the episode. If not, the episode is one
 * of several stages that the program goes through. */
static bool interrupts_steady_work(const struct search *search, struct episode episode, double own_weight)
{
    double steady = 0;
    for (uint32_t id = 1; id < search->recording->function_count; id++) {
        const struct presence *presence = &search->presence[id];
        steady += presence->first < episode.since && presence->last > episode.until ? presence->weight : 0;
    }
    return steady >= LEAST_STEADY_SHARE * (search->weight - own_weight);
}

static int by_path_thread_and_time(const void *left, const void *right)
{
    const struct long_run *a = left, *b = right;
    if (a->path != b->path)
        return COMPARE(a->path, b->path);
    return a->episode.thread != b->episode.thread ? COMPARE(a->episode.thread, b->episode.thread)
                                                  : COMPARE(a->episode.since, b->episode.since);
}

/* Follows the path inwards for as long as one callee has most of its time. */
static uint32_t usual_stack(const struct path *paths, uint32_t path)
{
    double weight = paths[path].in_long_runs;
    while (paths[paths[path].heaviest].in_long_runs > weight / 2)
        path = paths[path].heaviest;
    return paths[path].stack;
}

static void gather_incidents(struct search *search, const double *function_weights, incident_vec *out)
{
    const struct path *paths = search->paths.items;
    size_t kept = 0;
    VEC_FOREACH (run, &search->long_runs)
        if (paths[run->path].is_taken)
            search->long_runs.items[kept++] = *run;
    search->long_runs.count = kept;
    VEC_SORT(&search->long_runs, by_path_thread_and_time);
    VEC_FOREACH (run, &search->long_runs) {
        if (run == search->long_runs.items || run[-1].path != run->path) {
            uint32_t stack = usual_stack(paths, run->path), site = stack;
            while (search->path_of_stack[site] != run->path)
                site = search->recording->stacks[site].parent;
            double share = 100 * function_weights[paths[run->path].function] / search->weight;
            VEC_PUSH(out, (struct incident){site, stack, THREAD_RUNNING, .share = share});
        }
        episode_vec *episodes = &VEC_LAST(out).episodes;
        struct episode *last = episodes->count ? &VEC_LAST(episodes) : NULL;
        if (last && last->thread == run->episode.thread && run->episode.since - last->until < SHORTEST_EPISODE)
            last->until = run->episode.until;
        else
            VEC_PUSH(episodes, run->episode);
    }
}

struct error *bursts_find(const struct filter *filter, incident_vec *out)
{
    const struct recording *recording = filter->recording;
    CLEANUP(search_deinit)
    struct search search = {filter, recording, .path_of_stack = xcalloc(recording->stack_count, sizeof(uint32_t)),
                            .threads = xcalloc(recording->thread_count, sizeof *search.threads),
                            .presence = xcalloc(recording->function_count, sizeof *search.presence)};
    VEC_RESIZE(&search.paths, 1);
    struct sample_query query = {SAMPLES_CPU, filter->asked_since, filter->asked_until};
    TRY(samples_visit(filter, &query, take_run, &search));
    for (uint32_t id = 1; id < recording->thread_count; id++)
        close_runs(&search, id, 0);
    if (!search.long_runs.count)
        return NULL;
    CLEANUP(free) double *function_weights = weigh_functions(&search);
    if (choose_paths(&search, function_weights) > MOST_CPU_SHARE_OF_ALL * search.weight)
        return NULL;

    CLEANUP(incidents_deinit) incident_vec found = {0};
    gather_incidents(&search, function_weights, &found);
    VEC_FOREACH (incident, &found)
        incident_measure(incident);
    incidents_sort(&found);
    for (struct incident *incident = found.items; incident < found.items + MIN(found.count, MOST_EXAMINED);
         incident++) {
        struct episode middle = incident->episodes.items[(incident->episodes.count - 1) / 2];
        bool is_burst = incident_is_rare(incident, query.until - query.since) &&
                        interrupts_steady_work(&search, middle, incident->share / 100 * search.weight);
        if (is_burst && incident->count < RECURRING)
            TRY(same_work_around(filter, incident, &is_burst));
        if (is_burst) {
            VEC_PUSH(out, *incident);
            incident->episodes = (episode_vec){0};
        }
    }
    return NULL;
}
