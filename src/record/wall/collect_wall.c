/* --wall: turns the watchers' observations into each thread's account.
 *
 * The watchers run on a thread of their own, because the recorder's may be busy with debug information for longer than
 * a wait lasts. */
#include "base/clock.h"
#include "base/thread.h"
#include "record/locks/lock_account.h"
#include "record/wall/wall_account.h"
#include "record/wall/wall_kind.h"
#include "record/wall/wall_watcher.h"

#define HANDOVER_PERIOD (50 * NS_PER_MS)

/* A watcher rests while it holds this many observations that the recorder has not taken. No time is lost by that, since
 * the totals come from the scheduler's counters. */
enum {
    MOST_WAITING_OBSERVATIONS = 1 << 14
};

struct wall_collector {
    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock; /* guards the members below, and the watchers */
    pthread_cond_t changed;
    bool is_finished;
    VEC(struct wall_watcher *) watchers;
    struct watcher_shared shared;
};

struct wall_thread {
    pid_t tid;
    struct activity activity;
    bool has_ended;            /* An ended thread stays until the next checkpoint has taken its last CPU samples. */
    int64_t last_seen, missed; /* The thread ended between the ticks at these two times. */
    int64_t said_end;          /* This is when the runtime says that the thread ended, or 0. */
    struct wall_account account;
};

struct wall_image {
    struct wall_collector *collector;
    struct image *image;
    struct wall_watcher watcher;
    struct watch *timer;
    struct wall_process process;
    struct quotas quotas;
    struct lock_account locks;
    VEC(struct wall_thread) threads;
    struct map by_tid, by_id; /* to indexes in `threads` */
    /* It holds the ends that the runtime has reported since the last checkpoint, by thread id. */
    struct map said_ends;
    int64_t watched_until;
    uint64_t ticks;
    bool was_forbidden;
};

static void *watch_processes(void *context)
{
    struct wall_collector *collector = context;
    pthread_mutex_lock(&collector->lock);
    while (!collector->is_finished) {
        int64_t due = clock_monotonic_ns() + NS_PER_SECOND;
        VEC_FOREACH (watcher, &collector->watchers) {
            if ((*watcher)->is_paused || (*watcher)->observations.count >= MOST_WAITING_OBSERVATIONS)
                continue;
            if ((*watcher)->due <= clock_monotonic_ns())
                wall_watcher_tick(*watcher);
            due = MIN(due, (*watcher)->due);
        }
        /* However much is due, the recorder's thread gets a turn at the lock. */
        struct timespec until = clock_timespec(MAX(due, clock_monotonic_ns() + 50 * NS_PER_US));
        pthread_cond_clockwait(&collector->changed, &collector->lock, CLOCK_MONOTONIC, &until);
    }
    pthread_mutex_unlock(&collector->lock);
    return NULL;
}

static void report_forbidden(struct wall_image *self)
{
    const char *remedy =
        remote_kernel_setting("yama/ptrace_scope", 0) > 0
            ? "kernel.yama.ptrace_scope restricts it: use `sonde run`, set it to 0, or have CAP_SYS_PTRACE"
            : "a process that is another user's, or is not dumpable, needs CAP_SYS_PTRACE";
    if (!self->was_forbidden)
        recorder_notice(self->process.recorder, self->image,
                        &(struct store_notice){"wall-forbidden", "wall", remedy, .warning = true},
                        "waits have their length but no stack or kind: the kernel forbids reading the process");
    self->was_forbidden = true;
}

static struct activity activity_of(struct wall_image *self, const struct look *look)
{
    if (look->state == THREAD_RUNNING)
        return (struct activity){.state = THREAD_RUNNING};
    if (look->is_kernel_worker) {
        uint32_t marker = recorder_marker(self->process.recorder, "[kernel worker]");
        return (struct activity){store_stack(recorder_store(self->process.recorder), 0, marker), look->state};
    }
    uint32_t labels = image_labels(self->image, look->labels);
    if (look->is_forbidden) {
        report_forbidden(self);
        return (struct activity){wall_unsampled_stack(self->process.recorder), look->state, labels};
    }
    return (struct activity){remote_stack_save(self->image, &look->stack),
                             wait_kind_refine(self->image, look->state, &look->call, &look->stack), labels};
}

static void index_thread(struct wall_image *self, size_t index)
{
    const struct wall_thread *thread = &self->threads.items[index];
    map_put(&self->by_tid, (uint64_t)thread->tid, index);
    map_put(&self->by_id, thread->account.thread, index);
}

static void add_thread(struct wall_image *self, pid_t tid, int64_t since)
{
    struct wall_thread *thread = VEC_ADD(&self->threads);
    thread->tid = tid;
    wall_account_init(&thread->account, &self->process, image_thread_by_tid(self->image, tid), since);
    index_thread(self, self->threads.count - 1);
}

