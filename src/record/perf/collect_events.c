/* Samples page faults and other perf events, with or without the runtime. The kernel copies registers and stack at each
 * sample, and the recorder walks the copy.
 *
 * A launched program gets its events before its exec, and every thread and process below it inherits them. Any other
 * process gets them when its image begins, and passes them on to its threads alone. */
#include <errno.h>
#include <signal.h>

#include "base/clock.h"
#include "record/perf/event_process.h"
#include "record/perf/event_sampler.h"

#define DRAIN_PERIOD (20 * NS_PER_MS)
/* A process that has gone on this long without an image is taken to have no runtime. */
#define IMAGE_PATIENCE NS_PER_SECOND

struct event_collector {
    struct recorder *recorder;
    struct event_sampler sampler;
    struct remote_files files;
    struct watch *timer;
    bool is_inherited;
    VEC(struct event_process *) processes;
    struct map process_of_pid; /* the latest with that pid */
    /* From a thread, a ring and a stream to an event's id. A thread that starts while threads are being listed may both
     * inherit an event and be given one; only the first that is heard from counts. */
    struct map event_of_thread;
    uint64_t faults_of_gone;
    struct remote_frame frames[REMOTE_MAX_DEPTH];
};

struct event_image {
    struct event_collector *collector;
    struct event_process *process;
};

static struct event_process *find_process(const struct event_collector *self, pid_t pid)
{
    uint64_t process = 0;
    map_get(&self->process_of_pid, (uint64_t)pid, &process);
    return (struct event_process *)(uintptr_t)process;
}

static struct event_process *add_process(struct event_collector *self, pid_t pid, const struct event_process *parent,
                                         uint64_t started)
{
    struct event_process *earlier = find_process(self, pid);
    if (earlier)
        earlier->has_gone = true;
    struct event_process *process = event_process_create(self->recorder, &self->files, pid, parent, started);
    VEC_PUSH(&self->processes, process);
    map_put(&self->process_of_pid, (uint64_t)pid, (uintptr_t)process);
    return process;
}

/* ---- Records ---- */

/* A sample stands for `period` events of this size, and was taken with the chance 1 / period. */
static void add_weighted(int64_t *sum, double *variance, uint64_t size, uint64_t period)
{
    *sum += (int64_t)(size * period);
    *variance += (double)size * (double)size * (double)period * (double)(period - 1);
}

static void count_sample(struct store_counters *counters, const struct event_stream *stream, uint64_t page_size)
{
#define COUNT(name, size) add_weighted(&counters->name, &counters->name##_var, size, stream->request.period)
    switch (stream->source) {
    case SOURCE_PAGE_FAULTS:
        COUNT(page_faults, 1);
        COUNT(faulted, page_size ? page_size : (uint64_t)getpagesize());
        break;
    case SOURCE_CONTEXT_SWITCHES:
        COUNT(context_switches, 1);
        break;
    case SOURCE_CYCLES:
        COUNT(cycles, 1);
        break;
    case SOURCE_INSTRUCTIONS:
        COUNT(instructions, 1);
        break;
    case SOURCE_CACHE_MISSES:
        COUNT(cache_misses, 1);
        break;
    default:
        COUNT(branch_misses, 1);
        break;
    }
#undef COUNT
}

static uint64_t thread_key(const struct event_collector *self, pid_t tid, size_t ring, size_t stream)
{
    return map_pair((uint32_t)tid, (uint32_t)(ring * self->sampler.streams.count + stream));
}

static bool is_duplicate(struct event_collector *self, const struct perf_record *record,
                         const struct event_stream *stream)
{
    if (self->is_inherited)
        return false;
    size_t index = (size_t)(stream - self->sampler.streams.items);
    uint64_t *first = map_slot(&self->event_of_thread, thread_key(self, record->tid, record->ring, index), NULL);
    *first = *first ? *first : record->event;
    return *first != record->event;
}

static void forget_thread(struct event_collector *self, pid_t tid)
{
    for (size_t ring = 0; ring < self->sampler.queue.rings.count; ring++)
        for (size_t stream = 0; stream < self->sampler.streams.count; stream++)
            map_remove(&self->event_of_thread, thread_key(self, tid, ring, stream));
}

static bool is_in_runtime(struct event_process *process, const struct perf_record *record)
{
    const struct remote_mapping *mapping =
        record->has_registers ? remote_find_mapping(&process->remote, record->sample.regs.pc) : NULL;
    return mapping && mapping->is_sonde;
}

