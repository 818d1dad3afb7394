#include "record/loop.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"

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
    uint64_t slack; /* how long before it is due a timer may be called */
};

LIST_HEAD(watch_list, watch);

/* A cancelled watch is freed only between steps, since an event that is already fetched may name it. */
struct loop {
    int epoll, wake_fd;
    struct watch_list descriptors, timers, cancelled;
    pthread_mutex_t lock;
    pthread_t thread;
    bool has_thread;
    bool is_waiting; /* in a step, with the lock released */
    _Atomic bool must_stop;
};

#define LOCK(which) CLEANUP(loop_unlock) __attribute__((unused)) struct loop *locked = loop_lock(which)

struct loop *loop_lock(struct loop *loop)
{
    pthread_mutex_lock(&loop->lock);
    return loop;
}

void loop_unlock(struct loop *loop)
{
    pthread_mutex_unlock(&loop->lock);
}

void loop_wake(struct loop *loop)
{
    eventfd_write(loop->wake_fd, 1);
}

static void on_wake(void *context)
{
    eventfd_read(((struct loop *)context)->wake_fd, &(eventfd_t){0});
}

uint64_t recorder_now(void)
{
    return (uint64_t)clock_monotonic_ns();
}

struct error *loop_create(struct loop **out)
{
    struct loop *loop = xmalloc(sizeof *loop);
    *loop = (struct loop){.epoll = epoll_create1(EPOLL_CLOEXEC),
                          .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                          .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
    if (loop->epoll < 0 || loop->wake_fd < 0 || !loop_watch_fd(loop, loop->wake_fd, on_wake, loop)) {
        struct error *error = error_errno(STATUS_FAILED, "cannot create an event loop");
        loop_destroy(loop);
        return error;
    }
    *out = loop;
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
    loop_stop_thread(loop);
    free_watches(&loop->descriptors);
    free_watches(&loop->timers);
    free_watches(&loop->cancelled);
    close_cleanup(&loop->epoll);
    close_cleanup(&loop->wake_fd);
    free(loop);
}

struct watch *loop_watch_fd(struct loop *loop, int fd, watch_callback *callback, void *context)
{
    LOCK(loop);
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
    LOCK(loop);
    LIST_INSERT_HEAD(&loop->timers, watch, link);
    watch_set_period(watch, period);
    return watch;
}

static void set_period(struct watch *timer, uint64_t period, uint64_t slack)
{
    LOCK(timer->loop);
    timer->due = recorder_now() + period;
    timer->period = period;
    timer->slack = slack;
    if (timer->loop->is_waiting)
        loop_wake(timer->loop);
}

void watch_set_period(struct watch *timer, uint64_t period)
{
    set_period(timer, period, 0);
}

void watch_set_rough_period(struct watch *timer, uint64_t period)
{
    set_period(timer, period, period / 2);
}

void watch_pause(struct watch *watch, bool is_paused)
{
    struct epoll_event event = {.events = is_paused ? 0 : EPOLLIN, .data.ptr = watch};
    if (watch)
        epoll_ctl(watch->loop->epoll, EPOLL_CTL_MOD, watch->fd, &event);
}

void watch_cancel(struct watch *watch)
{
    if (!watch)
        return;
    LOCK(watch->loop);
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
        if (timer->callback && timer->due - timer->slack <= now) {
            timer->due = now + timer->period - (timer->slack ? 0 : (now - timer->due) % timer->period);
            timer->callback(timer->context);
        }
        next = LIST_NEXT(timer, link);
        if (!timer->callback) {
            LIST_REMOVE(timer, link);
            LIST_INSERT_HEAD(&loop->cancelled, timer, link);
        }
    }
}

/* Returns whether a descriptor is ready. This uses ppoll() because epoll_wait() counts in milliseconds, which is too
 * coarse for the timer that drains trace rings. */
static bool wait_unlocked(struct loop *loop, uint64_t wait)
{
    struct timespec timeout = clock_timespec((int64_t)wait);
    struct pollfd ready = {.fd = loop->epoll, .events = POLLIN};
    loop->is_waiting = true;
    loop_unlock(loop);
    int count = ppoll(&ready, 1, wait > INT64_MAX ? NULL : &timeout, NULL);
    loop_lock(loop);
    loop->is_waiting = false;
    return count > 0;
}

void loop_step(struct loop *loop, int timeout_ms)
{
    LOCK(loop);
    if (wait_unlocked(loop, time_to_wait(loop, timeout_ms))) {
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

static void *run_thread(void *context)
{
    struct loop *loop = context;
    while (!loop->must_stop)
        loop_step(loop, -1);
    return NULL;
}

bool loop_start_thread(struct loop *loop)
{
    loop->has_thread = thread_start(&loop->thread, run_thread, loop);
    return loop->has_thread;
}

void loop_stop_thread(struct loop *loop)
{
    if (!loop || !loop->has_thread)
        return;
    loop->must_stop = true;
    loop_wake(loop);
    pthread_join(loop->thread, NULL);
    loop->has_thread = false;
}
