#include "record/wall/wall_trail.h"

#include "base/clock.h"
#include "record/wall/wall_account.h"
#include "store/write_samples.h"

/* A smaller share of time without a CPU is left in the running stretch, which keeps a busy thread's trail short. */
#define LEAST_HELD_BACK 0.05

/* When looks come late, a short wait is stretched over the time between them. Below this length that misleads nobody.
 */
#define NOTABLE_WAIT (16 * NS_PER_MS)

void wall_trail_init(struct wall_trail *trail, struct recorder *recorder, uint32_t thread, int64_t since)
{
    *trail = (struct wall_trail){recorder, thread, .started = since, .ended = since, .checked = since};
}

/* Writes the trail up to `until`. A stack of 0 stands for [not sampled]. */
static void write_until(struct wall_trail *trail, uint32_t stack, enum thread_state state, int64_t until)
{
    struct recorder *recorder = trail->recorder;
    if (until <= trail->started || !recorder_settings(recorder)->sample_budget)
        return;
    stack = stack ? stack : wall_unsampled_stack(recorder);
    if (state != THREAD_RUNNING) {
        char marker[WAIT_MARKER_SIZE];
        snprintf(marker, sizeof marker, WAIT_MARKER_FORMAT, thread_state_name(state));
        stack = store_stack(recorder_store(recorder), stack, recorder_marker(recorder, marker));
    }
    int64_t length = until - trail->started;
    bool may_be_several = thread_state_is_blocked(state) && length > NOTABLE_WAIT && trail->unseen > length / 3 * 2;
    struct stored_sample sample = {.time = recorder_time(recorder, (uint64_t)until),
                                   .weight = length,
                                   .key = {.thread = trail->thread, .stack = stack, .labels = trail->labels},
                                   .count = may_be_several ? 2 : !trail->is_continued,
                                   .state = state};
    store_add_sample(recorder_store(recorder), SAMPLES_WALL, sample);
    trail->started = until;
    trail->unseen = 0;
}

void wall_trail_write(struct wall_trail *trail)
{
    bool is_pending = trail->ended > trail->started;
    write_until(trail, trail->stack, trail->state, trail->ended);
    trail->is_continued |= is_pending && trail->state != THREAD_RUNNING;
    trail->checked = trail->ended;
}

void wall_trail_extend(struct wall_trail *trail, uint32_t stack, uint32_t labels, enum thread_state state,
                       int64_t until)
{
    if (stack != trail->stack || labels != trail->labels || state != trail->state) {
        int64_t unseen = trail->unseen;
        wall_trail_write(trail);
        trail->unseen = unseen;
        trail->is_continued = false;
    }
    trail->stack = stack;
    trail->labels = labels;
    trail->state = state;
    trail->ended = until;
}

/* A look cannot tell a running thread from one that is only ready to run, so the scheduler's counters divide the time
 * since the previous look. They count a delay only when it ends, so no change at all means that it still lasts. */
void wall_trail_observe(struct wall_trail *trail, const struct schedule *change, int64_t gap, bool is_throttled)
{
    if (trail->state != THREAD_RUNNING) {
        trail->unseen += gap / 2;
        wall_trail_write(trail);
        trail->unseen = gap / 2;
        trail->is_continued = false;
        return;
    }
    int64_t length = trail->ended - trail->checked;
    double share = change->cpu > 0 ? (double)change->delay / (double)(change->cpu + change->delay) : 1;
    if (share >= LEAST_HELD_BACK) {
        write_until(trail, 0, THREAD_RUNNING, trail->ended - (int64_t)(share * (double)length));
        write_until(trail, 0, is_throttled ? THREAD_THROTTLED : THREAD_RUNNABLE, trail->ended);
    }
    trail->unseen = gap / 2;
    trail->checked = trail->ended;
}
