#include "record/perf/perf_queue.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"

enum {
    MAX_QUEUED = 128 << 20
};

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