/* A change is taken to have come half way between two ticks. */
static void take_observation(struct wall_image *self, const struct observation *observation)
{
    int64_t gap = observation->now - observation->previous;
    int64_t change_time = observation->now - gap / 2;
    if (observation->kind == OBSERVATION_FIRST) {
        add_thread(self, observation->tid, observation->born);
        change_time = observation->born + observation->change.cpu + observation->change.delay;
    }
    struct wall_thread *thread = &self->threads.items[*map_find(&self->by_tid, (uint64_t)observation->tid)];
    if (observation->kind == OBSERVATION_END) {
        thread->last_seen = observation->previous;
        thread->missed = observation->now;
        thread->has_ended = true;
        lock_account_end_thread(&self->locks, thread->account.thread, change_time);
        return;
    }
    wall_account_pass(&thread->account, thread->activity, change_time);
    thread->activity = activity_of(self, &observation->look);
    lock_account_observe(&self->locks, &(struct thread_sighting){
                                           thread->account.thread, thread->activity.stack, thread->activity.state,
                                           &observation->look, observation->lock_place, change_time, observation->now});
    wall_account_observe(&thread->account, thread->activity, &observation->change, gap);
    wall_account_pass(&thread->account, thread->activity, observation->now);
}

/* After an exec the watcher would see the next program. It pauses from the moment that the image begins one, which is
 * for good if that program has no runtime. The exec may yet fail, so what the watcher has seen is kept meanwhile. */
static void take_observations(struct wall_image *self, bool last)
{
    CLEANUP(observations_deinit) observation_vec observations = {0};
    CLEANUP(holder_looks_deinit) holder_look_vec holders = {0};
    pthread_mutex_lock(&self->collector->lock);
    int64_t end = last ? (int64_t)image_ended(self->image) : INT64_MAX;
    bool was_resting = self->watcher.is_paused || self->watcher.observations.count >= MOST_WAITING_OBSERVATIONS;
    self->watcher.is_paused = !image_is_running(self->image);
    if (was_resting && !self->watcher.is_paused)
        pthread_cond_signal(&self->collector->changed);
    if (last || !self->watcher.is_paused) {
        observations = self->watcher.observations;
        self->watcher.observations = (observation_vec){0};
        holders = self->watcher.locks.looks;
        self->watcher.locks.looks = (holder_look_vec){0};
        self->watched_until = last ? MIN(end, self->watcher.now + self->process.period) : self->watcher.now;
        self->ticks = self->watcher.ticks;
    }
    pthread_mutex_unlock(&self->collector->lock);
    VEC_FOREACH (observation, &observations)
        if (observation->now <= end)
            take_observation(self, observation);
    lock_account_add_looks(&self->locks, &holders, self->watched_until);
}

static void on_timer(void *context)
{
    take_observations(context, false);
}

static void report_unavailable(struct recorder *recorder, const char *cause, const char *remedy)
{
    recorder_notice(recorder, NULL, &(struct store_notice){"wall-unavailable", "wall", remedy, .warning = true},
                    "waits were not recorded: %s", cause);
}

static void *image_begin(void *state, struct image *image)
{
    struct wall_collector *collector = state;
    struct recorder *recorder = image_recorder(image);
    /* The watching thread starts only now, so that the program is launched from a process with one thread. */
    collector->has_thread = collector->has_thread || thread_start(&collector->thread, watch_processes, collector);
    if (!collector->has_thread) {
        report_unavailable(recorder, "Sonde could not start a thread", "raise `ulimit -u`");
        return NULL;
    }
    struct wall_image *self = xcalloc(1, sizeof *self);
    self->collector = collector;
    self->image = self->locks.image = image;
    self->process = (struct wall_process){.recorder = recorder,
                                          .period = NS_PER_SECOND / recorder_settings(recorder)->wall_hz,
                                          .started = clock_monotonic_ns()};
    quotas_init(&self->quotas, image_pid(image));
    self->timer = recorder_watch_timer(recorder, HANDOVER_PERIOD, on_timer, self);

    pthread_mutex_lock(&collector->lock);
    wall_watcher_init(&self->watcher, &collector->shared, image, self->process.period);
    VEC_PUSH(&collector->watchers, &self->watcher);
    pthread_cond_signal(&collector->changed);
    pthread_mutex_unlock(&collector->lock);
    return self;
}

/* A thread that lived between two ticks has no account. */
static void cpu(void *own, struct image *image, struct store_key key, uint64_t time)
{
    struct wall_image *self = own;
    if (!map_find(&self->by_id, key.thread))
        take_observations(self, false);
    uint64_t index;
    if (map_get(&self->by_id, key.thread, &index)) {
        wall_account_cpu_sample(&self->threads.items[index].account, key, (int64_t)time);
        return;
    }
    key.phase = 0; /* Wall time is not divided by phase. */
    store_add(recorder_store(image_recorder(image)), key,
              &(struct store_counters){.wall = (int64_t)time, .wall_samples = 1});
}

