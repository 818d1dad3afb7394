/* Patterns that bias a careless sampler. The argument is the mean gap between samples. */
#include <pthread.h>

#include "common.h"

static size_t mean;

#define SITE(name)                         \
    NOINLINE static void name(size_t size) \
    {                                      \
        void *block = malloc(size);        \
        KEEP(block);                       \
        free(block);                       \
    }

SITE(mixed)
SITE(tick)
SITE(tock)
SITE(once_a_thread)

NOINLINE static void kept(size_t size)
{
    KEEP(malloc(size));
}

static void *allocate_once(void *unused)
{
    once_a_thread(mean / 10);
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    mean = (size_t)atol(argv[1]);
    for (int i = 0; i < 40000; i++)
        mixed(i % 1000 ? 16 : 1 << 20);
    for (int i = 0; i < 400; i++) {
        tick(mean / 4);
        tock(mean - mean / 4);
    }
    for (int i = 0; i < 5000; i++)
        kept(100);
    for (int i = 0; i < 300; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, allocate_once, NULL) == 0);
        pthread_join(thread, NULL);
    }
    return 0;
}
