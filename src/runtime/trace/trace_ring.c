/* Cuts each thread's ring of events from shared memory, writes control messages to it, and waits for room in it. */
#include <poll.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/channel.h"
#include "runtime/chunks.h"
#include "runtime/control.h"
#include "runtime/os/descriptors.h"
#include "runtime/os/lock.h"
#include "runtime/os/private.h"
#include "runtime/os/sys.h"
#include "runtime/trace/tracer.h"

enum {
    LARGEST_RING_WORDS = 1 << 19,
    SMALL_RING_WORDS = 1 << 15,
    SMALLEST_RING_WORDS = 1 << 13,
    MOST_RINGS_IN_CHUNK = 256,
    FIRST_SITE_SLOTS = 1024,
    KEPT_WORDS = 512,     /* for the markers that end a phase or a thread */
    SLOW_PATH_WORDS = 32, /* a marker, a site and an event */
    NAP_NANOSECONDS = 100000,
};

/* How long the recorder's heartbeat may stand still, when its process cannot be seen and when it can. */
#define PATIENCE_IF_UNSURE (NANOSECONDS / 2)
#define PATIENCE_IF_ALIVE (5 * NANOSECONDS)
/* How long a recorder that is at work may take to find a ring. It finds those of a new process only between
 * checkpoints. */
#define PATIENCE_UNTIL_FOUND (30 * NANOSECONDS)

static struct lock rings_lock;

static struct {
    char *next;
    uint32_t left, capacity; /* in the newest chunk */
    uint32_t count;
    uint32_t clock, cost[2];
} rings;

void trace_rings_begin(void)
{
    memset(&rings, 0, sizeof rings);
    lock_release(&rings_lock);
}

/* The first threads get large rings. With more, chunks hold more and smaller ones, since a region has few chunks. */
static bool add_chunk(void)
{
    uint32_t count = rings.count < 1 ? 1 : rings.count < MOST_RINGS_IN_CHUNK ? rings.count : MOST_RINGS_IN_CHUNK;
    uint32_t capacity = LARGEST_RING_WORDS;
    for (uint32_t n = count; n > 1 && capacity > SMALL_RING_WORDS; n /= 2)
        capacity /= 2;
    for (; capacity >= SMALLEST_RING_WORDS; capacity /= 2) {
        uint32_t index;
        rings.next = chunks_add(REGION_RAW_CHUNK, count * region_ring_size(capacity), &index);
        if (rings.next) {
            rings.left = count;
            rings.capacity = capacity;
            return true;
        }
    }
    return false;
}

static void fault_in(char *memory, size_t size)
{
    uintptr_t start = (uintptr_t)memory & ~(uintptr_t)(LARGEST_PAGE_SIZE - 1);
    if (sys(madvise, start, (uintptr_t)memory + size - start, MADV_POPULATE_WRITE) == 0)
        return;
    for (size_t at = 0; at < size; at += REGION_PAGE_SIZE)
        ((volatile char *)memory)[at] = 0;
}

static uint32_t choose_clock(void)
{
    uint32_t clock = control_settings()->trace.clock;
    return clock < REGION_CLOCK_MONOTONIC && region_counter_is_invariant() ? clock : REGION_CLOCK_MONOTONIC;
}

static bool carve(struct tracer *tracer)
{
    if (!rings.left && !add_chunk())
        return false;
    struct region_ring *ring = (struct region_ring *)rings.next;
    fault_in(rings.next, region_ring_size(rings.capacity));
    rings.next += region_ring_size(rings.capacity);
    rings.left--;
    if (rings.count == 0)
        rings.clock = choose_clock();

    tracer->ring = ring;
    tracer->mask = rings.capacity - 1;
    tracer->clock = rings.clock;
    if (rings.count++ == 0)
        trace_calibrate(tracer, rings.cost);
    ring->capacity = rings.capacity;
    ring->clock = rings.clock;
    memcpy(ring->cost, rings.cost, sizeof ring->cost);
    store_release(&ring->magic, REGION_RING_MAGIC);
    return true;
}

bool trace_ring_create(struct tracer *tracer)
{
    uint64_t start = sys_clock(CLOCK_MONOTONIC);
    if (!tracer->sites) {
        tracer->sites = private_alloc(sizeof *tracer->sites + FIRST_SITE_SLOTS * sizeof(struct trace_site));
        if (!tracer->sites)
            return false;
        tracer->sites->mask = FIRST_SITE_SLOTS - 1;
    }
    if (!lock_acquire(&rings_lock))
        return false;
    bool carved = carve(tracer);
    lock_release(&rings_lock);
    tracer->stalled += sys_clock(CLOCK_MONOTONIC) - start;
    return carved;
}

