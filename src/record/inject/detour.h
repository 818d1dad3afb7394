/* Makes one thread of another process call a few functions, and then go on as if nothing had happened.
 *
 * The thread is stopped, and its registers and a list of calls are written below its stack pointer, where they disturb
 * nothing. A single ptrace request then points it at a short piece of code, and sonde lets go. That code makes the
 * calls, and by itself restores the vector registers, errno, the signal mask and the other registers, and goes back
 * into the system call that was interrupted. So at every instant the thread is either untouched or needs no further
 * help. */
#pragma once

#include <time.h>

#include "record/inject/target.h"
#include "region/injection.h"

/* What the thread is to do: the first of these that is asked for. */
struct detour_task {
    int new_memfd;       /* If this is not 0, make a memfd, and give it the first free number from this one up. */
    const char *library; /* Open this, and call the entry point that lies `entry` bytes into it. */
    uint64_t entry;      /* Without a library, call this address. */
    struct region_injection request; /* The entry point gets this. */
    int memfd_to_close;              /* If this is not 0, close it once the library has been tried. */
};

/* The thread writes this into the target's spare data. */
struct detour_report {
    uint64_t lock_error; /* If the loader's lock stayed taken, nothing was done. */
    int64_t result;      /* This is the memfd's number or the entry point's result, or 0 if dlopen() failed. */
    uint64_t message;    /* In that case, the address of dlerror()'s text, or 0. */
    uint64_t handle;     /* What dlopen() returned. It points to the library's bias. */
    struct timespec finished;
};
_Static_assert(sizeof(struct detour_report) <= TARGET_SPARE_DATA, "the report fits the spare data");

/* Refuses a process that a detour or the runtime could harm, or a CPU that Sonde cannot make a detour on. It adds to
 * `limits` what the runtime must do without in this process. */
struct error *detour_check(const struct target *target, uint32_t *limits);

/* Tries threads until one is at a safe point and gets the loader's lock, or until the monotonic clock passes
 * `deadline`. Then it waits for the report. It raises `longest_pause` to the longest time for which a thread was held
 * up. The error's errno is EAGAIN if nothing was done. Only a helper process may call either function. */
struct error *detour_run(const struct target *target, const struct detour_task *task, int64_t deadline,
                         struct detour_report *report, int64_t *longest_pause);
