/* CPU stacks of a process that has no runtime: the kernel copies registers and stack at each tick of a perf event, and
 * the recorder walks the copy. The process gets no signal and is never stopped. */
#include <errno.h>

#include "base/clock.h"
#include "record/perf/perf_queue.h"
#include "record/perf/perf_records.h"

enum {
    LARGEST_RING = 4 << 20,
    LARGEST_STACK = 60 << 10,
    MIN_SAMPLES_IN_RING = 16,
};
#define DRAIN_PERIOD (20 * NS_PER_MS)

struct perf_collector {
    size_t image_count;
    struct remote_files files;
    struct remote_frame frames[REMOTE_MAX_DEPTH];
};

struct perf_image {
    struct perf_collector *collector;
    struct remote_process process;
    struct perf_request request;
    struct perf_queue queue;
    /* From ring and tid to an event's id. A thread that starts while threads are being listed may both inherit an event
     * and be given one; only the first that is heard from counts. */
    struct map event_of_thread;
    VEC(int) events;
    struct watch *timer;
    bool has_execed;
    uint64_t lost, reported_lost, throttled;
};

static void take_sample(struct perf_image *self, const struct perf_record *record)
{
    struct image *image = self->process.image;
    uint64_t *first_event = map_slot(&self->event_of_thread, map_pair(record->ring, (uint32_t)record->tid), NULL);
    if (*first_event != 0 && *first_event != record->event)
        return;
    *first_event = record->event;

    struct remote_stack stack = {.frames = self->collector->frames};
    perf_record_walk(record, &self->process, &stack);
    struct store_key key = {.thread = image_thread_by_tid(image, record->tid),
                            .stack = remote_stack_save(image, &stack)};
    image_add_cpu(image, key, self->request.period);
    image_time_sample(image, key, self->request.period, record->time);
}

static void take_exec(struct perf_image *self)
{
    self->has_execed = !self->request.from_exec;
    self->request.from_exec = false;
    if (self->has_execed)
        image_note_exec(self->process.image);
}

static void take_exit(struct perf_image *self, const struct perf_record *record)
{
    bool was_sampled = false;
    for (uint32_t ring = 0; ring < self->queue.rings.count; ring++)
        was_sampled |= map_remove(&self->event_of_thread, map_pair(ring, (uint32_t)record->tid));
    if (was_sampled)
        image_thread_ended(self->process.image, record->tid, record->time);
}

static void take_record(struct perf_image *self, const struct perf_record *record)
{
    if (record->kind == PERF_LOSS) {
        self->lost += record->lost;
        remote_read_mappings(&self->process); /* news of a mapping may be among the lost */
    }
    self->throttled += record->kind == PERF_THROTTLE;
    if (record->pid != image_pid(self->process.image))
        return;
    if (record->kind == PERF_SAMPLE)
        take_sample(self, record);
    else if (record->kind == PERF_MAPPING)
        remote_add_mapping(&self->process, &record->mapping);
    else if (record->kind == PERF_EXEC)
        take_exec(self);
    else if (record->kind == PERF_EXIT)
        take_exit(self, record);
}

static void drain(void *context)
{
    struct perf_image *self = context;
    CLEANUP(buffer_deinit) struct buffer taken = perf_queue_take(&self->queue);
    struct perf_record record;
    for (struct cursor rest = cursor_over(taken.data, taken.length);
         !self->has_execed && perf_record_next(&rest, false, &record);)
        take_record(self, &record);
}

static bool open_rings(struct perf_image *self, const struct record_settings *settings)
{
    size_t size = perf_queue_open_rings(&self->queue, LARGEST_RING, settings->events.count ? 2 : 1);
    self->request.stack_size = (uint32_t)MIN(size / MIN_SAMPLES_IN_RING, LARGEST_STACK);
    return size > 0;
}

static bool follow_thread(void *context, pid_t tid)
{
    struct perf_image *self = context;
    VEC_FOREACH (ring, &self->queue.rings) {
        int event = perf_ring_follow(ring, tid, &self->request);
        if (event < 0)
            return errno == ESRCH; /* it has ended meanwhile */
        VEC_PUSH(&self->events, event);
    }
    return true;
}

