#include "record/perf/perf_ring.h"

#include <errno.h>
#include <sched.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "record/remote/remote_arch.h"
#include "record/remote/remote_process.h"

enum {
    MIN_RING_SIZE = 128 * 1024
};

/* Parts of the kernel's interface that the headers of an older system lack. The kernel that runs may still have them.
 */
enum {
    READ_FORMAT_LOST = 1 << 4,  /* PERF_FORMAT_LOST, from Linux 6.0 */
    SAMPLE_PAGE_SIZE = 1 << 22, /* PERF_SAMPLE_DATA_PAGE_SIZE, from Linux 5.11 */
    FLAG_INHERIT_THREAD = 35,   /* the position of the bit field inherit_thread, from Linux 5.13 */
};

/* The bit fields fill the word that follows `read_format`. */
static void set_flag(struct perf_event_attr *attr, unsigned position)
{
    unsigned char *flags = (unsigned char *)attr + offsetof(struct perf_event_attr, read_format) + sizeof(uint64_t);
    flags[position / 8] |= 1U << position % 8;
}

static struct perf_event_attr software_event(uint64_t config)
{
    return (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof(struct perf_event_attr),
                                    .config = config,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1,
                                    .use_clockid = 1,
                                    .clockid = CLOCK_MONOTONIC};
}

