#include "record/perf/event_sampler.h"

#include <errno.h>
#include <glob.h>
#include <sys/ioctl.h>

#include "base/text.h"
#include "base/units.h"

enum {
    LARGEST_RING = 16 << 20,
    SMALLEST_STACK = 8 << 10,
    LARGEST_STACK = 60 << 10,
    /* A sample takes the whole room for its stack, however little it fills. Page faults come by the hundred thousand in
     * a second, so the room is chosen to let a ring outlast a wait for the CPU. */
    SAMPLES_IN_RING = 256,
    SHORT_PERIOD = 8, /* below this, a sample gets a quarter of that room */
    LEAST_UNSEEN_FAULTS = 2048,
};

/* The default periods are primes, so that the samples do not fall in step with a loop.
 *
 * The kernel's event for all page faults comes before the fault is handled. The two used here come after it, when the
 * page is there and its size is known. */
static const struct event_kind {
    enum source source;
    uint32_t type;
    uint64_t config, default_period;
} KINDS[] = {
    {SOURCE_PAGE_FAULTS, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN, 31},
    {SOURCE_PAGE_FAULTS, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ, 31},
    {SOURCE_CONTEXT_SWITCHES, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, 1},
    {SOURCE_CYCLES, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, 10000019},
    {SOURCE_INSTRUCTIONS, PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, 10000019},
    {SOURCE_CACHE_MISSES, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, 50021},
    {SOURCE_BRANCH_MISSES, PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES, 50021},
};

static const char *name_of(const struct event_stream *stream)
{
    return built_in_sources[stream->source].name;
}

/* ---- Opening ---- */

static struct error *explain_refusal(const struct event_stream *stream, int failure)
{
    bool is_missing = failure == ENOENT || failure == EOPNOTSUPP || failure == ENODEV || failure == EINVAL;
    if (stream && stream->request.type == PERF_TYPE_HARDWARE && is_missing)
        return error_hint(
            error_new(STATUS_FAILED, "--event %s: the kernel has no hardware counter that can sample it (%s)",
                      name_of(stream), strerror(failure)),
            "Most virtual machines have none. The events page-faults and context-switches need none, nor does --cpu.");
    return error_remedy(error_new(failure == EACCES || failure == EPERM ? STATUS_NOT_PERMITTED : STATUS_FAILED,
                                  "--event: the kernel refuses perf events (%s)", strerror(failure)),
                        perf_remedy(failure));
}

/* Tries the event on the recorder itself, which also finds out what the kernel allows. */
static struct error *add_stream(struct event_sampler *sampler, struct event_stream stream)
{
    bool from_exec = stream.request.from_exec;
    stream.request.from_exec = true; /* which keeps it switched off */
    CLEANUP(close) int trial = perf_ring_follow(&sampler->queue.rings.items[0], 0, &stream.request);
    if (trial < 0)
        return explain_refusal(&stream, errno);
    stream.request.from_exec = from_exec;
    /* A switch happens in the kernel, so an event that is confined to user code would never fire. */
    if (stream.source == SOURCE_CONTEXT_SWITCHES && !stream.request.with_kernel) {
        stream.request.config = PERF_COUNT_SW_DUMMY;
        stream.request.reports_switches = true;
        stream.request.period = 1;
    }
    VEC_PUSH(&sampler->streams, stream);
    return NULL;
}

static struct error *add_event(struct event_sampler *sampler, const struct event_setting *event,
                               struct perf_request request)
{
    uint32_t usual_stack = request.stack_size;
    for (const struct event_kind *kind = KINDS; kind < KINDS + COUNT_OF(KINDS); kind++) {
        if (kind->source != event->source)
            continue;
        request.type = kind->type;
        request.config = kind->config;
        request.period = event->period ? event->period : kind->default_period;
        request.with_kernel = true;
        if (kind->source == SOURCE_PAGE_FAULTS && request.period < SHORT_PERIOD)
            request.stack_size = MAX(usual_stack / 4, SMALLEST_STACK);
        TRY(add_stream(sampler, (struct event_stream){event->source, request}));
    }
    const struct event_stream *stream = &VEC_LAST(&sampler->streams);
    CLEANUP(free) char *key = xformat("setting.%s", name_of(stream));
    store_provenance_number(recorder_store(sampler->recorder), key, (int64_t)stream->request.period);
    return NULL;
}

struct error *event_sampler_init(struct event_sampler *sampler, struct recorder *recorder)
{
    const struct record_settings *settings = recorder_settings(recorder);
    *sampler = (struct event_sampler){.recorder = recorder, .has_page_sizes = perf_has_page_sizes()};
    bool is_run = settings->mode == RECORD_RUN;
    /* A process without the runtime needs further rings for its CPU samples. */
    bool shares_rings = settings->runtime.cpu_hz && (!is_run || recorder_subject_is_outside(recorder));
    size_t size = perf_queue_open_rings(&sampler->queue, LARGEST_RING, shares_rings ? 2 : 1);
    if (!size)
        return explain_refusal(NULL, errno);
    VEC_FOREACH (ring, &sampler->queue.rings)
        ring->has_page_sizes = sampler->has_page_sizes;

