/* Opens the perf events that --event asks for, and tests what arrives against the kernel's own counts. The events of
 * all processes write to one ring for each CPU. */
#pragma once

#include "record/collector.h"
#include "record/perf/perf_queue.h"
#include "record/perf/perf_records.h"

/* One perf event, which is opened once for each followed thread and ring. */
struct event_stream {
    enum source source; /* SOURCE_LIMIT for the stream that brings the news of processes */
    struct perf_request request;
    uint64_t sampled;          /* records that have arrived */
    struct perf_totals closed; /* of the descriptors that are closed by now */
    uint64_t reported_lost;
};

struct event_descriptor {
    int fd;
    pid_t pid;
    uint32_t stream;
    uint64_t id;
};

struct event_sampler {
    struct recorder *recorder;
    struct perf_queue queue;
    bool has_page_sizes;
    VEC(struct event_stream) streams;
    VEC(struct event_descriptor) descriptors;
    struct map stream_of_id;
    uint64_t lost_by_rings, reported_by_rings, throttled;
    bool saw_huge_page;
};

/* Fails if the kernel refuses one of the events. Deinit it even then. */
struct error *event_sampler_init(struct event_sampler *sampler, struct recorder *recorder);
void event_sampler_deinit(struct event_sampler *sampler);

/* Samples the process's threads, and all that they start. False sets errno. */
bool event_sampler_follow(struct event_sampler *sampler, pid_t pid);
/* Closes the descriptors of a process that has ended. */
void event_sampler_release(struct event_sampler *sampler, pid_t pid);

/* Returns the stream that wrote the record, or NULL. */
struct event_stream *event_sampler_stream(struct event_sampler *sampler, const struct perf_record *record);

/* Writes a notice for the records that were lost since the last call. */
void event_sampler_report_losses(struct event_sampler *sampler, bool last);

/* Stops every event, so that a last drain of the queue brings all that was counted. */
void event_sampler_stop(struct event_sampler *sampler);

/* Writes a notice for whatever else the samples miss. `faults_by_kernel` is how many page faults the kernel has charged
 * to the processes, or less. */
void event_sampler_report_gaps(struct event_sampler *sampler, uint64_t faults_by_kernel);
