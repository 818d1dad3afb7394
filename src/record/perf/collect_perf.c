/* CPU stacks of a process that has no runtime: the kernel copies registers and stack at each tick of a perf event, and
 * the recorder walks the copy. The process gets no signal and is never stopped. */
#include <errno.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "record/perf/perf_queue.h"
#include "record/remote/remote_arch.h"
#include "record/remote/remote_walk.h"

enum {
    LARGEST_RING = 4 << 20,
    SMALLEST_RING = 512 << 10,       /* what the kernel grants every user for each CPU */
    LOCKED_MEMORY_BUDGET = 64 << 20, /* for all CPUs, unless that makes the rings smaller still */
    LARGEST_STACK = 60 << 10,
    MIN_SAMPLES_IN_RING = 16,
    MAX_THREAD_LISTINGS = 16,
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

static void take_sample(struct perf_image *self, uint32_t ring, struct cursor record)
{
    struct image *image = self->process.image;
    pid_t pid = (pid_t)cursor_u32(&record);
    pid_t tid = (pid_t)cursor_u32(&record);
    uint64_t time = cursor_u64(&record);
    uint64_t event = cursor_u64(&record);
    if (pid != image_pid(image))
        return;
    uint64_t *first_event = map_slot(&self->event_of_thread, map_pair(ring, (uint32_t)tid), NULL);
    if (*first_event != 0 && *first_event != event)
        return;
    *first_event = event;

    struct remote_stack stack = {.ending = REMOTE_INCOMPLETE, .frames = self->collector->frames};
    if (cursor_u64(&record) == PERF_SAMPLE_REGS_ABI_64) {
        struct remote_sample sample = {0};
        const uint64_t *words =
            cursor_bytes(&record, sizeof *words * (size_t)__builtin_popcountll(arch_perf_register_mask));
        cursor_u64(&record); /* the room for the stack */
        sample.stack = record.at;
        sample.stack_size = record.left;
        if (!record.failed) {
            arch_regs_from_perf(words, &sample.regs);
            self->process.viewer = tid;
            remote_walk(&self->process, &sample, &stack);
        }
    }
    struct store_key key = {.thread = image_thread_by_tid(image, tid), .stack = remote_stack_save(image, &stack)};
    image_add_cpu(image, key, self->request.period);
    image_time_sample(image, key, self->request.period, time);
}

static void take_mapping(struct perf_image *self, struct cursor record)
{
    pid_t pid = (pid_t)cursor_u32(&record);
    cursor_u32(&record); /* the thread */
    struct remote_mapping mapping = {.start = cursor_u64(&record)};
    mapping.end = mapping.start + cursor_u64(&record);
    mapping.offset = cursor_u64(&record);
    cursor_u64(&record); /* the device */
    mapping.inode = cursor_u64(&record);
    cursor_bytes(&record, 2 * sizeof(uint64_t)); /* the inode's generation, protection and flags */
    mapping.path = (char *)cursor_string(&record);
    if (pid == image_pid(self->process.image) && !record.failed)
        remote_add_mapping(&self->process, &mapping);
}

static void take_exec(struct perf_image *self, struct cursor record)
{
    if ((pid_t)cursor_u32(&record) != image_pid(self->process.image))
        return;
    self->has_execed = !self->request.from_exec;
    self->request.from_exec = false;
    if (self->has_execed)
        image_note_exec(self->process.image);
}

static void take_exit(struct perf_image *self, struct cursor record)
{
    pid_t pid = (pid_t)cursor_u32(&record);
    cursor_u32(&record); /* the parent */
    pid_t tid = (pid_t)cursor_u32(&record);
    cursor_u32(&record);
    if (pid != image_pid(self->process.image))
        return;
    bool was_sampled = false;
    for (uint32_t ring = 0; ring < self->queue.rings.count; ring++)
        was_sampled |= map_remove(&self->event_of_thread, map_pair(ring, (uint32_t)tid));
    if (was_sampled)
        image_thread_ended(self->process.image, tid, cursor_u64(&record));
}

static void take_record(struct perf_image *self, struct cursor *records)
{
    uint32_t ring = (uint32_t)cursor_u64(records);
    struct perf_event_header header;
    cursor_read(records, sizeof header, &header);
    size_t size = header.size - sizeof header;
    struct cursor record = cursor_over(cursor_bytes(records, size), size);
    switch (header.type) {
    case PERF_RECORD_SAMPLE:
        take_sample(self, ring, record);
        break;
    case PERF_RECORD_MMAP2:
        take_mapping(self, record);
        break;
    case PERF_RECORD_COMM:
        if (header.misc & PERF_RECORD_MISC_COMM_EXEC)
            take_exec(self, record);
        break;
    case PERF_RECORD_EXIT:
        take_exit(self, record);
        break;
    case PERF_RECORD_LOST:
        cursor_u64(&record); /* the event */
        self->lost += cursor_u64(&record);
        remote_read_mappings(&self->process); /* news of a mapping may be among the lost */
        break;
    case PERF_RECORD_THROTTLE:
        self->throttled++;
        break;
    default:
        break;
    }
}

static void drain(void *context)
{
    struct perf_image *self = context;
    CLEANUP(buffer_deinit) struct buffer taken = perf_queue_take(&self->queue);
    for (struct cursor records = cursor_over(taken.data, taken.length); records.left > 0 && !self->has_execed;)
        take_record(self, &records);
}

static bool open_rings(struct perf_image *self)
{
    long cpu_count = sysconf(_SC_NPROCESSORS_CONF);
    struct rlimit locked = {.rlim_cur = RLIM_INFINITY};
    if (geteuid() != 0)
        getrlimit(RLIMIT_MEMLOCK, &locked);
    size_t size = LARGEST_RING;
    while (size > SMALLEST_RING && size * (size_t)cpu_count > MIN(locked.rlim_cur, LOCKED_MEMORY_BUDGET))
        size /= 2;

    for (int cpu = 0; cpu < cpu_count; cpu++) {
        struct perf_ring ring;
        if (perf_ring_open(&ring, cpu, size)) {
            VEC_PUSH(&self->queue.rings, ring);
            size = ring.size;
        } else if (errno != ENODEV) { /* the CPU is offline */
            return false;
        }
    }
    self->request.stack_size = (uint32_t)MIN(size / MIN_SAMPLES_IN_RING, LARGEST_STACK);
    return self->queue.rings.count > 0;
}

static bool follow_thread(struct perf_image *self, pid_t tid)
{
    VEC_FOREACH (ring, &self->queue.rings) {
        int event = perf_ring_follow(ring, tid, &self->request);
        if (event < 0)
            return errno == ESRCH; /* it has ended meanwhile */
        VEC_PUSH(&self->events, event);
    }
    return true;
}

/* Threads started by one that is followed inherit its events, but those not yet followed may start more meanwhile. */
static bool follow_threads(struct perf_image *self)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    CLEANUP(map_deinit) struct map followed = {0};
    CLEANUP(vec_deinit) tid_vec tids = {0};
    for (int listing = 0; listing < MAX_THREAD_LISTINGS; listing++) {
        size_t before = followed.count;
        remote_list_threads(image_pid(self->process.image), &tids);
        VEC_FOREACH (tid, &tids) {
            bool is_new;
            map_slot(&followed, (uint64_t)*tid, &is_new);
            if (is_new && !follow_thread(self, *tid))
                return false;
        }
        if (followed.count == before)
            break;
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
    self->request = (struct perf_request){.period = NS_PER_SECOND / settings->runtime.cpu_hz,
                                          .from_exec = is_first && settings->mode == RECORD_RUN,
                                          .with_kernel = true,
                                          .threads_only = true,
                                          .counts_lost = true};
    remote_process_init(&self->process, image, &collector->files);
    if (!open_rings(self) || !follow_threads(self)) {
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
        lost += perf_event_lost(*event);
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