/* Pairs with the reader's release of the tail. A tail that makes no sense gives no room. */
static uint64_t free_words(const struct tracer *tracer, uint64_t head)
{
    uint64_t unread = head - load_acquire(&tracer->ring->tail);
    return unread <= tracer->mask ? tracer->mask - unread : 0;
}

/* After a stall, a quarter of the ring must be free, or each few events would stall again. */
bool trace_ring_has_room(struct tracer *tracer)
{
    uint64_t head = load_relaxed(&tracer->ring->head), room = free_words(tracer, head);
    if (room < (tracer->is_dropping ? tracer->mask / 4 : KEPT_WORDS + SLOW_PATH_WORDS))
        return false;
    tracer->limit = head + room - KEPT_WORDS;
    return true;
}

struct liveness {
    int pid;
    bool is_alive; /* false too if it cannot be told, as from another PID namespace */
};

/* A pidfd can tell a process that has ended from a live one, even before its parent has waited for it. */
static void probe_process(void *argument)
{
    struct liveness *process = argument;
    struct pollfd exited = {.fd = (int)sys_descriptor(pidfd_open, process->pid, 0), .events = POLLIN};
    if (exited.fd < 0) {
        process->is_alive = exited.fd != -ESRCH && sys(kill, process->pid, 0) != -ESRCH;
        return;
    }
    struct timespec at_once = {0};
    process->is_alive = sys(ppoll, &exited, 1, &at_once) == 0;
    sys(close, exited.fd);
}

static bool process_is_alive(int pid)
{
    struct liveness process = {.pid = pid};
    descriptors_run(probe_process, &process);
    return process.is_alive;
}

static bool reader_may_come(const struct region_ring *ring, uint64_t silence, uint64_t waited)
{
    int pid = load_relaxed(&ring->reader_pid);
    if (pid == 0 && waited >= PATIENCE_UNTIL_FOUND)
        return false;
    if (pid == 0 && channel_invitation())
        pid = channel_invitation()->recorder_pid;
    if (pid < 0)
        return false;
    return silence < PATIENCE_IF_UNSURE || (pid > 0 && silence < PATIENCE_IF_ALIVE && process_is_alive(pid));
}

/* A signal handler may fork during the wait, and the child has no header yet. */
static uint32_t read_heartbeat(void)
{
    const struct region_header *header = region_header();
    return header ? load_relaxed(&header->heartbeat) : 0;
}

static bool wait_for_reader(const struct tracer *tracer)
{
    const struct region_ring *ring = tracer->ring;
    uint64_t heartbeat = read_heartbeat(), silence = 0, waited = 0;
    while (free_words(tracer, load_relaxed(&ring->head)) < tracer->mask / 4) {
        if (!reader_may_come(ring, silence, waited))
            return false;
        /* Naps are added up, not timed, so that being stopped together with the reader is not held against it. */
        uint64_t nap = waited < NANOSECONDS / 100 ? NAP_NANOSECONDS : NANOSECONDS / 200;
        sys_sleep(nap);
        waited += nap;
        silence = read_heartbeat() == heartbeat ? silence + nap : 0;
        heartbeat = read_heartbeat();
    }
    return true;
}

/* A handler that waits inside this wait is not counted twice, since the sum is read first. */
bool trace_ring_wait(struct tracer *tracer)
{
    uint64_t origin = sys_clock(CLOCK_MONOTONIC) - tracer->stalled;
    bool has_room = wait_for_reader(tracer);
    tracer->stalled = sys_clock(CLOCK_MONOTONIC) - origin;
    return has_room;
}

bool trace_ring_write(struct tracer *tracer, enum region_trace_control kind, const void *message, size_t size)
{
    struct region_ring *ring = tracer->ring;
    uint64_t head = load_relaxed(&ring->head), words = 1 + size / sizeof(uint64_t);
    if (free_words(tracer, head) < words)
        return false;
    /* The first word holds the number of times that the ring has wrapped, so that it differs from the word that it
     * overwrites. */
    uint64_t lap = (uint16_t)(head / (tracer->mask + 1));
    ring->words[head & tracer->mask] = lap << REGION_EVENT_TIME_BITS | kind;
    for (uint64_t i = 1; i < words; i++)
        memcpy(&ring->words[(head + i) & tracer->mask], (const uint64_t *)message + i - 1, sizeof(uint64_t));
    tracer->control_words += words;
    store_release(&ring->head, head + words);
    return true;
}