    struct perf_request request = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .period = 1,
                                   .stack_size =
                                       (uint32_t)MIN(MAX(size / SAMPLES_IN_RING, SMALLEST_STACK), LARGEST_STACK),
                                   .from_exec = is_run,
                                   .threads_only = !is_run || !settings->follow,
                                   .counts_lost = true};
    struct event_stream news = {SOURCE_LIMIT, request};
    news.request.reports_processes = true;
    TRY(add_stream(sampler, news));
    for (size_t i = 0; i < settings->events.count; i++)
        TRY(add_event(sampler, &settings->events.items[i], request));
    perf_queue_start(&sampler->queue);
    return NULL;
}

void event_sampler_deinit(struct event_sampler *sampler)
{
    VEC_FOREACH (descriptor, &sampler->descriptors)
        close(descriptor->fd);
    vec_deinit(&sampler->descriptors);
    vec_deinit(&sampler->streams);
    map_deinit(&sampler->stream_of_id);
    perf_queue_deinit(&sampler->queue);
}

struct following {
    struct event_sampler *sampler;
    pid_t pid;
};

static bool follow_thread(void *context, pid_t tid)
{
    const struct following *following = context;
    struct event_sampler *sampler = following->sampler;
    for (uint32_t stream = 0; stream < sampler->streams.count; stream++) {
        VEC_FOREACH (ring, &sampler->queue.rings) {
            int fd = perf_ring_follow(ring, tid, &sampler->streams.items[stream].request);
            if (fd < 0)
                return errno == ESRCH; /* it has ended meanwhile */
            VEC_PUSH(&sampler->descriptors, (struct event_descriptor){fd, following->pid, stream, perf_event_id(fd)});
            map_put(&sampler->stream_of_id, VEC_LAST(&sampler->descriptors).id, stream);
        }
    }
    return true;
}

bool event_sampler_follow(struct event_sampler *sampler, pid_t pid)
{
    return remote_visit_threads(pid, follow_thread, &(struct following){sampler, pid});
}

static void add_totals(struct perf_totals *sum, int fd)
{
    struct perf_totals totals = perf_event_totals(fd);
    sum->counted += totals.counted;
    sum->lost += totals.lost;
}

void event_sampler_release(struct event_sampler *sampler, pid_t pid)
{
    size_t kept = 0;
    VEC_FOREACH (descriptor, &sampler->descriptors) {
        if (descriptor->pid != pid) {
            sampler->descriptors.items[kept++] = *descriptor;
            continue;
        }
        add_totals(&sampler->streams.items[descriptor->stream].closed, descriptor->fd);
        map_remove(&sampler->stream_of_id, descriptor->id);
        close(descriptor->fd);
    }
    sampler->descriptors.count = kept;
}

struct event_stream *event_sampler_stream(struct event_sampler *sampler, const struct perf_record *record)
{
    uint64_t index;
    return map_get(&sampler->stream_of_id, record->event, &index) ? &sampler->streams.items[index] : NULL;
}

void event_sampler_stop(struct event_sampler *sampler)
{
    VEC_FOREACH (descriptor, &sampler->descriptors)
        ioctl(descriptor->fd, PERF_EVENT_IOC_DISABLE, 0);
}

/* ---- What is missing ---- */

static struct perf_totals totals_of(const struct event_sampler *sampler, const struct event_stream *stream)
{
    struct perf_totals totals = stream->closed;
    VEC_FOREACH (descriptor, &sampler->descriptors)
        if (&sampler->streams.items[descriptor->stream] == stream)
            add_totals(&totals, descriptor->fd);
    return totals;
}

static void report_loss(struct event_sampler *sampler, struct event_stream *stream)
{
    /* Before Linux 6.0 only the rings count losses, and any of them may have been this event's. */
    uint64_t lost = stream->request.counts_lost ? totals_of(sampler, stream).lost : sampler->lost_by_rings;
    bool is_counted_already = !stream->request.counts_lost && stream[-1].source == stream->source;
    if (lost <= stream->reported_lost || is_counted_already)
        return;
    CLEANUP(free)
    char *remedy = stream->request.reports_switches
                       ? xstrdup("raise `ulimit -l`")
                       : xformat("sample less often, with --event %s:%llu, or raise `ulimit -l`", name_of(stream),
                                 (unsigned long long)stream->request.period * 10 + 1);
    struct store_notice notice = {"lost-event-samples", name_of(stream), remedy, true, lost - stream->reported_lost};
    recorder_notice(sampler->recorder, NULL, &notice, "samples of %s were lost because the kernel's buffer was full",
                    name_of(stream));
    stream->reported_lost = lost;
}

/* A ring tells of a loss only with its next record, so the events are asked at the end in any case. */
void event_sampler_report_losses(struct event_sampler *sampler, bool last)
{
    if (!last && sampler->lost_by_rings == sampler->reported_by_rings)
        return;
    sampler->reported_by_rings = sampler->lost_by_rings;
    VEC_FOREACH (stream, &sampler->streams)
        if (stream->source != SOURCE_LIMIT)
            report_loss(sampler, stream);
}

