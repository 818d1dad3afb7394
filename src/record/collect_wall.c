/* --wall: looks at every thread from outside at random instants, and never signals or stops one.
 *
 * A thread that has not run since the last look is where it was. One that stays so is set aside as idle and costs
 * nothing more: the process's CPU clock is the sum of its threads' to the nanosecond, so as long as the other threads
 * explain it, no idle thread has run and no new one has started. */
#include <errno.h>

#include "base/clock.h"
#include "base/hash.h"
#include "record/wall_look.h"

enum {
    LOOKS_BEFORE_IDLE = 8,
    MAX_KEPT_DESCRIPTORS = 128,
    REST_PER_WORK = 3, /* the recorder spends at most a quarter of its time on a process */
};
#define CENSUS_PERIOD (10 * NS_PER_SECOND) /* of looks at idle threads too, should the clocks have drifted apart */

struct wall_collector {
    struct remote_files files;
    struct look_scratch scratch;
    size_t kept_descriptors;
};

struct wall_thread {
    pid_t tid;
    int schedule_fd; /* -1 unless it is kept open */
    struct schedule schedule;
    struct activity activity;
    unsigned still_looks;
    bool is_new, has_ended;
    struct wall_account account;
};

typedef VEC(struct wall_thread *) thread_vec;

struct wall_image {
    struct wall_collector *collector;
    struct remote_process process;
    struct wall_books books;
    struct quotas quotas;
    struct watch *timer;

    thread_vec active, idle; /* the idle ones in the order that they became so */
    thread_vec ended;        /* until the next checkpoint has their last CPU samples */
    struct map by_tid;       /* of the live ones, and of a main thread that lingers as a zombie */
    struct map by_id;        /* in the table `thread` */

    clockid_t cpu_clock;
    bool has_cpu_clock;
    int64_t explained_cpu; /* of the threads as last read, and of those that have ended */

    int64_t previous, now; /* the last two ticks */
    int64_t last_census, usual_work;
    uint64_t ticks;
    bool was_forbidden;
};

static void release_descriptor(struct wall_image *self, struct wall_thread *thread)
{
    if (thread->schedule_fd >= 0) {
        close(TAKE_FD(thread->schedule_fd));
        self->collector->kept_descriptors--;
    }
}

static void report_forbidden(struct wall_image *self)
{
    if (self->was_forbidden)
        return;
    self->was_forbidden = true;
    const char *remedy =
        remote_kernel_setting("yama/ptrace_scope", 0) > 0
            ? "kernel.yama.ptrace_scope restricts it: use `sonde run`, set it to 0, or have CAP_SYS_PTRACE"
            : "a process that is another user's, or is not dumpable, needs CAP_SYS_PTRACE";
    recorder_notice(self->books.recorder, self->process.image,
                    &(struct record_notice){"wall-forbidden", "wall", remedy, .warning = true},
                    "waits have their length but no stack or kind: the kernel forbids reading this process's threads");
}

/* A change is taken to have come half way between two looks. */
static void account_change(struct wall_image *self, struct wall_thread *thread, struct activity activity,
                           const struct schedule *schedule)
{
    struct schedule change = {.cpu = schedule->cpu - thread->schedule.cpu,
                              .delay = schedule->delay - thread->schedule.delay};
    int64_t gap = self->now - self->previous;
    self->explained_cpu += change.cpu;
    if (thread->is_new && self->ticks == 0)
        change = (struct schedule){0}; /* from before the recording */
    if (!thread->is_new)
        wall_account_pass(&thread->account, thread->activity, self->now - gap / 2);
    else if (activity.state != THREAD_RUNNING)
        wall_account_pass(&thread->account, thread->activity,
                          MIN(thread->account.until + change.cpu + change.delay, self->now));
    wall_account_sight(&thread->account, activity, &change, gap);
    wall_account_pass(&thread->account, activity, self->now);
    thread->activity = activity;
    thread->schedule = *schedule;
    thread->still_looks = 0;
    thread->is_new = false;
}

/* False if the thread has ended. */
static bool look_through(struct wall_image *self, struct wall_thread *thread, int schedule_fd)
{
    struct schedule schedule;
    if (!schedule_read(schedule_fd, &schedule) || schedule.cpu < thread->schedule.cpu)
        return false;
    if (thread->activity.state != THREAD_RUNNING && schedule.turns == thread->schedule.turns &&
        schedule.cpu == thread->schedule.cpu) {
        thread->still_looks++;
        return true;
    }
    struct activity activity;
    enum look_result result =
        wall_look(&self->process, thread->tid, schedule_fd, &self->collector->scratch, &schedule, &activity);
    if (result == LOOK_FORBIDDEN)
        report_forbidden(self);
    if (result != LOOK_GONE)
        account_change(self, thread, activity, &schedule);
    return result != LOOK_GONE;
}