static void take_sample(struct event_collector *self, struct event_process *process, const struct perf_record *record)
{
    struct event_stream *stream = event_sampler_stream(&self->sampler, record);
    if (!stream || stream->source == SOURCE_LIMIT)
        return;
    stream->sampled++;
    if (is_duplicate(self, record, stream))
        return;
    if (record->kind != PERF_SAMPLE) {
        const char *marker = record->kind == PERF_YIELD ? "[switch: waiting]" : "[switch: preempted]";
        count_sample(event_process_counters(process, record->tid, NULL, marker), stream, 0);
        return;
    }
    process->remote.viewer = record->tid;
    if (process->may_lack_mappings)
        remote_read_mappings(&process->remote);
    process->may_lack_mappings = false;
    /* What the runtime does for itself is not the program's, but a switch may fall anywhere. */
    if (stream->source != SOURCE_CONTEXT_SWITCHES && is_in_runtime(process, record))
        return;
    struct remote_stack stack = {.frames = self->frames};
    perf_record_walk(record, &process->remote, &stack);
    self->sampler.saw_huge_page |= record->page_size > (uint64_t)getpagesize();
    count_sample(event_process_counters(process, record->tid, &stack, NULL), stream, record->page_size);
}

static void take_record(struct event_collector *self, const struct perf_record *record)
{
    self->sampler.throttled += record->kind == PERF_THROTTLE;
    if (record->kind == PERF_LOSS) {
        self->sampler.lost_by_rings += record->lost;
        VEC_FOREACH (process, &self->processes)
            (*process)->may_lack_mappings = true;
    }
    if (record->kind == PERF_OTHER || record->kind == PERF_LOSS || record->kind == PERF_THROTTLE || record->pid <= 0)
        return;
    struct event_process *process = find_process(self, record->pid);
    bool takes_children = self->is_inherited && recorder_settings(self->recorder)->follow;
    bool is_new_process = record->kind == PERF_FORK && record->pid == record->tid;
    if (takes_children && (is_new_process || !process)) /* the news of its fork may have been lost */
        process =
            add_process(self, record->pid, is_new_process ? find_process(self, record->parent) : NULL, record->time);
    if (!process)
        return;
    process->last_seen = record->time;
    if (record->kind == PERF_SAMPLE || record->kind == PERF_YIELD || record->kind == PERF_PREEMPTION)
        take_sample(self, process, record);
    else
        event_process_take_news(process, record);
    if (record->kind == PERF_EXIT && !self->is_inherited)
        forget_thread(self, record->tid);
}

static void drain(void *context)
{
    struct event_collector *self = context;
    CLEANUP(buffer_deinit) struct buffer taken = perf_queue_take(&self->sampler.queue);
    struct perf_record record;
    for (struct cursor rest = cursor_over(taken.data, taken.length);
         perf_record_next(&rest, self->sampler.has_page_sizes, &record);)
        take_record(self, &record);
}

/* ---- Images ---- */

/* Minor and major faults are the 8th and 10th fields after the name. */
static void read_kernel_faults(struct event_process *process)
{
    char text[1024];
    if (!event_is_wanted(&recorder_settings(process->recorder)->events, SOURCE_PAGE_FAULTS) ||
        !remote_read_text(text, sizeof text, "/proc/%d/stat", (int)process->pid))
        return;
    const char *field = strrchr(text, ')');
    uint64_t faults = 0;
    for (int i = 1; field && i <= 10; i++) {
        field = strchr(field + 1, ' ');
        faults += field && (i == 8 || i == 10) ? strtoull(field, NULL, 10) : 0;
    }
    process->faults = MAX(process->faults, faults);
}

static struct event_process *follow(struct event_collector *self, struct image *image)
{
    pid_t pid = image_pid(image);
    if (!event_sampler_follow(&self->sampler, pid)) {
        int failure = errno;
        event_sampler_release(&self->sampler, pid);
        const struct event_settings *events = &recorder_settings(self->recorder)->events;
        for (size_t i = 0; i < events->count; i++) {
            const char *name = built_in_sources[events->items[i].source].name;
            recorder_notice(
                self->recorder, image, &(struct store_notice){"perf-refused", name, perf_remedy(failure), true},
                "no %s of %s: the kernel refused the perf events (%s)", name, image_name(image), strerror(failure));
        }
        return NULL;
    }
    struct event_process *process = add_process(self, pid, NULL, image_started(image));
    process->may_lack_mappings = !remote_read_mappings(&process->remote);
    read_kernel_faults(process);
    process->earlier_faults = process->faults;
    return process;
}

