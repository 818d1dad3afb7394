/* Allocation patterns whose every figure is known. */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "scenario.h"

#define SITE(name)                          \
    NOINLINE static void *name(size_t size) \
    {                                       \
        return kept(malloc(size));          \
    }
SITE(early)
SITE(spike)
SITE(late)
SITE(brief)
SITE(produce)
SITE(bulk)

/* The peak is early's 1,000 bytes and spike's 5,000,001, for an instant. */
static void metrics(void)
{
    void *first = early(1000), *blocks[100];
    for (int i = 0; i < 100; i++)
        blocks[i] = spike(50000);
    free(spike(1));
    for (int i = 0; i < 100; i++)
        free(blocks[i]);
    free(first);
    for (int i = 0; i < 5000; i++)
        free(brief(10));
    for (int i = 0; i < 30; i++)
        late(100);
}

NOINLINE static void realloc_edges(void)
{
    volatile size_t huge = SIZE_MAX / 2;
    void *block = kept(realloc(kept(NULL), 10));
    errno = 0;
    CHECK(!realloc(kept(block), huge) && errno == ENOMEM);
    errno = 0;
    CHECK(!kept(calloc(huge, 4)) && errno == ENOMEM);
    errno = 0;
    CHECK(!reallocarray(NULL, huge, 4) && errno == ENOMEM);
    errno = 0;
    CHECK(!kept(malloc(huge)) && errno == ENOMEM);
    free(kept(NULL));
    CHECK(!kept(realloc(kept(malloc(200)), 0)));
    KEEP(realloc(kept(malloc(3000)), 40000));
}

enum {
    RACERS = 8,
    SLOTS = 7,
    RACE_ROUNDS = 40000
};
static void *_Atomic slots[SLOTS];

NOINLINE static void *racer(void *seed)
{
    uint64_t state = (uintptr_t)seed;
    for (int i = 0; i < RACE_ROUNDS; i++) {
        void *block = atomic_exchange(&slots[next_random(&state) % SLOTS], NULL);
        block = realloc(block, 1 + next_random(&state) % (i % 64 ? 300 : 30000));
        free(atomic_exchange(&slots[next_random(&state) % SLOTS], block));
    }
    return NULL;
}

static void realloc_race(void)
{
    pthread_t threads[RACERS];
    for (uintptr_t i = 0; i < RACERS; i++)
        threads[i] = start_thread(racer, (void *)(i + 1));
    join_threads(threads, RACERS);
    int held = 0;
    for (int i = 0; i < SLOTS; i++)
        held += slots[i] != NULL;
    fprintf(stderr, "%d\n", held);
}

enum {
    HANDED = 1000
};
static void *handed[HANDED];

static void *producer(void *unused)
{
    pthread_setname_np(pthread_self(), "producer");
    for (int i = 0; i < HANDED; i++)
        handed[i] = produce(64);
    return unused;
}

/* Each thread has ended, and its state has been used again, by the time that its blocks are freed. */
static void handover(void)
{
    for (int round = 0; round < 50; round++) {
        pthread_t thread = start_thread(producer, NULL);
        join_threads(&thread, 1);
        for (int i = 1; i < HANDED; i++)
            free(handed[i]);
    }
}

static pthread_barrier_t turn;

static void *free_and_stay(void *count)
{
    for (size_t i = 0; i < (size_t)count; i++)
        free(handed[i]);
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    return NULL;
}

/* The peak is 40,000 bytes. It is over before the later block comes, but only the other thread knows. */
static void freed_elsewhere(void)
{
    size_t count = strtoul(arguments[0], NULL, 10);
    for (size_t i = 0; i < count; i++)
        handed[i] = produce(40000 / count);
    pthread_barrier_init(&turn, NULL, 2);
    pthread_t thread = start_thread(free_and_stay, (void *)count);
    pthread_barrier_wait(&turn);
    bulk(20000);
    pthread_barrier_wait(&turn);
    join_threads(&thread, 1);
}

static atomic_int holders, most_holders;

