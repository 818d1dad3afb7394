#include "record/wall/wall_watcher.h"

#include <errno.h>

#include "base/clock.h"
#include "base/hash.h"

enum {
    LOOKS_BEFORE_IDLE = 8,
    MAX_KEPT_DESCRIPTORS = 128,
    REST_PER_WORK = 3, /* a process takes at most a quarter of the watching thread's time */
};
/* Idle threads are read this often all the same, in case the clocks have drifted apart. */
#define CENSUS_PERIOD (10 * NS_PER_SECOND)

void observations_deinit(observation_vec *observations)
{
    VEC_FOREACH (observation, observations)
        free(observation->look.stack.frames);
    vec_deinit(observations);
}

void wall_watcher_init(struct wall_watcher *watcher, struct watcher_shared *shared, struct image *image, int64_t period)
{
    *watcher = (struct wall_watcher){.shared = shared,
                                     .period = period,
                                     .now = clock_monotonic_ns(),
                                     .image_started = (int64_t)image_started(image)};
    watcher->has_cpu_clock = clock_getcpuclockid(image_pid(image), &watcher->cpu_clock) == 0;
    remote_process_init(&watcher->process, image, &shared->files);
}

static void release_descriptor(struct wall_watcher *self, struct watched_thread *thread)
{
    if (thread->schedule_fd >= 0) {
        close(TAKE_FD(thread->schedule_fd));
        self->shared->kept_descriptors--;
    }
}

void wall_watcher_deinit(struct wall_watcher *watcher)
{
    VEC_FOREACH (thread, &watcher->active)
        release_descriptor(watcher, thread);
    vec_deinit(&watcher->active);
    vec_deinit(&watcher->idle);
    map_deinit(&watcher->known_tids);
    observations_deinit(&watcher->observations);
    lock_watch_deinit(&watcher->locks);
    remote_process_deinit(&watcher->process);
}

static struct observation *note(struct wall_watcher *self, const struct watched_thread *thread,
                                enum observation_kind kind)
{
    VEC_PUSH(&self->observations,
             (struct observation){.kind = kind, .tid = thread->tid, .previous = self->previous, .now = self->now});
    return &VEC_LAST(&self->observations);
}

/* The recorder may have heard of the image late. The first look then stands for all the time that the thread can have
 * been blocked since the image began. */
static int64_t blocked_since(const struct wall_watcher *self, pid_t tid, const struct schedule *schedule)
{
    int64_t busy = schedule->cpu + schedule->delay;
    int64_t since = probe_birth(tid) + busy;
    return MIN(MAX(since, self->image_started), self->now);
}

/* Returns false if the thread has ended. A CPU time that has fallen is that of a new thread with the same id. */
static bool note_any_change(struct wall_watcher *self, struct watched_thread *thread)
{
    struct schedule schedule;
    if (!schedule_read(thread->schedule_fd, &schedule) || schedule.cpu < thread->schedule.cpu)
        return false;
    if (thread->is_blocked && schedule.turns == thread->schedule.turns && schedule.cpu == thread->schedule.cpu) {
        thread->still_looks++;
        return true;
    }
    struct look look;
    if (!wall_look(&self->process, thread->tid, thread->schedule_fd, &self->shared->scratch, &schedule, &look))
        return false;

    struct observation *observation = note(self, thread, thread->is_seen ? OBSERVATION_CHANGE : OBSERVATION_FIRST);
    observation->look = look;
    observation->lock_place = lock_watch_note(&self->locks, &self->process, thread->tid, &look);
    if (self->ticks == 0) /* the counters may be from before the recording */
        observation->born = look.state == THREAD_RUNNING ? self->now : blocked_since(self, thread->tid, &schedule);
    else
        observation->change = (struct schedule){.cpu = schedule.cpu - thread->schedule.cpu,
                                                .delay = schedule.delay - thread->schedule.delay};
    if (self->ticks > 0 && !thread->is_seen)
        observation->born =
            MIN(self->now - (self->now - self->previous) / 2, self->now - schedule.cpu - schedule.delay);
    self->explained_cpu += schedule.cpu - thread->schedule.cpu;
    thread->schedule = schedule;
    thread->still_looks = 0;
    thread->is_seen = true;
    thread->is_blocked = look.state != THREAD_RUNNING;
    return true;
}