static void image_end(void *own, struct image *image)
{
    (void)image;
    struct perf_image *self = own;
    watch_cancel(self->timer);
    VEC_FOREACH (event, &self->events)
        close(*event);
    vec_deinit(&self->events);
    perf_queue_deinit(&self->queue);
    map_deinit(&self->event_of_thread);
    remote_process_deinit(&self->process);
    free(self);
}

static void *image_begin(void *state, struct image *image)
{
    struct recorder *recorder = image_recorder(image);
    const struct record_settings *settings = recorder_settings(recorder);
    struct perf_collector *collector = state;
    bool is_first = collector->image_count++ == 0; /* a launched program is then still held before its exec */
    if (image_header(image))
        return NULL;

    struct perf_image *self = xcalloc(1, sizeof *self);
    self->collector = collector;
    self->request = (struct perf_request){.type = PERF_TYPE_SOFTWARE,
                                          .config = PERF_COUNT_SW_TASK_CLOCK,
                                          .reports_processes = true,
                                          .period = NS_PER_SECOND / settings->runtime.cpu_hz,
                                          .from_exec = is_first && settings->mode == RECORD_RUN,
                                          .with_kernel = true,
                                          .threads_only = true,
                                          .counts_lost = true};
    remote_process_init(&self->process, image, &collector->files);
    if (!open_rings(self, settings) || !remote_visit_threads(image_pid(image), follow_thread, self)) {
        int failure = errno;
        recorder_notice(recorder, image,
                        &(struct store_notice){"perf-refused", "cpu", perf_remedy(failure), .warning = true},
                        "no CPU stacks: a process without the runtime is sampled through perf events, which the kernel "
                        "refused (%s)",
                        strerror(failure));
        image_end(self, image);
        return NULL;
    }

    if (!self->request.from_exec)
        remote_read_mappings(&self->process);
    perf_queue_start(&self->queue);
    self->timer = recorder_watch_timer(recorder, DRAIN_PERIOD, drain, self);
    image_set_cpu_source(image, "perf", settings->runtime.cpu_hz);
    if (!self->request.with_kernel)
        recorder_notice(recorder, image,
                        &(struct store_notice){"perf-user-only", "cpu",
                                               .remedy = "set kernel.perf_event_paranoid to 1, or load the runtime"},
                        "time in the kernel has no stacks: kernel.perf_event_paranoid allows sampling user code only");
    return self;
}

/* A ring tells of a loss only with its next record, and a process that has ended makes no more. */
static uint64_t count_lost(const struct perf_image *self)
{
    uint64_t lost = 0;
    VEC_FOREACH (event, &self->events)
        lost += perf_event_totals(*event).lost;
    return lost;
}

static void image_checkpoint(void *own, struct image *image, bool last)
{
    struct perf_image *self = own;
    struct recorder *recorder = image_recorder(image);
    drain(self);
    if (last && !self->has_execed)
        self->lost = MAX(self->lost, count_lost(self));
    if (self->lost > self->reported_lost)
        recorder_notice(recorder, image,
                        &(struct store_notice){"lost-cpu-samples", "cpu", "lower --cpu, or raise `ulimit -l`",
                                               .warning = true, .count = self->lost - self->reported_lost},
                        "CPU samples were lost because the kernel's buffer was full");
    if (self->throttled)
        recorder_notice(recorder, image,
                        &(struct store_notice){"perf-throttled", "cpu",
                                               "lower --cpu, or raise kernel.perf_event_max_sample_rate",
                                               .warning = true, .count = self->throttled},
                        "the kernel paused sampling because the rate was too high");
    self->reported_lost = self->lost;
    self->throttled = 0;
}

static struct error *start(struct recorder *recorder, void **state)
{
    if (recorder_settings(recorder)->runtime.cpu_hz > 0)
        *state = xcalloc(1, sizeof(struct perf_collector));
    return NULL;
}

static void finish(void *state)
{
    struct perf_collector *collector = state;
    remote_files_deinit(&collector->files);
    free(collector);
}

const struct collector collector_perf = {
    .start = start,
    .image_begin = image_begin,
    .image_checkpoint = image_checkpoint,
    .image_end = image_end,
    .finish = finish,
};