static void *hold_briefly(void *size)
{
    for (int i = 0; i < 200000; i++) {
        void *block = bulk((size_t)size);
        if (++holders == 2)
            most_holders = 2;
        holders--;
        free(block);
    }
    return NULL;
}

/* Prints how many of the blocks were certainly live at once. */
static void racing_peaks(void)
{
    void *size = (void *)strtoul(arguments[0], NULL, 10);
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    most_holders = 1;
    pthread_t thread = start_thread(hold_briefly, size);
    hold_briefly(size);
    join_threads(&thread, 1);
    fprintf(stderr, "%d\n", most_holders);
}

static void *_Atomic traded[4096];

/* Each bit of the path, below its highest, chooses between two calls. */
NOINLINE static void *allocate_along(uint32_t path, size_t size)
{
    if (path == 1)
        return bulk(size);
    if (path & 1) {
        void *block = allocate_along(path / 2, size);
        __asm__ volatile("nop");
        return block;
    }
    return allocate_along(path / 2, size);
}

static void *trade(void *seed)
{
    uint64_t state = (uintptr_t)seed;
    for (int i = 0; i < 400; i++) {
        void *block = allocate_along(64 + next_random(&state) % 64, i % 50 ? 100 : next_random(&state) % 100000);
        free(atomic_exchange(&traded[next_random(&state) % 4096], block));
    }
    return NULL;
}

static void *start_traders(void *seed)
{
    for (int i = 0; i < 100; i++) {
        pthread_t thread = start_thread(trade, (char *)seed + i);
        join_threads(&thread, 1);
    }
    return NULL;
}

/* Short threads free each other's blocks, so their pages are recycled while the high is still rising. */
static void trading_threads(void)
{
    pthread_t threads[4];
    for (uintptr_t i = 0; i < 4; i++)
        threads[i] = start_thread(start_traders, (void *)(i * 1000));
    join_threads(threads, 4);
}

static void *stay_with_block(void *unused)
{
    bulk(1000);
    pthread_barrier_wait(&turn);
    return unused;
}

static void quiet_threads(void)
{
    pthread_t threads[50];
    pthread_barrier_init(&turn, NULL, 50);
    for (int i = 0; i < 50; i++)
        threads[i] = start_thread(stay_with_block, NULL);
    join_threads(threads, 50);
}

/* Churning earns a thread the right to keep bytes out of the shared total. Then all threads hold a block at once. */
static void *churn_then_hold(void *unused)
{
    for (int i = 0; i < atoi(arguments[1]); i++)
        free(kept(malloc(1000 + i % 50 * 1000)));
    pthread_barrier_wait(&turn);
    void *block = kept(malloc((size_t)atoi(arguments[2])));
    pthread_barrier_wait(&turn);
    free(block);
    return unused;
}

static void crowd(void)
{
    int count = atoi(arguments[0]);
    pthread_t threads[count];
    pthread_barrier_init(&turn, NULL, (unsigned)count);
    for (int i = 0; i < count; i++)
        threads[i] = start_thread(churn_then_hold, NULL);
    join_threads(threads, count);
}

static void *name_and_stay(void *name)
{
    prctl(PR_SET_NAME, name);
    bulk(1);
    return free_and_stay(0);
}

static void named_by_prctl(void)
{
    pthread_barrier_init(&turn, NULL, 2);
    start_thread(name_and_stay, "keeper");
    pthread_barrier_wait(&turn);
}

static sigjmp_buf escape;

static void jump_out(int signal)
{
    siglongjmp(escape, signal);
}

static void exit_at_once(int signal)
{
    exit(signal - SIGSEGV);
}

/* The allocator faults on the block's header, and the handler never returns to it. */
static void leave_allocator(void)
{
    void *volatile unreadable = (char *)mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + 64;
    signal(SIGSEGV, strcmp(arguments[0], "jump") == 0 ? jump_out : exit_at_once);
    if (!sigsetjmp(escape, 1))
        KEEP(realloc(unreadable, 1));
    KEEP(malloc(1));
    bulk(100);
}

