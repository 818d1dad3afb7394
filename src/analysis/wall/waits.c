/* Names of states, and the summary. The timeline is in waits_timeline.c. */
#include "analysis/wall/waits.h"

#include <strings.h>

#include "analysis/profile.h"
#include "base/buffer.h"
#include "base/map.h"
#include "base/text.h"
#include "base/vec.h"

enum {
    IDLE_PERCENT = 99
};

static const struct {
    const char *title;
    const char *synonyms[4];
} states[THREAD_STATE_COUNT] = {
    [THREAD_RUNNING] = {"running", {NULL}},
    [THREAD_LOCK] = {"waiting for a lock", {"locks", "mutex"}},
    [THREAD_CONDITION] = {"waiting on a condition", {"cond", "condvar", "join"}},
    [THREAD_SLEEP] = {"sleeping", {"sleeping"}},
    [THREAD_FILE] = {"in file I/O", {"io", "file-io", "disk", "pipe"}},
    [THREAD_NETWORK] = {"on a socket", {"net", "socket"}},
    [THREAD_CHILD] = {"waiting for a child process", {"process", "child-process"}},
    [THREAD_RUNNABLE] = {"waiting for a CPU", {"ready"}},
    [THREAD_THROTTLED] = {"throttled by a cgroup", {"cgroup"}},
    [THREAD_OTHER] = {"in another wait", {NULL}},
    [THREAD_POLL] = {"in a poll", {"epoll", "select"}},
};

const char *thread_state_title(enum thread_state state)
{
    return states[state].title;
}

static bool is_name_of(const char *text, enum thread_state state)
{
    for (size_t i = 0; i < COUNT_OF(states[state].synonyms) && states[state].synonyms[i]; i++)
        if (strcasecmp(text, states[state].synonyms[i]) == 0)
            return true;
    return strcasecmp(text, thread_state_name(state)) == 0;
}

struct error *wait_kind_parse(const char *text, const char **out)
{
    CLEANUP(free) char *copy = xstrdup(text);
    const char *word = text_trim(copy);
    CLEANUP(buffer_deinit) struct buffer kinds = {0};
    for (enum thread_state state = THREAD_RUNNING + 1; state < THREAD_STATE_COUNT; state++) {
        if (is_name_of(word, state)) {
            *out = thread_state_name(state);
            return NULL;
        }
        buffer_printf(&kinds, "%s%s", kinds.length ? ", " : "", thread_state_name(state));
    }
    return error_hint(error_new(STATUS_USAGE, "'%s' is not a kind of wait", text), "Use one of: %s.",
                      buffer_text(&kinds));
}

int64_t state_times_total(const struct state_times *times)
{
    int64_t total = 0;
    for (int state = 0; state < THREAD_STATE_COUNT; state++)
        total = wrapping_add(total, times->time[state]);
    return total;
}

enum thread_state state_times_dominant(const struct state_times *times)
{
    enum thread_state dominant = THREAD_RUNNING;
    for (enum thread_state state = THREAD_RUNNING; state < THREAD_STATE_COUNT; state++)
        if (times->time[state] > times->time[dominant])
            dominant = state;
    return times->time[dominant] > 0 ? dominant : THREAD_STATE_COUNT;
}

double state_times_idle_share(const struct state_times *times)
{
    double idle = (double)times->time[THREAD_CONDITION] + (double)times->time[THREAD_SLEEP] +
                  (double)times->time[THREAD_NETWORK] + (double)times->time[THREAD_POLL];
    /* On a busy machine even an idle thread waits a while for a CPU when it starts. */
    idle += MIN((double)times->time[THREAD_RUNNABLE], idle / 10);
    int64_t total = state_times_total(times);
    return total > 0 ? 100 * idle / (double)total : 100;
}

bool thread_is_main(const struct recording *recording, uint32_t thread)
{
    return recording->threads[thread].tid == recording->processes[recording->threads[thread].process].pid;
}

enum thread_state state_of_stack(const struct recording *recording, uint32_t stack)
{
    const struct function *leaf = stack_function(recording, stack);
    for (enum thread_state state = THREAD_RUNNING + 1; leaf->kind == FUNCTION_MARKER && state < THREAD_STATE_COUNT;
         state++) {
        char marker[WAIT_MARKER_SIZE];
        snprintf(marker, sizeof marker, WAIT_MARKER_FORMAT, thread_state_name(state));
        if (text_equal(leaf->name, marker))
            return state;
    }
    return THREAD_RUNNING;
}

/* This collects the waits of a group of threads while the summary is being made. */
struct tally {
    struct wait_group *group;
    VEC(struct wait_site) sites;
    struct map site_of_place; /* from source line and state to an index in `sites` */
    struct map seen;          /* pairs of a site's index plus one, or 0 for the whole group, and a thread */
};