static void end_thread(struct wall_image *self, struct wall_thread *thread)
{
    wall_account_pass(&thread->account, thread->activity, self->previous);
    if (thread->activity.state != THREAD_RUNNING)
        wall_account_pass(&thread->account, thread->activity, self->now - (self->now - self->previous) / 2);
    release_descriptor(self, thread);
    thread->has_ended = true;
    if (thread->tid != image_pid(self->process.image))
        map_remove(&self->by_tid, (uint64_t)thread->tid);
    VEC_PUSH(&self->ended, thread);
}

static void look(struct wall_image *self, struct wall_thread *thread)
{
    if (thread->schedule_fd < 0) {
        thread->schedule_fd = schedule_open(image_pid(self->process.image), thread->tid);
        if (thread->schedule_fd < 0 && errno != ENOENT && errno != ESRCH)
            return; /* out of descriptors: the counters will tell at a later look */
        self->collector->kept_descriptors += thread->schedule_fd >= 0;
    }
    if (!look_through(self, thread, thread->schedule_fd))
        end_thread(self, thread);
    else if (thread->still_looks >= LOOKS_BEFORE_IDLE || self->collector->kept_descriptors > MAX_KEPT_DESCRIPTORS)
        release_descriptor(self, thread);
}

static bool is_idle(const struct wall_image *self, const struct wall_thread *thread)
{
    return self->has_cpu_clock && thread->still_looks >= LOOKS_BEFORE_IDLE;
}

/* Takes from `threads` those that have ended or belong in `others`. */
static void regroup(struct wall_image *self, thread_vec *threads, thread_vec *others)
{
    size_t kept = 0;
    VEC_FOREACH (thread, threads) {
        if ((*thread)->has_ended)
            continue;
        if (is_idle(self, *thread) == (threads == &self->idle))
            threads->items[kept++] = *thread;
        else
            VEC_PUSH(others, *thread);
    }
    threads->count = kept;
}

static void add_thread(struct wall_image *self, pid_t tid)
{
    struct wall_thread *thread = xmalloc(sizeof *thread);
    *thread = (struct wall_thread){.tid = tid, .schedule_fd = -1, .is_new = true};
    uint32_t id = image_thread_by_tid(self->process.image, tid);
    wall_account_init(&thread->account, &self->books, id, self->now - (self->now - self->previous) / 2);
    map_put(&self->by_id, id, (uintptr_t)thread);
    look(self, thread);
    if (!thread->has_ended)
        VEC_PUSH(&self->active, thread);
}

static void find_new_threads(struct wall_image *self)
{
    CLEANUP(vec_deinit) tid_vec tids = {0};
    remote_list_threads(image_pid(self->process.image), &tids);
    VEC_FOREACH (tid, &tids) {
        bool is_new;
        map_slot(&self->by_tid, (uint64_t)*tid, &is_new);
        if (is_new)
            add_thread(self, *tid);
    }
}

static void look_at_process(struct wall_image *self)
{
    /* Read before the threads are, the clock can exceed their sum only through one that was not read. */
    int64_t process_cpu = self->has_cpu_clock ? clock_read_ns(self->cpu_clock) : INT64_MAX;
    bool is_census = self->ticks == 0 || process_cpu == 0 || self->now - self->last_census >= CENSUS_PERIOD;
    size_t ended = self->ended.count;
    VEC_FOREACH (thread, &self->active)
        look(self, *thread);
    if (is_census || process_cpu > self->explained_cpu) {
        for (size_t i = self->idle.count; i-- > 0 && (is_census || process_cpu > self->explained_cpu);)
            look(self, self->idle.items[i]);
        if (is_census || process_cpu > self->explained_cpu || self->ended.count > ended) {
            find_new_threads(self);
            if (self->has_cpu_clock)
                self->explained_cpu = is_census ? process_cpu : MAX(self->explained_cpu, process_cpu);
        }
        regroup(self, &self->idle, &self->active);
    }
    regroup(self, &self->active, &self->idle);
    if (is_census)
        self->last_census = self->now;
}

/* Gaps vary from half a period to one and a half, so that looks cannot fall in step with the program. */
static void tick(void *context)
{
    struct wall_image *self = context;
    if (!image_is_running(self->process.image))
        return;
    self->previous = self->now;
    self->now = (int64_t)recorder_now();
    int64_t cpu_before = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    look_at_process(self);
    int64_t work = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
    self->ticks++;

    int64_t period = self->books.period;
    int64_t gap = period / 2 + (int64_t)(hash_u64((uint64_t)self->now) % (uint64_t)period);
    /* A tick that had to read symbols says nothing about the next. */
    self->usual_work = MIN(work, 2 * self->usual_work + NS_PER_US);
    int64_t left = gap - ((int64_t)recorder_now() - self->now);
    watch_set_period(self->timer, (uint64_t)MAX(left, REST_PER_WORK * self->usual_work + NS_PER_US));
}

