/* What the test programs share: ways to keep the optimizer from removing the work whose profile is being checked. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <time.h>

/* A function that stays a frame of its own, under its own name. */
#ifdef __clang__
#define NOINLINE __attribute__((noinline, disable_tail_calls))
#else
#define NOINLINE __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

/* Makes a value count as used, so that an allocation is not optimized away. */
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

#define CHECK(condition)                                                            \
    do {                                                                            \
        if (!(condition)) {                                                         \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            exit(1);                                                                \
        }                                                                           \
    } while (0)

static inline int64_t thread_cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* The room that the kernel needs on a stack to deliver a signal. glibc before 2.34 has no name for this question. */
static inline size_t signal_frame_size(void)
{
    enum {
        MINIMUM_SIGNAL_STACK_ENTRY = 51,
        ENOUGH_BEFORE_LINUX_5_14 = 4096
    };
    return getauxval(MINIMUM_SIGNAL_STACK_ENTRY) ?: ENOUGH_BEFORE_LINUX_5_14;
}

struct cpu_budget {
    int64_t end;       /* on the thread's clock */
    int64_t next_look; /* on the monotonic clock: the budget cannot run out sooner */
};

/* Reading the thread's clock lets the kernel switch threads between two ticks. On a busy machine, a thread that does so
 * often can miss every tick for a long while, and with them its samples. So this reads it only a few times. */
static inline int cpu_budget_lasts(struct cpu_budget *budget)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    int64_t now = time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
    if (now < budget->next_look)
        return 1;
    int64_t left = budget->end - thread_cpu_ns();
    budget->next_look = now + left;
    return left > 0;
}

/* Repeats the statement that follows until the thread has used this much more CPU time. */
#define FOR_CPU_MS(milliseconds)                                                             \
    for (struct cpu_budget budget_ = {thread_cpu_ns() + (milliseconds)*INT64_C(1000000), 0}; \
         cpu_budget_lasts(&budget_);)

/* Burns this much of the thread's CPU time. It is a macro, so that the time is the calling function's own. */
#define spin_ms(milliseconds)                                              \
    do {                                                                   \
        FOR_CPU_MS (milliseconds)                                          \
            for (int spin_round_ = 0; spin_round_ < 200000; spin_round_++) \
                __asm__ volatile("" : : "r"(spin_round_));                 \
    } while (0)
