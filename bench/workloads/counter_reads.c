/* The floor for a tracer: prints the nanoseconds that one read of the CPU's counter takes. */
#include <stdio.h>
#include <time.h>

#include "../../src/region/trace_counter.h"

enum {
    READS = 10000000
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(void)
{
    double start = now();
    for (int i = 0; i < READS; i++)
        __asm__ volatile("" : : "r"(region_counter()));
    printf("%.2f\n", (now() - start) / READS);
}
