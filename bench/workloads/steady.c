/* A process to attach to. After a line on its stdin it makes PAIRS pairs of malloc and free, at a few stacks, and
 * prints the CPU nanoseconds that a pair took in the quickest of many rounds. Its THREADS other threads only wait.
 * Usage: steady PAIRS THREADS */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    ROUNDS = 50,
    LIVE_BLOCKS = 1024,
};

static void *blocks[LIVE_BLOCKS];

static double cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

__attribute__((noinline)) static void replace(long index, int depth)
{
    if (depth) {
        replace(index, depth - 1);
    } else {
        free(blocks[index % LIVE_BLOCKS]);
        blocks[index % LIVE_BLOCKS] = malloc(16 + (size_t)index % 13 * 16);
    }
    __asm__ volatile("" ::: "memory");
}

static void *wait_for_ever(void *unused)
{
    pause();
    return unused;
}

int main(int argc, char **argv)
{
    long pairs = (argc > 1 ? strtol(argv[1], NULL, 10) : 0) / ROUNDS + 1;
    for (long threads = argc > 2 ? strtol(argv[2], NULL, 10) : 0; threads > 0; threads--)
        pthread_create(&(pthread_t){0}, NULL, wait_for_ever, NULL);
    setlinebuf(stdout);
    puts("ready");
    while (getchar() == '\n') {
        double least = 0;
        for (int round = 0; round < ROUNDS; round++) {
            double start = cpu_ns();
            for (long i = 0; i < pairs; i++)
                replace(i, (int)(i % 4));
            double took = cpu_ns() - start;
            if (round == 0 || took < least)
                least = took;
        }
        printf("%.2f\n", least / (double)pairs);
    }
    return 0;
}