static int open_event(const struct perf_event_attr *attr, pid_t tid, int cpu)
{
    return (int)syscall(SYS_perf_event_open, attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

bool perf_ring_open(struct perf_ring *ring, int cpu, size_t size)
{
    for (; size >= MIN_RING_SIZE; size /= 2) {
        struct perf_event_attr attr = software_event(PERF_COUNT_SW_DUMMY);
        attr.watermark = 1;
        attr.wakeup_watermark = (uint32_t)(size / 8);
        CLEANUP(close) int fd = open_event(&attr, 0, cpu);
        if (fd < 0)
            return false;
        void *page = mmap(NULL, size + (size_t)getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (page != MAP_FAILED) {
            *ring = (struct perf_ring){.cpu = cpu, .fd = TAKE_FD(fd), .page = page, .size = size};
            return true;
        }
    }
    errno = ENOMEM;
    return false;
}

bool perf_ring_open_once(struct perf_ring *ring, pid_t tid)
{
    const size_t size = 64 << 10;
    struct perf_event_attr attr = software_event(PERF_COUNT_SW_CPU_CLOCK);
    attr.sample_period = 10000; /* nanoseconds, the least that the kernel takes */
    attr.sample_type = PERF_SAMPLE_FIELDS;
    attr.sample_regs_user = arch_perf_register_mask;
    attr.sample_stack_user = size / 2;
    attr.wakeup_events = attr.disabled = 1;
    attr.exclude_kernel = 0;
    CLEANUP(close) int fd = open_event(&attr, tid, -1);
    attr.exclude_kernel = 1;
    if (fd < 0)
        fd = open_event(&attr, tid, -1);
    void *page = mmap(NULL, size + (size_t)getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        return false;
    ioctl(fd, PERF_EVENT_IOC_REFRESH, 1);
    *ring = (struct perf_ring){.cpu = -1, .fd = TAKE_FD(fd), .page = page, .size = size};
    return true;
}

void perf_ring_close(struct perf_ring *ring)
{
    munmap(ring->page, ring->size + (size_t)getpagesize());
    close(ring->fd);
}

bool perf_has_page_sizes(void)
{
    struct perf_event_attr attr = software_event(PERF_COUNT_SW_DUMMY);
    attr.sample_type = SAMPLE_PAGE_SIZE;
    CLEANUP(close) int fd = open_event(&attr, 0, -1);
    return fd >= 0;
}

static int open_request(pid_t tid, const struct perf_ring *ring, const struct perf_request *request)
{
    struct perf_event_attr attr = software_event(request->config);
    attr.type = request->type;
    attr.sample_period = request->period;
    attr.sample_type = PERF_SAMPLE_FIELDS | (ring->has_page_sizes ? SAMPLE_PAGE_SIZE : 0);
    attr.sample_regs_user = arch_perf_register_mask;
    attr.sample_stack_user = request->stack_size;
    attr.read_format = request->counts_lost ? READ_FORMAT_LOST : 0;
    attr.sample_id_all = 1;
    attr.exclude_kernel = !request->with_kernel;
    attr.inherit = 1;
    attr.disabled = attr.enable_on_exec = request->from_exec;
    attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = request->reports_processes;
    attr.context_switch = request->reports_switches;
    if (request->threads_only)
        set_flag(&attr, FLAG_INHERIT_THREAD);
    return open_event(&attr, tid, ring->cpu);
}

int perf_ring_follow(const struct perf_ring *ring, pid_t tid, struct perf_request *request)
{
    CLEANUP(close) int fd = open_request(tid, ring, request);
    if (fd < 0 && errno == EINVAL && request->counts_lost) { /* before Linux 6.0 */
        request->counts_lost = false;
        fd = open_request(tid, ring, request);
    }
    if (fd < 0 && errno == EINVAL && request->threads_only) { /* before Linux 5.13 */
        request->threads_only = false;
        fd = open_request(tid, ring, request);
    }
    if (fd < 0 && errno == EACCES && request->with_kernel) {
        request->with_kernel = false;
        fd = open_request(tid, ring, request);
    }
    return fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) == 0 ? TAKE_FD(fd) : -1;
}

struct perf_totals perf_event_totals(int event)
{
    struct perf_totals totals = {0};
    return read(event, &totals, sizeof totals) > 0 ? totals : (struct perf_totals){0};
}

uint64_t perf_event_id(int event)
{
    uint64_t id = 0;
    ioctl(event, PERF_EVENT_IOC_ID, &id);
    return id;
}

/* From `offset` bytes into the next record, which may wrap around the ring's end. */
static void copy_out(const struct perf_ring *ring, size_t offset, void *out, size_t size)
{
    const char *data = (const char *)ring->page + ring->page->data_offset;
    size_t start = (ring->page->data_tail + offset) % ring->size;
    size_t first = MIN(size, ring->size - start);
    memcpy(out, data + start, first);
    memcpy((char *)out + first, data, size - first);
}

bool perf_ring_peek(const struct perf_ring *ring, uint64_t *time)
{
    /* Pairs with the kernel's release of the head: the records before it are whole. */
    if (__atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE) == ring->page->data_tail)
        return false;
    struct perf_event_header header;
    copy_out(ring, 0, &header, sizeof header);
    bool is_sample = header.type == PERF_RECORD_SAMPLE;
    copy_out(ring, is_sample ? sizeof header + sizeof(uint64_t) : header.size - 2 * sizeof(uint64_t), time,
             sizeof *time);
    return true;
}

/* A sample with registers goes on with the room for its stack, that many bytes, and how many of them are filled. That
 * last word ends at `end`. */
static size_t used_size(const struct perf_ring *ring, size_t end)
{
    size_t words_before_stack = 5 + (size_t)__builtin_popcountll(arch_perf_register_mask);
    size_t stack = sizeof(struct perf_event_header) + words_before_stack * sizeof(uint64_t);
    uint64_t filled;
    if (end < stack + sizeof filled)
        return end;
    copy_out(ring, end - sizeof filled, &filled, sizeof filled);
    return stack + MIN(filled, end - sizeof filled - stack) / sizeof filled * sizeof filled;
}

void perf_ring_take(struct perf_ring *ring, struct buffer *out)
{
    struct perf_event_header header;
    copy_out(ring, 0, &header, sizeof header);
    uint64_t next = ring->page->data_tail + header.size;
    bool is_sample = header.type == PERF_RECORD_SAMPLE;
    size_t trailer = is_sample && ring->has_page_sizes ? sizeof(uint64_t) : 0;
    size_t end = header.size - trailer;
    size_t used = is_sample ? used_size(ring, end) : end;
    header.size = (uint16_t)(used + trailer);
    buffer_append(out, &header, sizeof header);
    copy_out(ring, sizeof header, buffer_extend(out, used - sizeof header), used - sizeof header);
    copy_out(ring, end, buffer_extend(out, trailer), trailer);
    /* Pairs with the kernel's read of the tail: it reuses the space only after the copy. */
    __atomic_store_n(&ring->page->data_tail, next, __ATOMIC_RELEASE);
}

const char *perf_remedy(int failure)
{
    switch (failure) {
    case EACCES:
        if (remote_kernel_setting("perf_event_paranoid", 0) > 2)
            return "the setting kernel.perf_event_paranoid forbids them: lower it with `sysctl "
                   "kernel.perf_event_paranoid=2`";
        return "be the process's owner; one that has changed its user, or is not dumpable, needs CAP_PERFMON";
    case EPERM:
        return "a seccomp filter or a security module forbids perf_event_open, as in containers: grant CAP_PERFMON";
    case EMFILE:
        return "each thread takes a descriptor for each CPU: raise the limit with `ulimit -Hn`";
    case ENOMEM:
        return "raise kernel.perf_event_mlock_kb or `ulimit -l`";
    default:
        return "use a kernel with CONFIG_PERF_EVENTS";
    }
}

struct error *perf_explain_refusal(pid_t pid)
{
    struct perf_ring ring;
    int failure = EMFILE; /* if one event can be opened, it was their number */
    if (perf_ring_open(&ring, sched_getcpu(), MIN_RING_SIZE)) {
        struct perf_request request = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, .period = UINT32_MAX};
        CLEANUP(close) int event = perf_ring_follow(&ring, pid, &request);
        failure = event < 0 ? errno : failure;
        perf_ring_close(&ring);
    } else {
        failure = errno;
    }
    enum status status = failure == EACCES || failure == EPERM ? STATUS_NOT_PERMITTED : STATUS_FAILED;
    return error_remedy(error_new(status, "the kernel refuses perf events (%s)", strerror(failure)),
                        perf_remedy(failure));
}
