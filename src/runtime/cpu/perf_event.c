#include "runtime/cpu/perf_event.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "runtime/cpu/signals.h"
#include "runtime/linkage.h"
#include "runtime/os/descriptors.h"
#include "runtime/os/sys.h"

/* These signals queue while blocked, and when the queue is full the kernel sends SIGIO, which kills. So an event sends
 * only so many, and is not used unless the queue has room for far more. */
enum {
    SIGNALS_PER_EVENT = 512,
    LEAST_QUEUE_LIMIT = 8 * SIGNALS_PER_EVENT
};

enum {
    REMOVE_ON_EXEC_BIT = 36
};

struct request {
    int tid;
    uint64_t period;
    void *event;
};

/* A sample in the kernel could interrupt a system call that is about to sleep, so only user time counts.
 *
 * The event must end with an exec, since its signal would kill the new program. Unmapping it is not enough: whoever is
 * reading this process's memory keeps the old mappings alive. Linux refuses the flag for that before 5.13. */
static struct perf_event_attr attributes_for(uint64_t period)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                         .size = PERF_ATTR_SIZE_VER5,
                                         .config = PERF_COUNT_SW_TASK_CLOCK,
                                         .sample_period = period,
                                         .disabled = 1,
                                         .exclude_kernel = 1,
                                         .exclude_hv = 1};
    /* The flags follow read_format. Older headers have no name for this one. */
    char *flags = (char *)&attributes + offsetof(struct perf_event_attr, read_format) + sizeof attributes.read_format;
    flags[REMOVE_ON_EXEC_BIT / CHAR_BIT] |= 1 << REMOVE_ON_EXEC_BIT % CHAR_BIT;
    return attributes;
}

static void open_event(void *argument)
{
    struct request *request = argument;
    struct perf_event_attr attributes = attributes_for(request->period);
    long fd = sys_descriptor(perf_event_open, &attributes, request->tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return;

    /* The mapping holds the event open. A fork does not copy it. */
    long mapping = sys(mmap, 0, getauxval(AT_PAGESZ), PROT_READ, MAP_SHARED, fd, 0);
    void *event = sys_failed(mapping) ? NULL : (void *)mapping;
    struct f_owner_ex owner = {F_OWNER_TID, request->tid};
    bool ready = event && sys(fcntl, fd, F_SETOWN_EX, &owner) == 0 && sys(fcntl, fd, F_SETSIG, SONDE_SIGNAL) == 0 &&
                 sys(fcntl, fd, F_SETFL, O_ASYNC) == 0 &&
                 sys(ioctl, fd, PERF_EVENT_IOC_REFRESH, SIGNALS_PER_EVENT) == 0;
    sys(close, fd);
    if (ready)
        request->event = event;
    else
        perf_event_close(event);
}

void *perf_event_open_signalling(int tid, uint64_t period)
{
    struct rlimit limit = {0};
    if (linkage_is_limited(REGION_LIMIT_NO_PERF) || sys(prlimit64, 0, RLIMIT_SIGPENDING, 0, &limit) < 0 ||
        limit.rlim_cur < LEAST_QUEUE_LIMIT)
        return NULL;
    struct request request = {.tid = tid, .period = period};
    descriptors_run(open_event, &request);
    return request.event;
}

void perf_event_close(void *event)
{
    if (event)
        sys(munmap, event, getauxval(AT_PAGESZ));
}