static void record(void *own, struct image *image, const struct collected_record *collected)
{
    (void)image;
    lock_account_add_record(&((struct wall_image *)own)->locks, collected);
}

static void report_low_rate(const struct wall_image *self)
{
    int64_t elapsed = self->watched_until - self->process.started;
    if (elapsed < NS_PER_SECOND || (int64_t)self->ticks > elapsed / self->process.period / 2)
        return;
    recorder_notice(
        self->process.recorder, self->image,
        &(struct store_notice){"wall-rate", "wall", .remedy = "lower --wall, or record for longer"},
        "threads were looked at %.0f times a second, not %u: their totals hold, but short waits are coarser",
        (double)self->ticks * NS_PER_SECOND / (double)elapsed, recorder_settings(self->process.recorder)->wall_hz);
}

static void drop_ended_threads(struct wall_image *self)
{
    size_t kept = 0;
    map_clear(&self->by_tid);
    map_clear(&self->by_id);
    VEC_FOREACH (thread, &self->threads) {
        if (thread->has_ended) {
            wall_account_deinit(&thread->account);
            continue;
        }
        self->threads.items[kept] = *thread;
        index_thread(self, kept++);
    }
    self->threads.count = kept;
}

static void thread_end(void *own, struct image *image, uint32_t thread, int64_t time)
{
    (void)image;
    map_put(&((struct wall_image *)own)->said_ends, thread, (uint64_t)time);
}

/* Returns when the thread ended. The time that the runtime reported is used if there is one. */
static int64_t end_of(const struct wall_image *self, const struct wall_thread *thread)
{
    struct recorder *recorder = self->process.recorder;
    if (thread->said_end == 0)
        return thread->missed - (thread->missed - thread->last_seen) / 2;
    return thread->missed - MAX(recorder_time(recorder, (uint64_t)thread->missed) - thread->said_end, 0);
}

static void image_checkpoint(void *own, struct image *image, bool last)
{
    (void)image;
    struct wall_image *self = own;
    take_observations(self, last);
    if (last)
        report_low_rate(self);
    self->process.throttled = quotas_read_throttled(&self->quotas);
    VEC_FOREACH (thread, &self->threads) {
        map_get(&self->said_ends, thread->account.thread, (uint64_t *)&thread->said_end);
        if (thread->activity.state != THREAD_RUNNING)
            wall_account_pass(&thread->account, thread->activity,
                              thread->has_ended ? end_of(self, thread) : self->watched_until);
        wall_account_settle(&thread->account, last || thread->has_ended);
    }
    lock_account_settle(&self->locks, self->watched_until, last);
    map_clear(&self->said_ends);
    drop_ended_threads(self);
}

static void image_end(void *own, struct image *image)
{
    (void)image;
    struct wall_image *self = own;
    struct wall_collector *collector = self->collector;
    pthread_mutex_lock(&collector->lock);
    size_t index = 0;
    while (collector->watchers.items[index] != &self->watcher)
        index++;
    collector->watchers.items[index] = VEC_LAST(&collector->watchers);
    collector->watchers.count--;
    wall_watcher_deinit(&self->watcher);
    pthread_mutex_unlock(&collector->lock);

    watch_cancel(self->timer);
    VEC_FOREACH (thread, &self->threads)
        wall_account_deinit(&thread->account);
    vec_deinit(&self->threads);
    map_deinit(&self->by_tid);
    map_deinit(&self->by_id);
    map_deinit(&self->said_ends);
    quotas_deinit(&self->quotas);
    lock_account_deinit(&self->locks);
    free(self);
}

static struct error *start(struct recorder *recorder, void **state)
{
    if (recorder_settings(recorder)->wall_hz == 0)
        return NULL;
    CLEANUP(close) int own = schedule_open(getpid(), gettid());
    struct schedule schedule;
    if (!schedule_read(own, &schedule) || schedule.turns == 0) {
        report_unavailable(recorder, "there is no /proc/PID/schedstat", "use a kernel with CONFIG_SCHED_INFO");
        return NULL;
    }
    struct wall_collector *collector = xcalloc(1, sizeof *collector);
    pthread_mutex_init(&collector->lock, NULL);
    pthread_cond_init(&collector->changed, NULL);
    *state = collector;
    return NULL;
}

static void finish(void *state)
{
    struct wall_collector *collector = state;
    pthread_mutex_lock(&collector->lock);
    collector->is_finished = true;
    pthread_cond_signal(&collector->changed);
    pthread_mutex_unlock(&collector->lock);
    if (collector->has_thread)
        pthread_join(collector->thread, NULL);
    vec_deinit(&collector->watchers);
    remote_files_deinit(&collector->shared.files);
    free(collector);
}

const struct collector collector_wall = {
    .start = start,
    .image_begin = image_begin,
    .record = record,
    .cpu = cpu,
    .thread_end = thread_end,
    .image_checkpoint = image_checkpoint,
    .image_end = image_end,
    .finish = finish,
};
