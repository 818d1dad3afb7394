/* Parks the other threads for a leak scan. Each is sent Sonde's signal and waits in the handler, which is the only way
 * to its registers without ptrace. */
#pragma once

#include "region/memory_records.h"
#include "runtime/leaks/leak_arch.h"
#include "runtime/thread.h"

enum parking {
    PARKING_ASKED,
    PARKING_DONE,
    PARKING_SILENT, /* It did not answer in time, and may still be running. */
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
    struct blocked_call *call_to_restart; /* on the stack of its handler */
};

struct parked_threads {
    struct parked_thread *items;
    size_t count, capacity;
    bool are_from_proc; /* Otherwise they are only the threads that have entered a hook. */
};

/* Call it inside descriptors_run(), with the threads paused, and call leak_threads_release() whatever it returns. */
enum region_scan_failure leak_threads_park(struct parked_threads *threads, const struct thread *scanner, bool at_exit);
void leak_threads_release(struct parked_threads *threads);

/* `self` may be NULL. */
void leak_threads_on_signal(const struct thread *self, const siginfo_t *info, ucontext_t *context);
