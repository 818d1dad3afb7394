/* Goes through three stages, and prints the clock time before, between and after them: it computes in `first`, sleeps
 * in `second` and computes in `third`. With an argument it then kills itself. */
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static volatile unsigned long sink;

static long long read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static inline __attribute__((always_inline)) void compute(long long milliseconds)
{
    for (long long end = read_clock(CLOCK_THREAD_CPUTIME_ID) + milliseconds * 1000000;
         read_clock(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int i = 0; i < 20000; i++)
            sink += i;
}

NOINLINE void first(void)
{
    compute(150);
}

NOINLINE void second(void)
{
    usleep(200000);
    sink++;
}

NOINLINE void third(void)
{
    compute(120);
}

static void mark(void)
{
    usleep(2000);
    printf("%lld\n", read_clock(CLOCK_REALTIME));
    fflush(stdout);
    usleep(2000);
}

int main(int argc, char **argv)
{
    (void)argv;
    mark();
    first();
    mark();
    second();
    mark();
    third();
    mark();
    if (argc > 1)
        raise(SIGKILL);
    return 0;
}
