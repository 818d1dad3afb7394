#include "record/wall/wall_account.h"

#include <math.h>

#include "base/clock.h"
#include "store/write_process.h"

/* Mixed slices of the timeline are at least this long, and at least this fraction of the time so far. */
#define SHORTEST_SLICE (10 * NS_PER_MS)
#define SLICES_PER_ELAPSED 500

/* Waiting for a CPU is written in portions of at least this, so that it does not double the number of rows. It is also
 * the weight of a wake-up beside CPU time, as a place where a thread may be kept waiting. */
#define RUNNABLE_PORTION NS_PER_MS

/* CPU samples may lag behind the scheduler's count by this much before the difference is taken to be unsampled. */
#define SAMPLING_SLACK (40 * NS_PER_MS)

void wall_account_init(struct wall_account *account, const struct wall_process *process, uint32_t thread, int64_t since)
{
    *account = (struct wall_account){
        .process = process, .thread = thread, .until = since, .slice = {.started = since, .ended = since}};
    wall_trail_init(&account->trail, process->recorder, thread, since);
}

void wall_account_deinit(struct wall_account *account)
{
    vec_deinit(&account->shares);
    map_deinit(&account->share_of_activity);
}

uint32_t wall_unsampled_stack(struct recorder *recorder)
{
    return store_stack(recorder_store(recorder), 0, recorder_marker(recorder, "[not sampled]"));
}

static int64_t portion(int64_t whole, int64_t part, int64_t total)
{
    return total > 0 ? (int64_t)((__int128)whole * part / total) : 0;
}

/* A look at a thread cannot tell whether it is running or only ready to run, so the scheduler's counters divide that
 * time. */
static void write_slice(const struct wall_account *account)
{
    struct recorder *recorder = account->process->recorder;
    struct state_slice slice = account->slice;
    int64_t held_back = portion(slice.time[THREAD_RUNNING], slice.delay, slice.cpu + slice.delay);
    slice.time[THREAD_RUNNING] -= held_back;
    slice.time[account->process->throttled > 0 ? THREAD_THROTTLED : THREAD_RUNNABLE] += held_back;

    int64_t started = recorder_time(recorder, (uint64_t)slice.started);
    store_thread_states(recorder_store(recorder), account->thread, started, started + slice.ended - slice.started,
                        slice.time);
}

static void extend_timeline(struct wall_account *account, enum thread_state state, int64_t until)
{
    struct state_slice *slice = &account->slice;
    int64_t length = slice->ended - slice->started;
    int64_t shortest = MAX(SHORTEST_SLICE, (until - account->process->started) / SLICES_PER_ELAPSED);
    bool is_same_wait = state != THREAD_RUNNING && slice->time[state] == length;
    /* The thread has yet to get a CPU. */
    bool lacks_counters = slice->time[THREAD_RUNNING] == length && slice->cpu == 0;
    if (length > 0 && MAX(length, until - slice->ended) >= shortest && !is_same_wait && !lacks_counters) {
        write_slice(account);
        *slice = (struct state_slice){.started = slice->ended, .ended = slice->ended};
    }
    slice->time[state] += until - slice->ended;
    slice->ended = until;
}

static struct activity_share *share_of(struct wall_account *account, struct activity activity)
{
    bool is_new;
    uint64_t key = map_pair(activity.stack, activity.labels * THREAD_STATE_COUNT + activity.state);
    uint64_t *index = map_slot(&account->share_of_activity, key, &is_new);
    if (is_new) {
        *index = account->shares.count;
        VEC_PUSH(&account->shares, (struct activity_share){.activity = activity});
    }
    account->last_stack = activity.stack;
    account->last_labels = activity.labels;
    return &account->shares.items[*index];
}

void wall_account_pass(struct wall_account *account, struct activity activity, int64_t until)
{
    if (until <= account->until)
        return;
    if (activity.state != THREAD_RUNNING)
        share_of(account, activity)->time += until - account->until;
    extend_timeline(account, activity.state, until);
    wall_trail_extend(&account->trail, activity.stack, activity.labels, activity.state, until);
    account->elapsed += until - account->until;
    account->until = until;
}

void wall_account_observe(struct wall_account *account, struct activity activity, const struct schedule *change,
                          int64_t gap)
{
    if (activity.state != THREAD_RUNNING)
        share_of(account, activity)->observations++;
    wall_trail_observe(&account->trail, change, gap, account->process->throttled > 0);
    account->cpu += change->cpu;
    account->delay += MAX(change->delay - account->prepaid, 0);
    if (activity.state == THREAD_RUNNING && change->cpu == 0 && change->delay == 0)
        account->stalled += gap;
    else
        account->stalled = account->prepaid = 0;
    account->slice.cpu += change->cpu;
    account->slice.delay += change->delay;
    account->longest_gap = MAX(account->longest_gap, gap);
}

