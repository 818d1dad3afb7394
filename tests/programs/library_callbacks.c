/* Listens to its own allocations through callbacks. */
#include <malloc.h>

#include "library.h"

struct tally {
    _Atomic long allocs, bytes, frees;
};

static void count_alloc(void *tally, void *block, size_t size)
{
    CHECK(block);
    free(kept(malloc(7)));
    ((struct tally *)tally)->allocs++;
    ((struct tally *)tally)->bytes += (long)size;
    errno = EDOM;
}

static void count_free(void *tally, void *block)
{
    CHECK(block);
    free(kept(malloc(7)));
    ((struct tally *)tally)->frees++;
}

static void every_entry_point(void)
{
    static struct tally tally;
    volatile size_t too_much = SIZE_MAX / 2;
    CHECK(sonde_callbacks_add(count_alloc, count_free, &tally) == 0);
    errno = 0;
    void *blocks[] = {malloc(1),       calloc(2, 5), realloc(NULL, 100),           aligned_alloc(64, 1024),
                      memalign(32, 2), valloc(3),    reallocarray(NULL, 10, 1000), NULL};
    CHECK(posix_memalign(&blocks[7], 64, 4) == 0 && errno == 0);
    CHECK(!kept(malloc(too_much)) && !kept(realloc(kept(blocks[0]), too_much)) && errno == ENOMEM);
    blocks[1] = realloc(blocks[1], 20000);
    CHECK(!kept(realloc(blocks[2], 0)));
    blocks[2] = NULL;
    for (int i = 0; i < 8; i++)
        free(kept(blocks[i]));
    CHECK(sonde_callbacks_remove(count_alloc, count_free, &tally) == 0);
    free(kept(malloc(1)));
    CHECK(tally.allocs == 9 && tally.frees == 9 && tally.bytes == 31144);
}

static void remove_self(void *calls, void *block, size_t size)
{
    (void)block, (void)size;
    ++*(volatile int *)calls;
    CHECK(sonde_callbacks_remove(remove_self, NULL, calls) == 0);
}

static void adding_and_removing(void)
{
    static struct tally tallies[9];
    static int calls;
    CHECK(sonde_callbacks_add(NULL, NULL, NULL) == -EINVAL &&
          sonde_callbacks_remove(NULL, count_free, NULL) == -ENOENT);
    CHECK(sonde_callbacks_add(remove_self, NULL, &calls) == 0);
    CHECK(sonde_callbacks_add(remove_self, NULL, &calls) == -EEXIST);
    free(kept(malloc(1)));
    for (int i = 0; i < 9; i++)
        CHECK(sonde_callbacks_add(NULL, count_free, &tallies[i]) == (i < 8 ? 0 : -ENOSPC));
    free(kept(malloc(1)));
    pid_t pid = fork();
    free(kept(malloc(1)));
    KEEP(0);
    for (int i = 0; i < 8; i++)
        CHECK(sonde_callbacks_remove(NULL, count_free, &tallies[i]) == 0 && tallies[i].frees == 2);
    if (pid == 0)
        _exit(0);
    check_child(pid);
    CHECK(calls == 1);
}

static void check_alive(void *is_alive, void *block)
{
    (void)block;
    for (int i = 0; i < 20; i++)
        CHECK(*(atomic_bool *)is_alive);
}

static void removal_waits(void)
{
    atomic_bool stop = false, is_alive[2];
    pthread_t threads[] = {start_thread(churn, &stop), start_thread(churn, &stop)};
    for (int i = 0; i < 100; i++) {
        is_alive[i % 2] = true;
        CHECK(sonde_callbacks_add(NULL, check_alive, &is_alive[i % 2]) == 0);
        usleep(100);
        CHECK(sonde_callbacks_remove(NULL, check_alive, &is_alive[i % 2]) == 0);
        is_alive[i % 2] = false;
    }
    stop = true;
    join_threads(threads, 2);
}

/* Whether each address is allocated, by what the callbacks have heard. */
static _Atomic char is_allocated[1 << 24];
static _Atomic long heard;

static void hear_alloc(void *context, void *block, size_t size)
{
    (void)context, (void)size;
    CHECK(!atomic_exchange(&is_allocated[(uintptr_t)block / 16 % sizeof is_allocated], true));
    heard++;
}

static void hear_free(void *context, void *block)
{
    (void)context;
    CHECK(atomic_exchange(&is_allocated[(uintptr_t)block / 16 % sizeof is_allocated], false));
}

/* With one arena and no thread cache, an address passes from thread to thread at once. */
static void in_order(void)
{
    CHECK(sonde_callbacks_add(hear_alloc, hear_free, NULL) == 0 && sonde_heap_start(0) == 0);
    atomic_bool stop = false;
    pthread_t threads[] = {start_thread(churn, &stop), start_thread(churn, &stop), start_thread(churn, &stop)};
    for (int resets = 0; resets < 20 || heard < 200000; resets++)
        CHECK(sonde_reset() == 0 && usleep(1000) == 0);
    stop = true;
    join_threads(threads, 3);
}

SCENARIOS(SCENARIO(every_entry_point), SCENARIO(adding_and_removing), SCENARIO(removal_waits), SCENARIO(in_order))
