/* A recording that this process is writing, as the threads that publish it see it: up to date, and one at a time.
 *
 * They only read the file. The recorder never takes the feed's lock, so no client can hold it up. */
#pragma once

#include "analysis/shape.h"
#include "export/pprof.h"

struct feed;

struct feed_source {
    const char *path;
    int64_t clock_offset;                      /* CLOCK_MONOTONIC plus this is the recording's time */
    void (*request_checkpoint)(void *context); /* called from any thread, until the feed is destroyed */
    void *context;
    struct shape shape; /* of every stack that is published */
};

struct error *feed_create(const struct feed_source *source, struct feed **out);
void feed_destroy(struct feed *feed);

/* The recording is finished: wakes every sleeper, now and from now on. */
void feed_end(struct feed *feed);
bool feed_has_ended(const struct feed *feed);

/* The present, on the recording's time axis. */
int64_t feed_now(const struct feed *feed);

/* Waits until the recording has a checkpoint at or after `time`, or is finished, and gives the latest one's time. */
struct error *feed_catch_up(struct feed *feed, int64_t time, int64_t *latest, bool *is_finished);

/* Calls `read` with the recording as it stands, which no other thread uses or changes meanwhile. */
typedef struct error *feed_reader(const struct recording *recording, void *context);
struct error *feed_read(struct feed *feed, feed_reader *read, void *context);

/* Sleeps until `time` or the feed's end. False if the peer of `socket`, which may be -1, hung up first. */
bool feed_sleep_until(const struct feed *feed, int64_t time, int socket);

/* A profile of what happened between two checkpoints. */
struct feed_profile {
    enum metric metric;
    const char *process;  /* as in a selection; may be NULL */
    int64_t since, until; /* times of checkpoints */
    struct pprof_options options;
};

/* If thinning has merged `since` away, the profile begins at the next checkpoint: it never counts anything twice. */
struct error *feed_write_pprof(const struct recording *recording, const struct feed_profile *profile, FILE *out);
