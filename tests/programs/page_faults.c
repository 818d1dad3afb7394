/* Touches known amounts of memory that no allocator knows of. The first argument names a play. */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define NAMED __attribute__((noipa))
#define MIB ((size_t)1 << 20)

static char *fresh(size_t size, int advice)
{
    char *start = mmap(NULL, size + 2 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    start += -(uintptr_t)start % (2 * MIB);
    madvise(start, size, advice);
    return start;
}

/* The pauses let the recorder keep up with every fault, even on a busy machine. */
static useconds_t pause_us;

static inline __attribute__((always_inline)) void touch(size_t size, int advice)
{
    volatile char *start = fresh(size, advice);
    for (size_t at = 0; at < size; at += 4096) {
        start[at] = 1;
        if (pause_us && at % (64 * 4096) == 0)
            usleep(pause_us);
    }
}

static NAMED void in_main(void)
{
    touch(8 * MIB, MADV_NOHUGEPAGE);
}

static NAMED void *in_thread(void *unused)
{
    touch(16 * MIB, MADV_NOHUGEPAGE);
    return unused;
}

static NAMED void in_child(void)
{
    touch(4 * MIB, MADV_NOHUGEPAGE);
}

static NAMED void in_huge_pages(void)
{
    touch(16 * MIB, MADV_HUGEPAGE);
}

static NAMED void *in_short_thread(void *unused)
{
    touch(10 * 4096, MADV_NOHUGEPAGE);
    return unused;
}

static NAMED void naps(void)
{
    for (int i = 0; i < 100; i++)
        usleep(500);
    __asm__ volatile("");
}

static void run_thread(void *(*function)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    pthread_join(thread, NULL);
}

static void family(void)
{
    in_main();
    run_thread(in_thread);
    if (fork() == 0) {
        in_child();
        exit(0);
    }
    wait(NULL);
}

static void print_huge_bytes(void)
{
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    for (char line[256]; fgets(line, sizeof line, file);)
        if (strncmp(line, "AnonHugePages:", 14) == 0)
            printf("%ld\n", 1024 * atol(line + 14));
}

static void say_and_wait(const char *word)
{
    puts(word);
    fflush(stdout);
    getchar();
}

int main(int count, char **arguments)
{
    const char *play = arguments[1];
    pause_us = count > 2 ? (useconds_t)atoi(arguments[2]) : 0;
    if (strcmp(play, "family") == 0)
        family();
    if (strcmp(play, "told") == 0) {
        say_and_wait("ready");
        in_main();
        run_thread(in_thread);
        say_and_wait("done");
    }
    if (strcmp(play, "huge") == 0) {
        in_huge_pages();
        print_huge_bytes();
    }
    for (int i = 0; strcmp(play, "short_threads") == 0 && i < 200; i++)
        run_thread(in_short_thread);
    if (strcmp(play, "populate") == 0)
        return mmap(NULL, 64 * MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) == MAP_FAILED;
    if (strcmp(play, "naps") == 0)
        naps();
    return 0;
}
