#include "serve/push.h"

#include "analysis/summary.h"
#include "base/alloc.h"
#include "base/thread.h"

#define MAX_BACKLOG (NS_PER_SECOND * 60 * 50) /* Pyroscope takes nothing older than an hour */
#define FIRST_RETRY NS_PER_SECOND
#define LONGEST_RETRY (60 * NS_PER_SECOND)
#define LAST_RETRY (200 * NS_PER_MS) /* once the recording has ended, somebody is waiting */
#define FAREWELL (5 * NS_PER_SECOND)
#define NO_DEADLINE INT64_MAX

enum {
    MAX_SLICES = 16, /* a backlog goes in at most so many profiles of each kind */
    LAST_ATTEMPTS = 3,
    UNCLEAR_ATTEMPTS = 15, /* with the pauses between them, about ten minutes */
};

/* Pyroscope takes one kind in a request. The heap's holds what was allocated in the range, and live at its end. */
static const enum metric kinds[] = {METRIC_CPU, METRIC_ALLOCATED, METRIC_WALL};

/* The unclear answers that the next profile of one kind has had. */
struct doubt {
    int attempts;
    int64_t accepted; /* how many profiles of any kind had been accepted at the latest of them */
};

struct pusher {
    struct pusher_setup setup;
    pthread_t thread;
    atomic_int_least64_t deadline;
    atomic_int_least64_t counts[PUSH_RESULTS];

    int64_t sent_until[COUNT_OF(kinds)];
    struct doubt doubts[COUNT_OF(kinds)];
    bool is_failing, is_refused; /* and the user has been told */
};

/* The next profile of one kind. */
struct slice {
    struct feed_profile profile;
    int64_t width, end; /* the length to aim at, and the checkpoint not to go past */
    FILE *stream;
    struct pyroscope_upload upload; /* has no program if there is nothing to send */
};

PRINTF_LIKE(2) static void warn(const struct pusher *pusher, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(free) char *sentence = xvformat(format, arguments);
    va_end(arguments);
    pusher->setup.warn(sentence);
}

/* What the run's first process has become: a wrapper script that execs a server is named after the server. */
static const char *program_name(const struct recording *recording)
{
    uint32_t first = 1;
    while (first + 1 < recording->process_count && recording->processes[first].run != recording->run_count - 1)
        first++;
    return recording->processes[process_last_image(recording, first)].name;
}

static int64_t checkpoint_time_near(const struct recording *recording, int64_t time)
{
    return recording->checkpoints[recording_checkpoint_near(recording, time)].time;
}

static struct error *encode_slice(const struct recording *recording, void *context)
{
    struct slice *slice = context;
    struct feed_profile *profile = &slice->profile;
    const struct run *run = &recording->runs[recording->run_count - 1];
    if (!profile->since) /* with --append, this run starts from the last checkpoint of the one before */
        for (uint32_t i = 1; i < recording->checkpoint_count && recording->checkpoints[i].time < run->started; i++)
            profile->since = recording->checkpoints[i].time;
    int64_t start = MAX(profile->since, run->started);
    if (start < slice->end - MAX_BACKLOG)
        start = profile->since = checkpoint_time_near(recording, slice->end - MAX_BACKLOG);
    profile->until = checkpoint_time_near(recording, start + slice->width);
    if (profile->until <= start || profile->until > slice->end - slice->width / 2)
        profile->until = slice->end;
    if (!recording_has(recording, profile->metric))
        return NULL;
    int64_t epoch = run->unix_time - run->started;
    slice->upload = (struct pyroscope_upload){program_name(recording), epoch + start, epoch + profile->until};
    return feed_write_pprof(recording, profile, slice->stream);
}

/* An unclear answer counts as a failure at first. It becomes a refusal if the server has taken another profile since
 * the last one, which shows that its storage works, or if it has come too often. */
static enum push_result settle_doubt(struct doubt *doubt, enum push_result result, int64_t accepted)
{
    bool is_unclear = result == PUSH_UNCLEAR;
    if (is_unclear && doubt->attempts + 1 < UNCLEAR_ATTEMPTS && (!doubt->attempts || doubt->accepted == accepted)) {
        *doubt = (struct doubt){doubt->attempts + 1, accepted};
        return PUSH_FAILED;
    }
    *doubt = (struct doubt){0};
    return is_unclear ? PUSH_REFUSED : result;
}

/* A refusal is final, so it is reported and the slice is passed over. A failure is returned, so that the slice is
 * tried again. */
static struct error *send_slice(struct pusher *pusher, size_t kind, struct slice *slice)
{
    enum push_result result;
    slice->upload.deadline = &pusher->deadline;
    CLEANUP(error_free) struct error *error = pyroscope_send(pusher->setup.client, &slice->upload, &result);
    result = settle_doubt(&pusher->doubts[kind], result, pusher->counts[PUSH_ACCEPTED]);
    pusher->counts[result]++;
    if (result == PUSH_REFUSED && !pusher->is_refused)
        warn(pusher, "%s refused a profile: %s; such profiles stay in the recording alone",
             pyroscope_url(pusher->setup.client), error->message);
    pusher->is_refused |= result == PUSH_REFUSED;
    return result == PUSH_FAILED ? TAKE(error) : NULL;
}