static void *image_begin(void *state, struct image *image)
{
    struct recorder *recorder = image_recorder(image);
    struct wall_image *self = xcalloc(1, sizeof *self);
    self->collector = state;
    self->now = (int64_t)recorder_now();
    self->books = (struct wall_books){
        .recorder = recorder, .period = NS_PER_SECOND / recorder_settings(recorder)->wall_hz, .started = self->now};
    self->has_cpu_clock = clock_getcpuclockid(image_pid(image), &self->cpu_clock) == 0;
    remote_process_init(&self->process, image, &self->collector->files);
    quotas_init(&self->quotas, image_pid(image));
    self->timer = recorder_watch_timer(recorder, MIN((uint64_t)self->books.period, NS_PER_MS), tick, self);
    return self;
}

static void cpu(void *own, struct image *image, struct store_key key, uint64_t time)
{
    struct wall_image *self = own;
    uint64_t thread;
    if (map_get(&self->by_id, key.thread, &thread)) {
        wall_account_cpu_sample(&((struct wall_thread *)(uintptr_t)thread)->account, key.stack, (int64_t)time);
        return;
    }
    key.phase = 0; /* as for waits */
    store_add(recorder_store(image_recorder(image)), key,
              &(struct store_counters){.wall = (int64_t)time, .wall_samples = 1});
}

static void free_threads(struct wall_image *self, thread_vec *threads)
{
    VEC_FOREACH (thread, threads) {
        uint64_t current;
        if (map_get(&self->by_id, (*thread)->account.thread, &current) && current == (uintptr_t)*thread)
            map_remove(&self->by_id, (*thread)->account.thread);
        release_descriptor(self, *thread);
        wall_account_deinit(&(*thread)->account);
        free(*thread);
    }
    vec_deinit(threads);
}

static void settle(thread_vec *threads, int64_t until, bool last)
{
    VEC_FOREACH (thread, threads) {
        if (!(*thread)->has_ended && (*thread)->activity.state != THREAD_RUNNING)
            wall_account_pass(&(*thread)->account, (*thread)->activity, until);
        wall_account_settle(&(*thread)->account, last);
    }
}

static void report_low_rate(const struct wall_image *self)
{
    int64_t wanted = (self->now - self->books.started) / self->books.period;
    if (self->now - self->books.started < NS_PER_SECOND || (int64_t)self->ticks > wanted / 2)
        return;
    recorder_notice(self->books.recorder, self->process.image,
                    &(struct record_notice){"wall-rate", "wall", .remedy = "lower --wall, or record for longer"},
                    "threads were looked at %d times a second, not %u: their totals hold, but short waits are coarser",
                    (int)((int64_t)self->ticks * NS_PER_SECOND / (self->now - self->books.started)),
                    recorder_settings(self->books.recorder)->wall_hz);
}

static void image_checkpoint(void *own, struct image *image, bool last)
{
    (void)image;
    struct wall_image *self = own;
    int64_t until = self->now;
    if (last) {
        until += MIN(((int64_t)recorder_now() - self->now), self->books.period);
        report_low_rate(self);
    }
    self->books.throttled = quotas_read_throttled(&self->quotas);
    settle(&self->active, until, last);
    settle(&self->idle, until, last);
    settle(&self->ended, until, true);
    free_threads(self, &self->ended);
}

static void image_end(void *own, struct image *image)
{
    (void)image;
    struct wall_image *self = own;
    watch_cancel(self->timer);
    free_threads(self, &self->active);
    free_threads(self, &self->idle);
    free_threads(self, &self->ended);
    map_deinit(&self->by_tid);
    map_deinit(&self->by_id);
    quotas_deinit(&self->quotas);
    remote_process_deinit(&self->process);
    free(self);
}

static struct error *start(struct recorder *recorder, void **state)
{
    if (recorder_settings(recorder)->wall_hz == 0)
        return NULL;
    CLEANUP(close) int own = schedule_open(getpid(), gettid());
    struct schedule schedule;
    if (schedule_read(own, &schedule) && schedule.turns > 0)
        *state = xcalloc(1, sizeof(struct wall_collector));
    else
        recorder_notice(
            recorder, NULL,
            &(struct record_notice){"wall-unavailable", "wall", "use a kernel with CONFIG_SCHED_INFO", .warning = true},
            "waits were not recorded: this kernel has no /proc/PID/schedstat");
    return NULL;
}

static void finish(void *state)
{
    struct wall_collector *collector = state;
    remote_files_deinit(&collector->files);
    free(collector);
}

const struct collector collector_wall = {
    .start = start,
    .image_begin = image_begin,
    .cpu = cpu,
    .image_checkpoint = image_checkpoint,
    .image_end = image_end,
    .finish = finish,
};
