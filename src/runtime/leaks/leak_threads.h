/* Parking the other threads for a leak scan, in Sonde's signal handler: the only way to their registers.
 *
 * A system call that the signal broke is issued again afterwards, so the program sees no EINTR. */
#pragma once

#include "region/memory_records.h"
#include "runtime/leaks/leak_arch.h"
#include "runtime/thread.h"

enum parking {
    PARKING_ASKED,
    PARKING_DONE,
    PARKING_SILENT,
    PARKING_GONE
};

struct parked_thread {
    int tid;
    _Atomic int parking; /* enum parking */
    struct blocked_call call;
    /* Once it is parked. */
    const ucontext_t *context;
    const struct thread *thread; /* NULL if it never entered a hook */
    pthread_t handle;
};

struct parked_threads {
    struct parked_thread *items;
    size_t count, capacity;
};

/* The threads must be paused. Whatever it returns, call leak_threads_release() afterwards. */
enum region_scan_failure leak_threads_park(struct parked_threads *threads, bool at_exit);
void leak_threads_release(struct parked_threads *threads);

/* `self` may be NULL. */
void leak_threads_on_signal(const struct thread *self, const siginfo_t *info, ucontext_t *context);