static struct error *push_slice(struct pusher *pusher, size_t kind, int64_t width, int64_t end)
{
    CLEANUP(free) char *data = NULL;
    size_t size = 0;
    struct slice slice = {
        .profile = {.metric = kinds[kind],
                    .since = pusher->sent_until[kind],
                    .options = {.merges_threads = true,
                                .max_samples = PYROSCOPE_MAX_SAMPLES,
                                .max_bytes = PYROSCOPE_MAX_BYTES}},
        .width = width,
        .end = end,
        .stream = open_memstream(&data, &size),
    };
    if (!slice.stream)
        return error_errno(STATUS_FAILED, "cannot make a profile");
    int64_t began = clock_monotonic_ns();
    struct error *error = feed_read(pusher->setup.feed, encode_slice, &slice);
    fclose(slice.stream);
    if (pusher->deadline != NO_DEADLINE) /* it is for a slow server, not for a large profile */
        pusher->deadline += clock_monotonic_ns() - began;
    TRY(error);
    slice.upload.data = data;
    slice.upload.size = size;
    if (slice.upload.program)
        TRY(send_slice(pusher, kind, &slice));
    pusher->sent_until[kind] = slice.profile.until;
    return NULL;
}

static struct error *push_kind(struct pusher *pusher, size_t kind, int64_t end)
{
    int64_t width = MAX(pusher->setup.interval, MIN(end - pusher->sent_until[kind], MAX_BACKLOG) / MAX_SLICES);
    while (pusher->sent_until[kind] < end)
        TRY(push_slice(pusher, kind, width, end));
    return NULL;
}

/* Sends everything up to now, and stops at the first failure. After an unclear answer, the other kinds are still tried,
 * because the fault may lie with that one profile. */
static struct error *push_backlog(struct pusher *pusher, bool *is_finished)
{
    struct feed *feed = pusher->setup.feed;
    int64_t end = 0;
    TRY(feed_catch_up(feed, feed_now(feed), &end, is_finished));
    struct error *latest = NULL;
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        struct error *error = push_kind(pusher, kind, end);
        if (!error)
            continue;
        error_free(latest);
        latest = error;
        if (!pusher->doubts[kind].attempts)
            break;
    }
    return latest;
}

/* Returns once the recording is finished, with the error that has kept some of it back, if any. */
static struct error *push_while_recording(struct pusher *pusher)
{
    struct feed *feed = pusher->setup.feed;
    int64_t due = feed_now(feed) + pusher->setup.interval, retry = FIRST_RETRY;
    for (bool is_finished = false;;) {
        feed_sleep_until(feed, due, -1);
        CLEANUP(error_free) struct error *error = push_backlog(pusher, &is_finished);
        if (is_finished || (error && feed_has_ended(feed)))
            return TAKE(error);
        if (error && !pusher->is_failing)
            warn(pusher, "cannot push to %s: %s; recording goes on, and the push will be tried again",
                 pyroscope_url(pusher->setup.client), error->message);
        pusher->is_failing = error != NULL;
        due = error ? feed_now(feed) + retry : MAX(due + pusher->setup.interval, feed_now(feed));
        retry = error ? MIN(2 * retry, LONGEST_RETRY) : FIRST_RETRY;
    }
}

static void *run_pusher(void *context)
{
    struct pusher *pusher = context;
    CLEANUP(error_free) struct error *error = push_while_recording(pusher);
    for (int attempt = 1; error && attempt < LAST_ATTEMPTS && clock_monotonic_ns() < pusher->deadline; attempt++) {
        usleep((useconds_t)(attempt * LAST_RETRY / NS_PER_US));
        error_free(error);
        error = push_backlog(pusher, &(bool){false});
    }
    if (error)
        warn(pusher, "gave up pushing to %s: %s; the recording has everything", pyroscope_url(pusher->setup.client),
             error->message);
    return NULL;
}

struct error *pusher_start(const struct pusher_setup *setup, struct pusher **out)
{
    CLEANUP(free) struct pusher *pusher = xmalloc(sizeof *pusher);
    *pusher = (struct pusher){.setup = *setup, .deadline = NO_DEADLINE};
    if (!thread_start(&pusher->thread, run_pusher, pusher))
        return error_new(STATUS_FAILED, "cannot start a thread for --push");
    *out = TAKE(pusher);
    return NULL;
}

void pusher_finish(struct pusher *pusher)
{
    if (!pusher)
        return;
    pusher->deadline = clock_monotonic_ns() + FAREWELL;
    pthread_join(pusher->thread, NULL);
    free(pusher);
}

int64_t pusher_count(const struct pusher *pusher, enum push_result result)
{
    return pusher->counts[result];
}
