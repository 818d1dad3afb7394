/* Benchmarks with phases. Prints what the interface returns. usage: trace_phases CASE. Valid as C and as C++. */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "common.h"
#include "sonde.h"

static NOINLINE void leaf(void)
{
    KEEP(0);
}

static NOINLINE void allocate(void)
{
    void *block = malloc(100);
    KEEP(block);
    free(block);
}

static NOINLINE void iteration(void)
{
    leaf();
    leaf();
    leaf();
    allocate();
    allocate();
}

static void measure(const char *name, uint64_t repetition, uint64_t iterations, const char *invalid)
{
    iterations = sonde_phase_limit(iterations);
    CHECK(sonde_phase_begin(name, repetition, iterations) == 0);
    for (uint64_t i = 0; i < iterations; i++)
        iteration();
    if (invalid)
        CHECK(sonde_phase_invalidate(invalid) == 0);
    printf("%d\n", sonde_phase_end());
}

static void *bystander(void *unused)
{
    leaf();
    return unused;
}

static void passing(void)
{
    iteration();
    for (uint64_t repetition = 0; repetition < 3; repetition++)
        measure("steady", repetition, 1000, NULL);

    pthread_t thread;
    CHECK(sonde_phase_begin("late", 0, 0) == 0);
    CHECK(pthread_create(&thread, NULL, bystander, NULL) == 0 && pthread_join(thread, NULL) == 0);
    for (int i = 0; i < 10; i++)
        leaf();
    CHECK(sonde_phase_set_iterations(4) == 0);
    printf("%d\n", sonde_phase_end());
}

static void failing(void)
{
    measure("work", 0, 10, NULL);
    measure("work", 1, 500, "cold \"cache\"");
    measure("work", 0, 700, NULL);
    sonde_phase_begin("empty", 0, 1);
    printf("%d\n", sonde_phase_end());
    sonde_phase_begin("outer", 0, 1);
    printf("%d\n", sonde_phase_begin("inner", 0, 1));
    printf("%d\n", sonde_phase_end());
    printf("%d\n%d\n%d\n", sonde_phase_end(), sonde_phase_invalidate(NULL), sonde_phase_begin("", 0, 0));
    sonde_phase_begin("unfinished", 0, 1);
}

static volatile sig_atomic_t handled;

static void on_signal(int number)
{
    handled = number > 0;
}

static void signals(void)
{
    signal(SIGUSR1, on_signal);
    sonde_phase_begin("quiet", 0, 1);
    raise(SIGUSR1);
    int inside = handled;
    sonde_phase_end();
    printf("%d\n%d\n", inside, (int)handled);
}

/* The test stops the recorder before it sends the first line, and lets it go on before the second. */
static void on_cue(void)
{
    puts("ready");
    fflush(stdout);
    getchar();
    measure("flood", 0, 200000, NULL);
    fflush(stdout);
    getchar();
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    if (strcmp(argv[1], "passing") == 0)
        passing();
    if (strcmp(argv[1], "failing") == 0)
        failing();
    if (strcmp(argv[1], "signals") == 0)
        signals();
    if (strcmp(argv[1], "cue") == 0)
        on_cue();
}
