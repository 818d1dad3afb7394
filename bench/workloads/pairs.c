/* Does nothing but allocate and free, so that the cost of a hook shows. It prints the CPU nanoseconds that a pair took
 * in the quickest of many rounds, which noise can only have made slower. Usage: pairs PAIRS */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    ROUNDS = 50
};

static double cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
    long pairs = (argc > 1 ? strtol(argv[1], NULL, 10) : 50000000) / ROUNDS + 1;
    double least = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double start = cpu_ns();
        for (long i = 0; i < pairs; i++) {
            void *volatile block = malloc(64);
            free(block);
        }
        double took = cpu_ns() - start;
        if (round == 0 || took < least)
            least = took;
    }
    printf("%.2f\n", least / (double)pairs);
    return 0;
}
