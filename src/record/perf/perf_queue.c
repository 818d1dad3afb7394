#include "record/perf/perf_queue.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/clock.h"

enum {
    MAX_QUEUED = 128 << 20,
    SMALLEST_RING = 512 << 10,       /* what the kernel grants every user for each CPU */
    LOCKED_MEMORY_BUDGET = 64 << 20, /* for all CPUs, unless that makes the rings smaller still */
};

size_t perf_queue_open_rings(struct perf_queue *queue, size_t largest, unsigned sharers)
{
    long cpu_count = sysconf(_SC_NPROCESSORS_CONF);
    struct rlimit locked = {.rlim_cur = RLIM_INFINITY};
    if (geteuid() != 0)
        getrlimit(RLIMIT_MEMLOCK, &locked);
    size_t size = largest;
    while (size > SMALLEST_RING / sharers &&
           size * (size_t)cpu_count > MIN(locked.rlim_cur / sharers, LOCKED_MEMORY_BUDGET))
        size /= 2;

    for (int cpu = 0; cpu < cpu_count; cpu++) {
        struct perf_ring ring;
        if (perf_ring_open(&ring, cpu, size)) {
            VEC_PUSH(&queue->rings, ring);
            size = ring.size;
        } else if (errno != ENODEV) { /* the CPU is offline */
            return 0;
        }
    }
    return queue->rings.count ? size : 0;
}

static struct perf_ring *ring_with_earliest(const struct perf_queue *queue, uint64_t until)
{
    struct perf_ring *earliest = NULL;
    VEC_FOREACH (ring, &queue->rings) {
        uint64_t time;
        if (perf_ring_peek(ring, &time) && time <= until) {
            earliest = ring;
            until = time;
        }
    }
    return earliest;
}

static void fill(struct perf_queue *queue)
{
    uint64_t now = (uint64_t)clock_monotonic_ns();
    for (struct perf_ring *ring; queue->records.length < MAX_QUEUED && (ring = ring_with_earliest(queue, now));) {
        uint64_t index = (uint64_t)(ring - queue->rings.items);
        buffer_append(&queue->records, &index, sizeof index);
        perf_ring_take(ring, &queue->records);
    }
}

static void *keep_filling(void *context)
{
    struct perf_queue *queue = context;
    CLEANUP(vec_deinit) VEC(struct pollfd) watched = {0};
    VEC_PUSH(&watched, (struct pollfd){.fd = queue->stop_fd, .events = POLLIN});
    VEC_FOREACH (ring, &queue->rings)
        VEC_PUSH(&watched, (struct pollfd){.fd = ring->fd, .events = POLLIN});
    while (watched.items[0].revents == 0) {
        poll(watched.items, watched.count, -1);
        pthread_mutex_lock(&queue->lock);
        fill(queue);
        pthread_mutex_unlock(&queue->lock);
    }
    return NULL;
}

void perf_queue_start(struct perf_queue *queue)
{
    pthread_mutex_init(&queue->lock, NULL);
    queue->stop_fd = eventfd(0, EFD_CLOEXEC);
    queue->has_thread = queue->stop_fd >= 0 && thread_start(&queue->thread, keep_filling, queue);
    if (!queue->has_thread)
        close_cleanup(&queue->stop_fd);
}

void perf_queue_deinit(struct perf_queue *queue)
{
    if (queue->has_thread) {
        eventfd_write(queue->stop_fd, 1);
        pthread_join(queue->thread, NULL);
        close(queue->stop_fd);
    }
    VEC_FOREACH (ring, &queue->rings)
        perf_ring_close(ring);
    vec_deinit(&queue->rings);
    buffer_deinit(&queue->records);
}

struct buffer perf_queue_take(struct perf_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    fill(queue);
    struct buffer records = queue->records;
    queue->records = (struct buffer){0};
    pthread_mutex_unlock(&queue->lock);
    return records;
}