static void charge(const struct wall_account *account, struct activity activity, int64_t time)
{
    if (time <= 0)
        return;
    struct recorder *recorder = account->process->recorder;
    struct store_key key = {.thread = account->thread, .stack = activity.stack, .labels = activity.labels};
    struct store_counters change = {.wall = time, .wall_samples = MAX(time / account->process->period, 1)};
    if (activity.state != THREAD_RUNNING) {
        char marker[WAIT_MARKER_SIZE];
        snprintf(marker, sizeof marker, WAIT_MARKER_FORMAT, thread_state_name(activity.state));
        key.stack = store_stack(recorder_store(recorder), key.stack, recorder_marker(recorder, marker));
        change.wait = time;
    }
    store_add(recorder_store(recorder), key, &change);
}

void wall_account_cpu_sample(struct wall_account *account, struct store_key key, int64_t time)
{
    struct activity_share *share = share_of(account, (struct activity){key.stack, THREAD_RUNNING, key.labels});
    share->time += time;
    share->observations++;
}

static void settle_running(struct wall_account *account, bool last)
{
    struct recorder *recorder = account->process->recorder;
    account->unsampled_cpu += account->cpu;
    VEC_FOREACH (share, &account->shares) {
        if (share->activity.state == THREAD_RUNNING) {
            charge(account, share->activity, share->time);
            account->unsampled_cpu -= share->time;
        }
    }
    bool expects_samples = !last || recorder_settings(recorder)->runtime.cpu_hz > 0;
    if (account->unsampled_cpu > (expects_samples ? SAMPLING_SLACK : 0)) {
        charge(account, (struct activity){wall_unsampled_stack(recorder), THREAD_RUNNING}, account->unsampled_cpu);
        account->unsampled_cpu = 0;
    }
}

/* Charges the thread's blocked time to the waits that were seen, and returns how much. Time off the CPU also includes
 * what the hypervisor or a cgroup took. So the charge may exceed the waits that were seen only by their error, which is
 * about the gap between looks times the square root of their number. */
static int64_t settle_blocked(struct wall_account *account, int64_t off_cpu)
{
    int64_t seen = 0;
    int64_t observations = 0;
    VEC_FOREACH (share, &account->shares) {
        if (share->activity.state != THREAD_RUNNING) {
            seen += share->time;
            observations += share->observations;
        }
    }
    int64_t error = (int64_t)(2 * sqrt((double)observations + 1) * (double)account->longest_gap);
    int64_t blocked = seen > 0 ? MAX(MIN(off_cpu - account->delay, seen + error), 0) : 0;
    VEC_FOREACH (share, &account->shares)
        if (share->activity.state != THREAD_RUNNING)
            charge(account, share->activity, portion(blocked, share->time, seen));
    return blocked;
}

static int64_t preemption_weight(const struct activity_share *share)
{
    return share->activity.state == THREAD_RUNNING ? share->time : share->observations * RUNNABLE_PORTION;
}

/* Shares out time in which the thread was waiting for a CPU. That can happen where it was running and where it woke up,
 * so both kinds of stack get a share. */
static void spread(const struct wall_account *account, enum thread_state state, int64_t time)
{
    int64_t total = 0;
    VEC_FOREACH (share, &account->shares)
        total += preemption_weight(share);
    int64_t passed = 0;
    int64_t charged = 0;
    VEC_FOREACH (share, &account->shares) {
        passed += preemption_weight(share);
        int64_t due = portion(time, passed, total) - charged;
        if (due >= RUNNABLE_PORTION || passed == total) {
            charge(account, (struct activity){share->activity.stack, state, share->activity.labels}, due);
            charged += due;
        }
    }
    if (charged < time) {
        uint32_t stack = account->last_stack ? account->last_stack : wall_unsampled_stack(account->process->recorder);
        charge(account, (struct activity){stack, state, account->last_labels}, time - charged);
    }
}

/* Charges the time off the CPU in which the thread was not seen blocked. A little of it may be waits that were too
 * short to be seen, and that is kept for the next wait that is seen. For the rest, the thread was ready to run. */
static void settle_runnable(struct wall_account *account, int64_t time, bool last)
{
    int64_t counted = MAX(MIN(time, account->delay), 0);
    account->unexplained = MIN(time - counted, 2 * account->process->period + SHORTEST_SLICE);
    account->runnable += time - account->unexplained;
    if (account->runnable < RUNNABLE_PORTION && !last)
        return;
    int64_t throttled = MIN(account->runnable, account->process->throttled);
    spread(account, THREAD_THROTTLED, throttled);
    spread(account, THREAD_RUNNABLE, account->runnable - throttled);
    account->runnable = 0;
}

void wall_account_settle(struct wall_account *account, bool last)
{
    account->delay += account->stalled - account->prepaid;
    account->prepaid = account->stalled;
    int64_t off_cpu = account->unexplained + account->elapsed - account->cpu;
    settle_running(account, last);
    settle_runnable(account, off_cpu - settle_blocked(account, off_cpu), last);
    write_slice(account);
    wall_trail_write(&account->trail);

    account->elapsed = account->cpu = account->delay = 0;
    account->longest_gap = account->process->period;
    account->shares.count = 0;
    map_clear(&account->share_of_activity);
}
