#include "serve/feed.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/clock.h"

#define LEAST_REQUEST_GAP (100 * NS_PER_MS) /* however many clients ask, the recorder works no more often */
#define CHECKPOINT_PATIENCE (10 * NS_PER_SECOND)
#define CHECKPOINT_POLL (5 * NS_PER_MS)

struct feed {
    struct feed_source source;
    int ended_fd; /* readable once the feed has ended */
    atomic_bool has_ended;

    pthread_mutex_t lock;        /* guards the rest */
    struct recording *recording; /* opened at first use */
    int64_t next_request;
};

struct error *feed_create(const struct feed_source *source, struct feed **out)
{
    int ended_fd = eventfd(0, EFD_CLOEXEC);
    if (ended_fd < 0)
        return error_errno(STATUS_FAILED, "cannot follow %s", source->path);
    struct feed *feed = *out = xmalloc(sizeof *feed);
    *feed = (struct feed){.source = *source, .ended_fd = ended_fd, .lock = PTHREAD_MUTEX_INITIALIZER};
    return NULL;
}

void feed_destroy(struct feed *feed)
{
    if (!feed)
        return;
    recording_close(feed->recording);
    close(feed->ended_fd);
    free(feed);
}

void feed_end(struct feed *feed)
{
    feed->has_ended = true;
    eventfd_write(feed->ended_fd, 1);
}

bool feed_has_ended(const struct feed *feed)
{
    return feed->has_ended;
}

int64_t feed_now(const struct feed *feed)
{
    return clock_monotonic_ns() + feed->source.clock_offset;
}

bool feed_sleep_until(const struct feed *feed, int64_t time, int socket)
{
    struct pollfd watched[] = {{feed->ended_fd, POLLIN}, {socket, POLLRDHUP}};
    for (int64_t left; (left = time - feed_now(feed)) > 0;) {
        struct timespec timeout = clock_timespec(left);
        if (ppoll(watched, COUNT_OF(watched), &timeout, NULL) > 0)
            break;
    }
    return !watched[1].revents;
}

static struct error *refresh(struct feed *feed)
{
    bool changed;
    if (feed->recording)
        return recording_refresh(feed->recording, &changed);
    TRY(recording_open(feed->source.path, &feed->recording));
    return recording_reshape(feed->recording, &feed->source.shape);
}

/* One snapshot spans the whole read, so that thinning cannot merge the checkpoints under it. */
static struct error *read_snapshot(struct feed *feed, feed_reader *read, void *context)
{
    if (!feed->recording)
        TRY(refresh(feed));
    TRY(reader_begin(feed->recording->reader));
    struct error *error = refresh(feed);
    if (!error)
        error = read(feed->recording, context);
    reader_end(feed->recording->reader);
    return error;
}

struct error *feed_read(struct feed *feed, feed_reader *read, void *context)
{
    pthread_mutex_lock(&feed->lock);
    struct error *error = read_snapshot(feed, read, context);
    pthread_mutex_unlock(&feed->lock);
    return error;
}

/* Sets `*latest` only once there is nothing more to wait for. A program takes a moment to announce itself. */
static struct error *look_for_checkpoint(struct feed *feed, int64_t time, int64_t *latest, bool *is_finished)
{
    *is_finished = feed->has_ended;
    TRY(refresh(feed));
    const struct recording *recording = feed->recording;
    bool has_process = recording->processes[recording->process_count - 1].run == recording->run_count - 1;
    *is_finished |= recording->state != RECORDING_IN_PROGRESS;
    if (*is_finished || (has_process && recording->duration >= time)) {
        *latest = recording->duration;
    } else if (feed_now(feed) >= feed->next_request) {
        feed->next_request = feed_now(feed) + LEAST_REQUEST_GAP;
        feed->source.request_checkpoint(feed->source.context);
    }
    return NULL;
}

struct error *feed_catch_up(struct feed *feed, int64_t time, int64_t *latest, bool *is_finished)
{
    int64_t deadline = feed_now(feed) + CHECKPOINT_PATIENCE;
    for (*latest = UNKNOWN;; feed_sleep_until(feed, feed_now(feed) + CHECKPOINT_POLL, -1)) {
        pthread_mutex_lock(&feed->lock);
        struct error *error = look_for_checkpoint(feed, time, latest, is_finished);
        pthread_mutex_unlock(&feed->lock);
        if (error || *latest != UNKNOWN)
            return error;
        if (feed_now(feed) > deadline)
            return error_new(STATUS_FAILED, "the recorder is busy, or has no process to record yet");
    }
}

struct error *feed_write_pprof(const struct recording *recording, const struct feed_profile *profile, FILE *out)
{
    uint32_t first = recording_checkpoint_near(recording, profile->since);
    if (recording->checkpoints[first].time < profile->since && first + 1 < recording->checkpoint_count)
        first++;
    int64_t since = recording->checkpoints[first].time;
    struct selection selection = {
        .since = since,
        .until = MAX(profile->until, since),
        .has_until = true,
        .process = profile->process,
        .include_failed = true, /* or a running total would fall when a repetition fails */
    };
    struct pprof_options options = profile->options;
    options.is_live = true;
    return pprof_write(&(struct export_request){recording, &selection, profile->metric}, &options, out);
}