/* Each thread counts down to its next sample on each CPU, and what it has counted by its end is never sampled. */
static void report_unsampled(struct event_sampler *sampler, const struct event_stream *stream)
{
    struct perf_totals totals = totals_of(sampler, stream);
    uint64_t period = stream->request.period;
    uint64_t explained = (stream->sampled + stream->reported_lost) * period;
    uint64_t tolerated = MAX(totals.counted / 20, 4 * period * sampler->queue.rings.count);
    if (period == 1 || totals.counted <= explained + tolerated)
        return;
    CLEANUP(free)
    char *remedy =
        xformat("sample more often, with --event %s:%llu", name_of(stream), (unsigned long long)MAX(period / 10, 1));
    recorder_notice(sampler->recorder, NULL, &(struct store_notice){"unsampled-events", name_of(stream), remedy, true},
                    "%s of the %s were not sampled: they fell in threads that had too few for a sample",
                    format_percent(percent_of((int64_t)(totals.counted - explained), (int64_t)totals.counted)).text,
                    name_of(stream));
}

/* Pages of such sizes fill several entries of a page table, and the kernel reports the size of one entry. */
static bool has_middle_sized_pages(void)
{
    glob_t found = {0};
    glob("/sys/kernel/mm/transparent_hugepage/hugepages-*kB/enabled", 0, NULL, &found);
    char text[64];
    long largest = remote_read_text(text, sizeof text, "/sys/kernel/mm/transparent_hugepage/hpage_pmd_size")
                       ? strtol(text, NULL, 10)
                       : 0;
    bool has_some = false;
    for (size_t i = 0; i < found.gl_pathc; i++)
        has_some |= strtol(strrchr(found.gl_pathv[i], '-') + 1, NULL, 10) * 1024 < largest &&
                    remote_read_text(text, sizeof text, "%s", found.gl_pathv[i]) && !strstr(text, "[never]");
    globfree(&found);
    return has_some;
}

static void report_fault_gaps(struct event_sampler *sampler, const struct event_stream *minor, uint64_t by_kernel)
{
    const char *name = name_of(minor);
    uint64_t counted = totals_of(sampler, minor).counted + totals_of(sampler, minor + 1).counted;
    if (by_kernel > counted + MAX(by_kernel / 10, LEAST_UNSEEN_FAULTS))
        recorder_notice(
            sampler->recorder, NULL,
            &(struct store_notice){"unseen-faults", name,
                                   minor->request.with_kernel
                                       ? "the metric `mapped` shows where such memory is mapped"
                                       : "with kernel.perf_event_paranoid at 1, those in read() and the like are seen",
                                   true},
            "%s of the page faults have no stack: the kernel took them for the program, as it does for %s",
            format_percent(percent_of((int64_t)(by_kernel - counted), (int64_t)by_kernel)).text,
            minor->request.with_kernel ? "MAP_POPULATE and mlock()" : "read(), exec, MAP_POPULATE and mlock()");
    if (!sampler->has_page_sizes || has_middle_sized_pages())
        recorder_notice(sampler->recorder, NULL, &(struct store_notice){"huge-pages", name},
                        "huge pages blur `faulted`: this kernel does not report the size of each, so they may count "
                        "as %s",
                        format_size(getpagesize()).text);
    else if (sampler->saw_huge_page && minor->request.period > 1)
        recorder_notice(sampler->recorder, NULL,
                        &(struct store_notice){"huge-pages", name, "--event page-faults:1 counts each one"},
                        "huge pages blur `faulted`: one sample stands for %llu of them",
                        (unsigned long long)minor->request.period);
}

void event_sampler_report_gaps(struct event_sampler *sampler, uint64_t faults_by_kernel)
{
    VEC_FOREACH (stream, &sampler->streams) {
        if (stream->source == SOURCE_LIMIT)
            continue;
        const char *name = name_of(stream);
        bool is_hardware = stream->request.type == PERF_TYPE_HARDWARE;
        if (is_hardware && sampler->throttled)
            recorder_notice(sampler->recorder, NULL,
                            &(struct store_notice){"perf-throttled", name, "give --event a longer period", true,
                                                   sampler->throttled},
                            "the kernel paused the sampling of %s because the rate was too high", name);
        else
            report_unsampled(sampler, stream);
        if (is_hardware && !stream->request.with_kernel)
            recorder_notice(sampler->recorder, NULL,
                            &(struct store_notice){"perf-user-only", name, "set kernel.perf_event_paranoid to 1"},
                            "%s in the kernel are not counted: kernel.perf_event_paranoid allows user code only", name);
        if (stream->request.reports_switches)
            recorder_notice(sampler->recorder, NULL,
                            &(struct store_notice){"switches-without-stacks", name,
                                                   "set kernel.perf_event_paranoid to 1; --wall shows where threads "
                                                   "wait without it"},
                            "every context switch is counted for its thread, but kernel.perf_event_paranoid allows "
                            "them no stacks");
        if (stream->source == SOURCE_PAGE_FAULTS && stream->request.config == PERF_COUNT_SW_PAGE_FAULTS_MIN)
            report_fault_gaps(sampler, stream, faults_by_kernel);
    }
}
