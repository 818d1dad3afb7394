/* Programs with and without spikes. usage: spikes MODE MILLISECONDS
 *
 * The main thread serves requests for that much CPU time. The mode says what else happens:
 *  - steady: nothing; each request takes one of several paths at random, some of them rare;
 *  - stages: the work changes for good after a short stage in the middle;
 *  - script: the same, but each side also does a little of the other's work;
 *  - rounds: every round is six long steps;
 *  - burst: `compact` runs for 60 ms, once in each third of the time;
 *  - stall: `reload` sleeps for 120 ms, once.
 * A spike prints the clock time at which it began and ended. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define MS 1000000LL

static volatile unsigned long sink;

static long long read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

/* Each function has a loop of its own, so that it is the leaf of its samples. */
#define COMPUTES(name, nanoseconds)                                               \
    NOINLINE void name(void)                                                      \
    {                                                                             \
        for (long long end = read_clock(CLOCK_THREAD_CPUTIME_ID) + (nanoseconds); \
             read_clock(CLOCK_THREAD_CPUTIME_ID) < end;)                          \
            for (int i = 0; i < 100000; i++)                                      \
                sink += __COUNTER__;                                              \
    }

COMPUTES(parse, MS / 2)
COMPUTES(render, MS / 3)
COMPUTES(audit, 3 * MS)
COMPUTES(rehash, 60 * MS)
COMPUTES(link_all, MS)
COMPUTES(step_a, 25 * MS)
COMPUTES(step_b, 25 * MS)
COMPUTES(step_c, 25 * MS)
COMPUTES(step_d, 25 * MS)
COMPUTES(step_e, 25 * MS)
COMPUTES(step_f, 25 * MS)

NOINLINE void serve(void)
{
    parse();
    if (rand() % 2)
        render();
    if (rand() % 50 == 0)
        audit();
    sink++;
}

NOINLINE void compact(void)
{
    rehash();
    sink++;
}

NOINLINE void reload(void)
{
    usleep(120000);
    sink++;
}

static void repeat(void (*work)(void), long long nanoseconds)
{
    for (long long end = read_clock(CLOCK_THREAD_CPUTIME_ID) + nanoseconds; read_clock(CLOCK_THREAD_CPUTIME_ID) < end;)
        work();
}

static void spike(void (*work)(void))
{
    long long began = read_clock(CLOCK_REALTIME);
    work();
    printf("%lld %lld\n", began, read_clock(CLOCK_REALTIME));
}

static void mostly_link(void)
{
    for (int i = 0; i < 10; i++)
        link_all();
    serve();
}

static void mostly_serve(void)
{
    for (int i = 0; i < 15; i++)
        serve();
    link_all();
}

static void one_round(void)
{
    void (*const steps[])(void) = {step_a, step_b, step_c, step_d, step_e, step_f};
    for (int i = 0; i < 6; i++)
        steps[i]();
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    const char *mode = argv[1];
    long long total = atoi(argv[2]) * MS;
    if (strcmp(mode, "burst") == 0) {
        for (int third = 0; third < 3; third++) {
            repeat(serve, total / 6);
            spike(compact);
            repeat(serve, total / 6);
        }
    } else if (strcmp(mode, "stall") == 0 || strcmp(mode, "stages") == 0) {
        repeat(serve, total / 2);
        spike(mode[3] == 'l' ? reload : compact);
        repeat(mode[3] == 'l' ? serve : link_all, total / 2);
    } else if (strcmp(mode, "script") == 0) {
        repeat(mostly_serve, total / 2);
        spike(compact);
        repeat(mostly_link, total / 2);
    } else {
        repeat(strcmp(mode, "rounds") == 0 ? one_round : serve, total);
    }
    return 0;
}
