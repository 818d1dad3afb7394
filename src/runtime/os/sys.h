/* System calls made directly: they leave errno alone, are no cancellation points, and cannot be interposed. */
#pragma once

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "runtime/os/arch.h"

/* Older kernel headers lack these. The numbers are the same on every CPU. */
#ifndef __NR_pidfd_open
#define __NR_pidfd_open 434
#endif
#ifndef __NR_close_range
#define __NR_close_range 436
#endif
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

/* sys(close, fd) returns the result or a negative errno. */
#define sys(...) SYS_CALL(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYS_CALL(name, a, b, c, d, e, f, ...) \
    arch_syscall(__NR_##name, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

#define NANOSECONDS UINT64_C(1000000000)

static inline bool sys_failed(long result)
{
    return (unsigned long)result > -4096UL;
}

/* For a hook that stands in for libc: turns a negative errno into -1 and errno. */
static inline long sys_result(long result)
{
    if (!sys_failed(result))
        return result;
    errno = (int)-result;
    return -1;
}

static inline struct timespec to_timespec(uint64_t nanoseconds)
{
    return (struct timespec){(time_t)(nanoseconds / NANOSECONDS), (long)(nanoseconds % NANOSECONDS)};
}

static inline uint64_t from_timespec(struct timespec time)
{
    return (uint64_t)time.tv_sec * NANOSECONDS + (uint64_t)time.tv_nsec;
}

/* 0 if the clock cannot be read. */
static inline uint64_t sys_clock(clockid_t clock)
{
    struct timespec time = {0};
    sys(clock_gettime, clock, &time);
    return from_timespec(time);
}

/* The CPU clock of any thread of this process, as the kernel encodes it. */
static inline clockid_t sys_thread_clock(int tid)
{
    return (clockid_t)(~(unsigned)tid << 3 | 6);
}

/* nanosleep() would erase what the kernel remembers of a sleep that an injection has interrupted. */
static inline void sys_sleep(uint64_t nanoseconds)
{
    struct timespec time = to_timespec(nanoseconds);
    int never_woken = 0;
    sys(futex, &never_woken, FUTEX_WAIT_PRIVATE, 0, &time);
}

/* Asks the kernel, without risk of a fault: it reads the set before it finds the operation invalid. */
static inline bool sys_readable(uintptr_t address)
{
    return address != 0 && sys(rt_sigprocmask, -1, address, 0, 8) == -EINVAL;
}

/* Finds libc's own clock_gettime. One that is called by name may be a sanitizer's that has not started, or a fake. */
void clock_init(void);

/* CLOCK_MONOTONIC, without entering the kernel. */
uint64_t clock_now(void);