static void look_at_thread(struct wall_watcher *self, struct watched_thread *thread)
{
    pid_t pid = image_pid(self->process.image);
    if (thread->schedule_fd < 0) {
        thread->schedule_fd = schedule_open(pid, thread->tid);
        if (thread->schedule_fd < 0 && errno != ENOENT && errno != ESRCH)
            return; /* Descriptors have run out. The counters will give the time at a later look. */
        self->shared->kept_descriptors += thread->schedule_fd >= 0;
    }
    if (!note_any_change(self, thread)) {
        thread->has_ended = self->saw_an_end = true;
        lock_watch_note(&self->locks, &self->process, thread->tid, NULL);
        if (thread->is_seen)
            note(self, thread, OBSERVATION_END);
        if (thread->tid != pid)
            map_remove(&self->known_tids, (uint64_t)thread->tid);
    }
    if (thread->has_ended || thread->still_looks >= LOOKS_BEFORE_IDLE ||
        self->shared->kept_descriptors > MAX_KEPT_DESCRIPTORS)
        release_descriptor(self, thread);
}

/* Takes from `threads` those that have ended or belong in `others`. */
static void regroup(const struct wall_watcher *self, watched_vec *threads, watched_vec *others)
{
    size_t kept = 0;
    VEC_FOREACH (thread, threads) {
        bool is_idle = self->has_cpu_clock && thread->still_looks >= LOOKS_BEFORE_IDLE;
        if (thread->has_ended)
            continue;
        if (is_idle == (threads == &self->idle))
            threads->items[kept++] = *thread;
        else
            VEC_PUSH(others, *thread);
    }
    threads->count = kept;
}

static void find_new_threads(struct wall_watcher *self)
{
    CLEANUP(vec_deinit) tid_vec tids = {0};
    remote_list_threads(image_pid(self->process.image), &tids);
    VEC_FOREACH (tid, &tids) {
        bool is_new;
        map_slot(&self->known_tids, (uint64_t)*tid, &is_new);
        if (is_new) {
            VEC_PUSH(&self->active, (struct watched_thread){.tid = *tid, .schedule_fd = -1});
            look_at_thread(self, &VEC_LAST(&self->active));
        }
    }
}

static void look_at_process(struct wall_watcher *self)
{
    /* The process's clock is read before those of its threads. It can then exceed their sum only if a thread that was
     * not read has run. */
    int64_t process_cpu = self->has_cpu_clock ? clock_read_ns(self->cpu_clock) : 0;
    bool is_census = self->ticks == 0 || process_cpu == 0 || self->now - self->last_census >= CENSUS_PERIOD;
    self->saw_an_end = false;
    VEC_FOREACH (thread, &self->active)
        look_at_thread(self, thread);
    if (is_census || process_cpu > self->explained_cpu) {
        for (size_t i = self->idle.count; i-- > 0 && (is_census || process_cpu > self->explained_cpu);)
            look_at_thread(self, &self->idle.items[i]);
        if (is_census || process_cpu > self->explained_cpu || self->saw_an_end) {
            find_new_threads(self);
            self->explained_cpu = is_census ? process_cpu : MAX(self->explained_cpu, process_cpu);
        }
        regroup(self, &self->idle, &self->active);
    }
    regroup(self, &self->active, &self->idle);
    if (is_census)
        self->last_census = self->now;
}

void wall_watcher_tick(struct wall_watcher *watcher)
{
    watcher->previous = watcher->now;
    watcher->now = clock_monotonic_ns();
    int64_t cpu_before = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    look_at_process(watcher);
    lock_watch_tick(&watcher->locks, &watcher->process, &watcher->shared->scratch, watcher->now,
                    watcher->now - watcher->previous);
    watcher->ticks++;

    /* One costly tick, such as the first to read a library's CFI, says little about the next. */
    int64_t work = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
    watcher->usual_work = MIN(work, 2 * watcher->usual_work + 10 * NS_PER_US);

    /* Gaps vary from half a period to one and a half, so that looks cannot fall in step with the program. */
    int64_t gap = watcher->period / 2 + (int64_t)(hash_u64((uint64_t)watcher->now) % (uint64_t)watcher->period);
    watcher->due = watcher->now + MAX(gap, (1 + REST_PER_WORK) * watcher->usual_work);
}
