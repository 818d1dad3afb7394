/* Sends each interval of a recording to Pyroscope, from a thread of its own.
 *
 * The recording is the queue: for each kind of profile, the pusher remembers only how far the server has it. */
#pragma once

#include "base/clock.h"
#include "serve/feed.h"
#include "serve/pyroscope.h"

#define PUSH_MAX_INTERVAL (NS_PER_SECOND * 60 * 10)

struct pusher;

struct pusher_setup {
    struct feed *feed;
    struct pyroscope *client;
    int64_t interval;
    void (*warn)(const char *sentence); /* called from the pusher's thread */
};

/* What the setup points to must outlive the pusher. */
struct error *pusher_start(const struct pusher_setup *setup, struct pusher **out);

/* End the feed first. Sends what is left, giving up after a few seconds. */
void pusher_finish(struct pusher *pusher);

/* Requests so far. Any thread may ask. */
int64_t pusher_count(const struct pusher *pusher, enum push_result result);