static void *image_begin(void *state, struct image *image)
{
    struct event_collector *self = state;
    drain(self);
    struct event_process *process = find_process(self, image_pid(image));
    if (process && process->image)
        process = NULL;
    if (!process)
        process =
            self->is_inherited ? add_process(self, image_pid(image), NULL, image_started(image)) : follow(self, image);
    if (!process)
        return NULL;
    event_process_begin_image(process, image);
    /* A launched program without the runtime has its image from before the exec that starts it. */
    if (self->is_inherited && !image_header(image) && !process->exec_times.count)
        process->execs_before_image = 1;
    struct event_image *own = xmalloc(sizeof *own);
    *own = (struct event_image){self, process};
    return own;
}

static void image_checkpoint(void *own, struct image *image, bool last)
{
    struct event_image *self = own;
    if (image_is_running(image))
        read_kernel_faults(self->process);
    drain(self->collector);
    if (last)
        event_process_end_image(self->process);
    else
        event_process_save(self->process);
}

static void image_end(void *own, struct image *image)
{
    (void)image;
    struct event_image *self = own;
    self->process->image = NULL;
    free(self);
}

/* ---- The recording ---- */

static void remove_process(struct event_collector *self, struct event_process *process)
{
    if (find_process(self, process->pid) == process) {
        map_remove(&self->process_of_pid, (uint64_t)process->pid);
        if (!self->is_inherited)
            event_sampler_release(&self->sampler, process->pid);
    }
    self->faults_of_gone += process->faults - process->earlier_faults;
    event_process_destroy(process);
}

/* A process that was gone at the previous checkpoint has announced every image that it will ever have. */
static void settle_processes(struct event_collector *self, bool last)
{
    size_t kept = 0;
    VEC_FOREACH (entry, &self->processes) {
        struct event_process *process = *entry;
        if (!process->image && (process->has_gone || last)) {
            bool runs_on = !process->has_gone && kill(process->pid, 0) == 0;
            if (self->is_inherited)
                event_process_save_alone(process, runs_on ? "detached" : "unknown");
            remove_process(self, process);
            continue;
        }
        uint64_t since = process->exec_times.count ? VEC_LAST(&process->exec_times) : process->started;
        if (!process->image && kill(process->pid, 0) != 0 && errno == ESRCH)
            process->has_gone = true;
        else if (!process->image && self->is_inherited && recorder_now() - since > IMAGE_PATIENCE)
            event_process_save_alone(process, NULL);
        self->processes.items[kept++] = process;
    }
    self->processes.count = kept;
}

static void checkpoint(void *state, bool last)
{
    struct event_collector *self = state;
    if (last)
        event_sampler_stop(&self->sampler);
    drain(self);
    settle_processes(self, last);
    event_sampler_report_losses(&self->sampler, last);
    bool has_whole_tree = self->is_inherited && recorder_settings(self->recorder)->follow;
    if (last)
        event_sampler_report_gaps(
            &self->sampler, MAX(self->faults_of_gone, has_whole_tree ? recorder_reaped_faults(self->recorder) : 0));
}

static void finish(void *state)
{
    struct event_collector *self = state;
    watch_cancel(self->timer);
    VEC_FOREACH (process, &self->processes)
        event_process_destroy(*process);
    vec_deinit(&self->processes);
    map_deinit(&self->process_of_pid);
    map_deinit(&self->event_of_thread);
    event_sampler_deinit(&self->sampler);
    remote_files_deinit(&self->files);
    free(self);
}

static struct error *set_up(struct event_collector *self)
{
    TRY(event_sampler_init(&self->sampler, self->recorder));
    self->timer = recorder_watch_timer(self->recorder, DRAIN_PERIOD, drain, self);
    if (!self->is_inherited)
        return NULL;
    pid_t pid = recorder_subject_pid(self->recorder);
    if (!event_sampler_follow(&self->sampler, pid)) {
        int failure = errno;
        return error_remedy(error_errno(STATUS_FAILED, "--event: the kernel refuses perf events"),
                            perf_remedy(failure));
    }
    add_process(self, pid, NULL, recorder_now());
    return NULL;
}

static struct error *start(struct recorder *recorder, void **state)
{
    const struct record_settings *settings = recorder_settings(recorder);
    if (!settings->events.count)
        return NULL;
    struct event_collector *self = xcalloc(1, sizeof *self);
    self->recorder = recorder;
    self->is_inherited = settings->mode == RECORD_RUN;
    struct error *error = set_up(self);
    if (error)
        finish(self);
    else
        *state = self;
    return error;
}

const struct collector collector_events = {
    .start = start,
    .image_begin = image_begin,
    .image_checkpoint = image_checkpoint,
    .image_end = image_end,
    .checkpoint = checkpoint,
    .finish = finish,
};