static bool is_first_sight(struct tally *tally, size_t site, uint32_t thread)
{
    bool is_new;
    map_slot(&tally->seen, map_pair((uint32_t)site, thread), &is_new);
    return is_new;
}

static void tally_add(struct tally *tally, const struct frame *place, enum thread_state state,
                      const struct profile_entry *entry)
{
    bool is_new;
    uint64_t *index = map_slot(&tally->site_of_place, map_pair(place->source_line, state), &is_new);
    if (is_new) {
        *index = tally->sites.count;
        VEC_PUSH(&tally->sites, (struct wait_site){place->function, place->file, place->line, .state = state});
    }
    struct wait_site *site = &tally->sites.items[*index];
    site->time = wrapping_add(site->time, entry->weight.value);
    site->thread_count += is_first_sight(tally, *index + 1, entry->thread);
    tally->group->total.time[state] = wrapping_add(tally->group->total.time[state], entry->weight.value);
    tally->group->thread_count += is_first_sight(tally, 0, entry->thread);
}

static int heaviest_first(const void *left, const void *right)
{
    return COMPARE(((const struct wait_site *)right)->time, ((const struct wait_site *)left)->time);
}

static void tally_finish(struct tally *tally)
{
    VEC_SORT(&tally->sites, heaviest_first);
    tally->group->site_count = MIN(tally->sites.count, WAIT_MAX_SITES);
    for (size_t i = 0; i < tally->group->site_count; i++)
        tally->group->sites[i] = tally->sites.items[i];
    vec_deinit(&tally->sites);
    map_deinit(&tally->site_of_place);
    map_deinit(&tally->seen);
}

/* Each image of a process that execs has a main thread of its own; they count as one. */
static bool *find_main_threads(const struct filter *filter, uint32_t *last)
{
    const struct recording *recording = filter->recording;
    bool *is_main = xcalloc(recording->thread_count, sizeof *is_main);
    uint32_t first = 1;
    while (first < recording->process_count && !filter->processes[first])
        first++;
    for (uint32_t thread = 1; first < recording->process_count && thread < recording->thread_count; thread++) {
        is_main[thread] = filter->threads[thread] && thread_is_main(recording, thread) &&
                          recording->threads[thread].tid == recording->processes[first].pid;
        if (is_main[thread])
            *last = thread;
    }
    return is_main;
}

static void summarize(const struct profile *profile, const struct filter *sites, struct wait_summary *out)
{
    const struct recording *recording = profile->recording;
    CLEANUP(free) bool *is_main = find_main_threads(sites, &out->main_thread);
    CLEANUP(free) struct state_times *by_thread = xcalloc(recording->thread_count, sizeof *by_thread);
    const struct profile_entry *end = profile->entries + profile->entry_count;
    for (const struct profile_entry *entry = profile->entries; entry < end; entry++) {
        int64_t *time = &by_thread[entry->thread].time[state_of_stack(recording, entry->stack)];
        *time = wrapping_add(*time, entry->weight.value);
    }

    struct tally main = {.group = &out->main};
    struct tally locks = {.group = &out->locks};
    struct tally others = {.group = &out->others};
    struct tally idle = {.group = &out->idle};
    for (const struct profile_entry *entry = profile->entries; entry < end; entry++) {
        enum thread_state state = state_of_stack(recording, entry->stack);
        uint32_t site = filter_stack(sites, entry->stack);
        const struct frame *place = stack_frame(recording, site ? site : entry->stack);
        if (state == THREAD_LOCK)
            tally_add(&locks, place, state, entry);
        if (is_main[entry->thread])
            tally_add(&main, place, state, entry);
        else if (state != THREAD_LOCK && state != THREAD_RUNNING)
            tally_add(state_times_idle_share(&by_thread[entry->thread]) >= IDLE_PERCENT ? &idle : &others, place, state,
                      entry);
    }
    tally_finish(&main);
    tally_finish(&locks);
    tally_finish(&others);
    tally_finish(&idle);
}

struct error *wait_summary_read(const struct recording *recording, const struct selection *selection,
                                struct wait_summary *out)
{
    *out = (struct wait_summary){0};
    struct selection chosen = selection ? *selection : (struct selection){0};
    chosen.charge = CHARGE_SITE;
    if (!recording_has(recording, METRIC_WALL))
        return NULL;
    CLEANUP(filter_destroy) struct filter *sites = NULL;
    TRY(filter_create(recording, &chosen, &sites));

    chosen.charge = CHARGE_LEAF;
    chosen.form = FORM_RECORDED;
    CLEANUP(profile_destroy) struct profile *profile = NULL;
    TRY(profile_read(recording, &chosen, METRIC_WALL, &profile));
    out->is_recorded = true;
    if (profile->entry_count > 0)
        summarize(profile, sites, out);
    return NULL;
}
