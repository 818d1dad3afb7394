/* Notes the blocks of pools, and checks the counters against what it knows. */
#include <sys/mman.h>

#include "library.h"

static NOINLINE void *pool_take(char *block, size_t size)
{
    CHECK(sonde_note_alloc(block, size) == 0);
    return block;
}

static NOINLINE void *make_arena(size_t size)
{
    return calloc(1, size);
}

/* Of each size that the block table treats in its own way, and with the first note near and far from the start. */
static void beneath(void)
{
    static const size_t sizes[] = {1000, 15000, 100000, 5000000};
    for (int i = 0; i < 2000; i++)
        free(kept(malloc(1)));
    int64_t base = counters().live;
    for (int i = 0; i < 8; i++) {
        size_t size = sizes[i / 2];
        char *arena = make_arena(size), *first = arena + (i % 2 ? size - 400 : 0);
        free(kept(malloc(1)));
        for (int block = 0; block < 100; block++)
            pool_take(first + 3 * block, 3);
        CHECK(counters().live == base + 300);
        CHECK(sonde_note_free(first) == 0 && sonde_note_free(first) == 0 && counters().live == base + 297);
        CHECK(sonde_note_free_range(first + 4, 30) == 0 && counters().live == base + 267);
        if (i == 7)
            dump("live", "live");
        free(i % 3 ? arena : realloc(arena, size / 2));
        CHECK(counters().live == base);
    }
}

static void whole_blocks(void)
{
    struct sonde_snapshot before = counters();
    static char first[8];
    pool_take(first, 0);
    for (int i = 0; i < 1000; i++) {
        void *block = pool_take(malloc(100), 100);
        CHECK(sonde_note_free(block) == 0);
        block = pool_take(realloc(block, 200), 200);
        CHECK(sonde_note_free(block) == 0);
        free(block);
    }
    struct sonde_snapshot after = counters();
    CHECK(after.allocs - before.allocs == 2001 && after.frees - before.frees == 2000 && after.live == before.live);
    CHECK(after.allocated - before.allocated == 300000);
}

enum {
    ARENAS = 6,
    SLOTS = 50,
    SLOT_SIZE = 77
};

static _Atomic int64_t expected;

/* Random work against a model. Its arenas come and go, so that they take each other's addresses. */
static void *work_at_random(void *seed)
{
    struct {
        char *memory;
        size_t sizes[SLOTS];
    } arenas[ARENAS] = {0};
    uint64_t random = (uintptr_t)seed;
    for (int step = 0; step < 20000; step++) {
        __auto_type arena = &arenas[next_random(&random) % ARENAS];
        unsigned slot = next_random(&random) % SLOTS, action = next_random(&random) % 100;
        if (action < 3 && arena->memory) {
            if (action == 0)
                sonde_note_free_range(arena->memory, SLOTS * SLOT_SIZE);
            else
                free(arena->memory), arena->memory = NULL;
            memset(arena->sizes, 0, sizeof arena->sizes);
        } else if (action < 40 && arena->memory) {
            sonde_note_free(arena->memory + slot * SLOT_SIZE);
            arena->sizes[slot] = 0;
        } else {
            if (!arena->memory)
                arena->memory = malloc(SLOTS * SLOT_SIZE + next_random(&random) % 200000);
            arena->sizes[slot] = 1 + next_random(&random) % SLOT_SIZE;
            pool_take(arena->memory + slot * SLOT_SIZE, arena->sizes[slot]);
        }
    }
    for (int i = 0; i < ARENAS * SLOTS; i++)
        expected += (int64_t)arenas[i / SLOTS].sizes[i % SLOTS];
    return NULL;
}

static void at_random(void)
{
    pthread_t threads[3];
    for (uintptr_t i = 0; i < 3; i++)
        threads[i] = start_thread(work_at_random, (void *)(i + 1));
    join_threads(threads, 3);
    dump("live", "live");
    printf("%ld\n", (long)expected);
}

static void sampled(void)
{
    for (int arena = 0; arena < 100; arena++) {
        char *memory = make_arena(200000);
        for (int block = 0; block < 1000; block++)
            pool_take(memory + block * 200, 100);
    }
    dump("live", "live");
}

static void after_a_stop(void)
{
    char *memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int64_t base = counters().live;
    CHECK(sonde_note_alloc(NULL, 5) == 0 && sonde_note_free(NULL) == 0 && sonde_note_free(memory) == 0);
    CHECK(sonde_note_alloc(memory, SIZE_MAX) == -EINVAL && sonde_note_free_range(memory, SIZE_MAX) == -EINVAL);
    pool_take(memory, 10);
    pool_take(memory + 10, 20);
    CHECK(sonde_heap_stop() == 0);
    pool_take(memory + 30, 40);
    CHECK(sonde_note_free(memory) == 0 && counters().live == base + 20);
}

static void **volatile pool, **volatile in_use;

/* The pool's header and a noted block each hold a block from malloc, and another noted block is dropped. */
static NOINLINE void fill_pool(void)
{
    pool = make_arena(4096);
    pool[0] = malloc(11);
    in_use = pool_take((char *)pool + 64, 64);
    in_use[0] = malloc(22);
    pool_take((char *)pool + 128, 33);
}

static void leaks(void)
{
    fill_pool();
    CHECK(sonde_dump_leaks("lost.txt", 0) == 1);
}

SCENARIOS(SCENARIO(beneath), SCENARIO(whole_blocks), SCENARIO(at_random), SCENARIO(sampled), SCENARIO(after_a_stop),
          SCENARIO(leaks))
