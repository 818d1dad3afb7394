#include "record/loop.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"

enum {
    EVENTS_AT_ONCE = 64
};

struct watch {
    LIST_ENTRY(watch) link;
    struct loop *loop;
    watch_callback *callback; /* NULL once cancelled */
    void *context;
    int fd; /* -1 for a timer */
    uint64_t period, due;
};

LIST_HEAD(watch_list, watch);

/* A cancelled watch is freed only between steps, since an event that is already fetched may name it. */
struct loop {
    int epoll;
    struct watch_list descriptors, timers, cancelled;
};

uint64_t recorder_now(void)
{
    return (uint64_t)clock_monotonic_ns();
}

struct error *loop_create(struct loop **out)
{
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    if (epoll < 0)
        return error_errno(STATUS_FAILED, "cannot create an event loop");
    *out = xcalloc(1, sizeof **out);
    (*out)->epoll = epoll;
    return NULL;
}

static void free_watches(struct watch_list *list)
{
    for (struct watch *watch = LIST_FIRST(list), *next; watch; watch = next) {
        next = LIST_NEXT(watch, link);
        free(watch);
    }
    LIST_INIT(list);
}

void loop_destroy(struct loop *loop)
{
    if (!loop)
        return;
    free_watches(&loop->descriptors);
    free_watches(&loop->timers);
    free_watches(&loop->cancelled);
    close(loop->epoll);
    free(loop);
}

struct watch *loop_watch_fd(struct loop *loop, int fd, watch_callback *callback, void *context)
{
    struct watch *watch = xmalloc(sizeof *watch);
    *watch = (struct watch){.loop = loop, .callback = callback, .context = context, .fd = fd};
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = watch};
    if (epoll_ctl(loop->epoll, EPOLL_CTL_ADD, fd, &event) != 0) {
        free(watch);
        return NULL;
    }
    LIST_INSERT_HEAD(&loop->descriptors, watch, link);
    return watch;
}

struct watch *loop_watch_timer(struct loop *loop, uint64_t period, watch_callback *callback, void *context)
{
    struct watch *watch = xmalloc(sizeof *watch);
    *watch = (struct watch){.loop = loop, .callback = callback, .context = context, .fd = -1};
    watch->period = period;
    watch->due = recorder_now() + period;
    LIST_INSERT_HEAD(&loop->timers, watch, link);
    return watch;
}

void watch_set_period(struct watch *timer, uint64_t period)
{
    timer->due = recorder_now() + period;
    timer->period = period;
}

void watch_cancel(struct watch *watch)
{
    if (!watch)
        return;
    watch->callback = NULL;
    if (watch->fd < 0)
        return; /* run_timers() may be walking past it, and will take it out */
    epoll_ctl(watch->loop->epoll, EPOLL_CTL_DEL, watch->fd, NULL);
    LIST_REMOVE(watch, link);
    LIST_INSERT_HEAD(&watch->loop->cancelled, watch, link);
}

static uint64_t time_to_wait(const struct loop *loop, int timeout_ms)
{
    uint64_t now = recorder_now(), wait = timeout_ms < 0 ? UINT64_MAX : (uint64_t)timeout_ms * NS_PER_MS;
    for (struct watch *timer = LIST_FIRST(&loop->timers); timer; timer = LIST_NEXT(timer, link)) {
        uint64_t left = timer->due > now ? timer->due - now : 0;
        if (timer->callback && left < wait)
            wait = left;
    }
    return wait;
}

static void run_timers(struct loop *loop)
{
    uint64_t now = recorder_now();
    for (struct watch *timer = LIST_FIRST(&loop->timers), *next; timer; timer = next) {
        if (timer->callback && timer->due <= now) {
            timer->due += (now - timer->due) / timer->period * timer->period + timer->period;
            timer->callback(timer->context);
        }
        next = LIST_NEXT(timer, link);
        if (!timer->callback) {
            LIST_REMOVE(timer, link);
            LIST_INSERT_HEAD(&loop->cancelled, timer, link);
        }
    }
}

void loop_step(struct loop *loop, int timeout_ms)
{
    /* epoll_wait() counts in milliseconds, which is too coarse for a sampler's timer. */
    uint64_t wait = time_to_wait(loop, timeout_ms);
    struct timespec timeout = clock_timespec((int64_t)wait);
    struct pollfd ready = {.fd = loop->epoll, .events = POLLIN};
    if (ppoll(&ready, 1, wait > INT64_MAX ? NULL : &timeout, NULL) > 0) {
        struct epoll_event events[EVENTS_AT_ONCE];
        int count = epoll_wait(loop->epoll, events, EVENTS_AT_ONCE, 0);
        for (int i = 0; i < count; i++) {
            struct watch *watch = events[i].data.ptr;
            if (watch->callback)
                watch->callback(watch->context);
        }
    }
    run_timers(loop);
    free_watches(&loop->cancelled);
}
