/* Keeps a hash table with as many blocks as the argument says. Then it allocates without end, and answers each line of
 * its input with the longest time, in seconds, for which it has been held up since the line before. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

struct entry {
    struct entry *next;
    long *value;
};

struct entry **buckets;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    long count = argc > 1 ? atol(argv[1]) / 2 : 0, bucket_count = count / 2 + 1;
    buckets = calloc(bucket_count, sizeof *buckets);
    for (long i = 0; i < count; i++) {
        struct entry *entry = malloc(sizeof *entry), **bucket = &buckets[random() % bucket_count];
        *entry = (struct entry){*bucket, calloc(1, 24)};
        *bucket = entry;
    }
    printf("%d\n", getpid());
    for (char line[16]; fflush(stdout) == 0;) {
        double longest = 0;
        while (!poll(&(struct pollfd){.events = POLLIN}, 1, 1)) {
            double before = now();
            void *volatile block = malloc(16);
            free(block);
            double held = now() - before;
            longest = held > longest ? held : longest;
        }
        if (read(0, line, sizeof line) <= 0)
            break;
        printf("%f\n", longest);
    }
}
