/* The kernel's perf events: events that sample threads, and the ring of each CPU that their records arrive in. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

/* Every sample has these fields, in the kernel's order; every other record ends with the first three. */
#define PERF_SAMPLE_FIELDS \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

struct perf_ring {
    int cpu;
    int fd; /* readable when the ring fills up. It is an idle event of the recorder's own, so it never hangs up. */
    struct perf_event_mmap_page *page;
    size_t size;
    bool has_page_sizes; /* every sample in it ends with the size of the page at its data address */
};

struct perf_request {
    uint32_t type;   /* PERF_TYPE_SOFTWARE or PERF_TYPE_HARDWARE */
    uint64_t config; /* the event of that type */
    uint64_t period;
    uint32_t stack_size;
    bool from_exec;         /* start at the thread's next exec */
    bool reports_processes; /* also write a record for each mapping of code, exec, fork and exit */
    bool reports_switches;  /* also write one for each context switch, which needs no permission */
    /* Cleared when the kernel refuses them. */
    bool with_kernel, threads_only, counts_lost;
};

/* Halves `size`, a power of two, until the limit on locked memory allows it. False sets errno. */
bool perf_ring_open(struct perf_ring *ring, int cpu, size_t size);
/* Opens a ring that gets one sample of the thread, as soon as that has run for a moment. */
bool perf_ring_open_once(struct perf_ring *ring, pid_t tid);
void perf_ring_close(struct perf_ring *ring);

/* Samples a thread, and those that it starts from now on, while they run on the ring's CPU. -1 sets errno. */
int perf_ring_follow(const struct perf_ring *ring, pid_t tid, struct perf_request *request);

/* Whether the kernel can put the size of a page in a sample, as it can from Linux 5.11 on. */
bool perf_has_page_sizes(void);

struct perf_totals {
    uint64_t counted; /* every occurrence, sampled or not */
    uint64_t lost;    /* records that the ring had no room for; 0 unless the request `counts_lost` */
};

/* These cover the threads that inherited the event too. */
struct perf_totals perf_event_totals(int event);

/* The id that the event's samples carry. */
uint64_t perf_event_id(int event);

/* When the ring's next record was made; false if there is none. */
bool perf_ring_peek(const struct perf_ring *ring, uint64_t *time);

/* Moves that record to the end of `out`. A sample is cut after the part of its stack that the kernel filled,
 * which any page size then follows. */
void perf_ring_take(struct perf_ring *ring, struct buffer *out);

/* The setting or permission behind the errno of a failed perf_ring_open() or perf_ring_follow(). */
const char *perf_remedy(int failure);

/* For a command that gives up because the process could not be sampled. Never NULL. */
struct error *perf_explain_refusal(pid_t pid);
