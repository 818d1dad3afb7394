/* What the trace collector keeps for a recording, an image and a ring. */
#pragma once

#include <regex.h>

#include "record/collector.h"
#include "record/trace/slow_calls.h"
#include "record/trace/trace_decoder.h"
#include "record/trace/trace_rings.h"
#include "store/write_trace.h"

enum {
    TRACE_MOST_NODES = 250000, /* distinct call stacks of one image */
};

/* A sealed block that the flight recorder may yet drop. */
struct trace_kept_block {
    int64_t id;
    size_t size;
    uint32_t calls;
};

/* The timeline of the whole recording, and its budget. */
struct trace_timeline {
    const struct trace_settings *settings;
    struct store_writer *store;
    regex_t only, skip;
    bool has_only, has_skip;
    struct ZSTD_CCtx_s *compressor;
    struct buffer block;
    uint64_t budget, used;
    uint64_t least_duration; /* nanoseconds; rises as the budget is used up, at last to UINT64_MAX */
    uint64_t dropped_calls;  /* by the flight recorder */
    VEC(struct trace_kept_block) kept;
    size_t oldest_kept;
};

/* A reading of the CPU's counter, and the time of it. */
struct trace_clock_pair {
    uint64_t ticks, time;
};

struct trace_collector {
    struct recorder *recorder;
    struct watch *timer;
    uint64_t period;

    /* The service lock covers these. Only the main thread changes `images`, so it can read that without the lock. */
    VEC(struct trace_image *) images;
    struct watch *service_timer;
    bool has_decoded; /* since that timer's last tick */

    struct trace_clock_pair first, latest;
    struct trace_timeline timeline;
    struct slow_calls slow_calls;
    struct map site_ids; /* hash of three locations -> id in the table trace_site */
    bool saw_calls, saw_image;
};

struct trace_reader {
    struct trace_decoder decoder;
    struct trace_image *owner;
    struct trace_ring *ring;
    uint64_t decoded;     /* how many words the decoder has had */
    uint64_t next_muting; /* the count of those at which to look for functions to mute */
};

struct trace_image {
    struct trace_collector *collector;
    struct image *image;
    struct trace_rings rings;
    VEC(struct trace_reader *) readers; /* one for each of the rings that the main thread has met */
    uint32_t clock;                     /* enum region_trace_clock */
    size_t nodes_left;
    uint64_t calls, untimed;
};

/* ---- trace_save.c ---- */

/* Lets a decoder whose owner is a struct trace_reader write to the store. */
extern const struct trace_host trace_store_host;

/* Measures the counter's rate again. The first call after the collector's start may take a millisecond. */
void trace_clock_update(struct trace_collector *collector);
double trace_tick_ns(const struct trace_image *owner);

/* The image's clock at a CLOCK_MONOTONIC time. */
uint64_t trace_clock_at(const struct trace_image *owner, uint64_t time);

/* Writes the image's row in trace_process; with `last`, also its notices. */
void trace_save_process(struct trace_image *owner, bool last);

/* ---- trace_timeline.c ---- */

struct error *trace_timeline_init(struct trace_timeline *timeline, struct recorder *recorder);
void trace_timeline_deinit(struct trace_timeline *timeline);

bool trace_timeline_shows(const struct trace_timeline *timeline, struct image *image,
                          const struct trace_function *function);

/* Stores the calls that the reader has gathered, and sets its filters afresh. */
void trace_timeline_seal(struct trace_reader *reader);

/* Says what the budget left out. */
void trace_timeline_report(const struct trace_timeline *timeline, struct recorder *recorder);
