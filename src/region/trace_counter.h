/* The CPU's counter, which the tracer reads and the recorder calibrates. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)

#include <cpuid.h>

static inline uint64_t region_counter(void)
{
    return __builtin_ia32_rdtsc();
}

static inline void region_counter_fence(void)
{
    __asm__ volatile("lfence" ::: "memory");
}

static inline bool region_counter_is_invariant(void)
{
    unsigned a, b, c, d;
    return __get_cpuid(0x80000007, &a, &b, &c, &d) && d & 1 << 8;
}

#elif defined(__aarch64__)

static inline uint64_t region_counter(void)
{
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}

static inline void region_counter_fence(void)
{
    __asm__ volatile("isb" ::: "memory");
}

static inline bool region_counter_is_invariant(void)
{
    return true;
}

#endif

static inline uint64_t region_counter_fenced(void)
{
    region_counter_fence();
    uint64_t ticks = region_counter();
    region_counter_fence();
    return ticks;
}
