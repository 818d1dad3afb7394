/* Loads that are large in one direction each. Every one prints the peak resident bytes of its process.
 * usage: extremes blocks N             N live blocks
 *        extremes threads N            N threads in turn
 *        extremes sites N              N allocations from ten sites
 *        extremes stacks N [ROUNDS]    N distinct stacks, each allocating once a round; rounds are 10 ms apart */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
#define KEEP(p) __asm__ volatile("" : : "r"(p) : "memory")

FRAME static void hold_blocks(long count)
{
    for (long i = 0; i < count; i++)
        KEEP(malloc(24));
}

FRAME static void allocate(size_t size)
{
    void *block = malloc(size);
    KEEP(block);
    free(block);
    KEEP(size);
}

static void *short_thread(void *unused)
{
    for (size_t size = 1; size <= 100; size++)
        allocate(size);
    return unused;
}

FRAME static void start_threads(long count)
{
    for (long i = 0; i < count; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, short_thread, NULL) || pthread_join(thread, NULL))
            exit(1);
    }
}

FRAME static void use_ten_sites(long count)
{
    for (long i = 0; i < count; i += 10) {
#pragma GCC unroll 10
        for (size_t site = 1; site <= 10; site++)
            allocate(16 * site);
    }
}

/* Each octal digit of `path` picks a function, so each path is a stack of its own, all of one depth. */
static void (*const digits[8])(long path, int depth);

#define DIGIT(n)                                      \
    FRAME static void digit_##n(long path, int depth) \
    {                                                 \
        if (depth)                                    \
            digits[path % 8](path / 8, depth - 1);    \
        else                                          \
            allocate(16 + n);                         \
        KEEP(path);                                   \
    }

DIGIT(0)
DIGIT(1)
DIGIT(2)
DIGIT(3)
DIGIT(4)
DIGIT(5)
DIGIT(6)
DIGIT(7)

static void (*const digits[8])(long, int) = {digit_0, digit_1, digit_2, digit_3, digit_4, digit_5, digit_6, digit_7};

FRAME static void visit_stacks(long count, long rounds)
{
    for (long round = 0; round < rounds; round++) {
        for (long path = 0; path < count; path++)
            digit_0(path, 7);
        usleep(10000);
    }
}

/* Not getrusage(), whose peak includes that of the process before exec. */
static void print_peak(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    long kibibytes;
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (sscanf(line, "VmHWM: %ld", &kibibytes) == 1)
            printf("%ld\n", kibibytes * 1024);
}

int main(int argc, char **argv)
{
    long count = argc > 2 ? atol(argv[2]) : 0;
    if (count <= 0)
        return 2;
    if (strcmp(argv[1], "blocks") == 0)
        hold_blocks(count);
    else if (strcmp(argv[1], "threads") == 0)
        start_threads(count);
    else if (strcmp(argv[1], "sites") == 0)
        use_ten_sites(count);
    else
        visit_stacks(count, argc > 3 ? atol(argv[3]) : 1);
    print_peak();
}