/* Keeps `count` blocks live at once, of sizes that fill both kinds of span, then frees all but each thousandth. */
static void many_blocks(void)
{
    size_t count = strtoul(arguments[0], NULL, 10);
    void **blocks = calloc(count, sizeof *blocks);
    for (size_t i = 0; i < count; i++)
        blocks[i] = bulk(i % 4 ? 24 : 400);
    for (size_t i = 0, at = 0; i < count; i++, at = (at + 7919) % count)
        if (at % 1000)
            free(blocks[at]);
    free(blocks);
}

enum {
    SPARSE_BLOCKS = 20000,
    BUSY_BLOCKS = 2000
};
static void *_Atomic sparse[SPARSE_BLOCKS];

static void *replace_sparse_blocks(void *unused)
{
    for (unsigned i = 0; i < 200000; i++)
        free(atomic_exchange(&sparse[SPARSE_BLOCKS - 1 - i * 7 % BUSY_BLOCKS], late(5000)));
    return unused;
}

/* The heap is so large that its last blocks are in hash tables, which two threads then keep busy. */
static void busy_sparse_heap(void)
{
    for (unsigned i = 0; i < SPARSE_BLOCKS; i++)
        sparse[i] = bulk(5000);
    pthread_t other;
    pthread_create(&other, NULL, replace_sparse_blocks, NULL);
    replace_sparse_blocks(NULL);
    pthread_join(other, NULL);
}

NOINLINE static void branch(int depth, unsigned path);

NOINLINE static void left(int depth, unsigned path)
{
    branch(depth, path);
}

NOINLINE static void right(int depth, unsigned path)
{
    branch(depth, path);
}

NOINLINE static void branch(int depth, unsigned path)
{
    if (depth == 0)
        free(bulk(8));
    else
        (path & 1 ? left : right)(depth - 1, path >> 1);
}

static void many_stacks(void)
{
    int depth = atoi(arguments[0]);
    for (unsigned path = 0; path < 1U << depth; path++)
        branch(depth, path);
}

static pthread_key_t key;

static void on_key(void *value)
{
    free(value);
    free(brief(5));
    static _Thread_local int rounds;
    if (++rounds < 4)
        pthread_setspecific(key, brief(6));
}

static void *keyed(void *unused)
{
    pthread_setspecific(key, brief(7));
    return unused;
}

static void key_destructors(void)
{
    pthread_key_create(&key, on_key);
    for (int i = 0; i < atoi(arguments[0]); i++) {
        pthread_t thread = start_thread(keyed, NULL);
        join_threads(&thread, 1);
    }
    int timers = 0;
    char line[200];
    FILE *file = fopen("/proc/self/timers", "r");
    while (file && fgets(line, sizeof line, file))
        timers += strncmp(line, "ID:", 3) == 0;
    CHECK(timers <= 1);
}

void __libc_free(void *); /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* After many frees that the hooks see, it makes some that they do not. Each address is used again at once. */
static void late_unseen_frees(void)
{
    for (int i = 0; i < atoi(arguments[0]); i++)
        free(early(40));
    for (int i = 0; i < atoi(arguments[1]); i++)
        __libc_free(late(40));
    free(late(40));
}

static void deepbind(void)
{
    void *plugin = dlopen(arguments[0], RTLD_NOW | RTLD_DEEPBIND);
    CHECK(plugin);
    void *(*swap)(void *) = (void *(*)(void *))dlsym(plugin, "plugin_swap");
    for (int i = 0; i < 10; i++)
        free(swap(early(100)));
}

SCENARIOS(SCENARIO(metrics), SCENARIO(realloc_edges), SCENARIO(realloc_race), SCENARIO(handover), SCENARIO(many_blocks),
          SCENARIO(many_stacks), SCENARIO(key_destructors), SCENARIO(deepbind), SCENARIO(freed_elsewhere),
          SCENARIO(leave_allocator), SCENARIO(named_by_prctl), SCENARIO(racing_peaks), SCENARIO(quiet_threads),
          SCENARIO(trading_threads), SCENARIO(crowd), SCENARIO(late_unseen_frees), SCENARIO(busy_sparse_heap))
