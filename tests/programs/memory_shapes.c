/* Programs whose memory has a known shape. Those that wait for a line on stdin first print where they are. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "leak_cases.h"

#define MIB ((size_t)1 << 20)

static void *blocks[100000];

static void await_line(const char *stage)
{
    puts(stage);
    fflush(stdout);
    for (char c = 0; c != '\n' && read(STDIN_FILENO, &c, 1) == 1;)
        continue;
}

NOINLINE static char *map(size_t size)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static void read_file(size_t size)
{
    int fd = open("pages", O_RDWR | O_CREAT, 0600);
    CHECK(fd >= 0 && ftruncate(fd, (off_t)size) == 0);
    const volatile char *pages = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    for (size_t at = 0; at < size; at += 4096)
        KEEP(pages[at]);
}

/* Four ways for RSS to differ from the heap. */
static void phases(void)
{
    blocks[1] = malloc(200 * MIB);
    void *untouched = blocks[1];
    await_line("untouched");
    memset(map(100 * MIB), 1, 100 * MIB);
    await_line("mapped");
    read_file(50 * MIB);
    await_line("file");
    for (size_t i = 0; i < 100000; i++)
        KEEP(blocks[i] = memset(malloc(1024), 1, 1024));
    for (size_t i = 0; i < 100000; i++)
        if (i % 64)
            free(blocks[i]);
    blocks[1] = untouched;
    await_line("fragmented");
}

/* ---- Mappings ---- */

NOINLINE static void map_with_hole(void)
{
    CHECK(munmap(map(10 * MIB) + 2 * MIB, 3 * MIB) == 0);
}

NOINLINE static char *grow_mapping(char *memory)
{
    CHECK(mremap(memory, MIB, (size_t)1 << 60, 0) == MAP_FAILED);
    return mremap(memory, MIB, 4 * MIB, MREMAP_MAYMOVE);
}

NOINLINE static void map_over(char *memory)
{
    CHECK(mmap(memory, MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == memory);
}

NOINLINE static void map_odd_size(void)
{
    CHECK(munmap(map(1) + 1, 1) != 0);
}

static void *unmap(void *memory)
{
    CHECK(munmap(memory, 8 * MIB) == 0);
    return NULL;
}

static void mappings(void)
{
    map_with_hole();
    map_over(grow_mapping(map(MIB)));
    map_odd_size();
    pthread_t thread;
    pthread_create(&thread, NULL, unmap, map(8 * MIB));
    pthread_join(thread, NULL);
    KEEP(blocks[0] = malloc(64 * MIB));
    read_file(MIB);
}

/* Maps and unmaps random parts of one stretch of addresses, and prints how many bytes are left. */
static void random_mappings(void)
{
    enum {
        PAGES = 4000
    };
    static char is_mapped[PAGES];
    size_t page = (size_t)getpagesize(), left = 0;
    int zero = open("/dev/zero", O_RDONLY);
    char *base = mmap(NULL, PAGES * page, PROT_NONE, MAP_PRIVATE, zero, 0);
    for (int round = 0; round < 20000; round++) {
        size_t count = 1 + (size_t)rand() % 12, first = (size_t)rand() % (PAGES - count);
        int anonymous = rand() % 2;
        CHECK(mmap(base + first * page, count * page, PROT_NONE,
                   MAP_PRIVATE | MAP_FIXED | (anonymous ? MAP_ANONYMOUS : 0), anonymous ? -1 : zero, 0) != MAP_FAILED);
        memset(is_mapped + first, anonymous, count);
    }
    for (size_t i = 0; i < PAGES; i++)
        left += is_mapped[i] * page;
    printf("%zu\n", left);
}

static void *use_stack(void *barrier)
{
    char deep[2 * MIB];
    memset(deep, 1, sizeof deep);
    KEEP(deep);
    KEEP(memset(malloc(100000), 1, 100000));
    pthread_barrier_wait(barrier);
    for (;;)
        pause();
    return NULL;
}

static void threads(void)
{
    static pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 9);
    for (int i = 0; i < 8; i++)
        pthread_create(&(pthread_t){0}, NULL, use_stack, &barrier);
    pthread_barrier_wait(&barrier);
    await_line("started");
}

/* ---- Sites ---- */

NOINLINE static void append_bytes(void)
{
    char *text = NULL;
    for (size_t length = 1; length <= 5000; length++)
        KEEP(text = realloc(text, length));
    free(text);
}

NOINLINE static void double_capacity(void)
{
    for (int round = 0; round < 200; round++) {
        char *text = NULL;
        for (size_t capacity = 16; capacity <= 65536; capacity *= 2)
            KEEP(text = realloc(text, capacity));
        free(text);
    }
}

NOINLINE static void churn_in_loop(void)
{
    for (int i = 0; i < 200000; i++) {
        void *block = malloc(i % 4 ? 24 : 1000);
        KEEP(block);
        free(block);
    }
}

NOINLINE static void hold_a_while(void)
{
    void *block = malloc(64);
    KEEP(block);
    usleep(12000);
    free(block);
}

static void sites(void)
{
    hold_a_while();
    append_bytes();
    double_capacity();
    churn_in_loop();
}

static void tidy(void)
{
    double_capacity();
}

/* ---- Growth ---- */

NOINLINE static void remember_request(int round)
{
    KEEP(blocks[round] = malloc(100000));
}

NOINLINE static void fill_cache(int round)
{
    free(blocks[1000 + round % 6]);
    KEEP(blocks[1000 + round % 6] = malloc(200000));
}

static void server(void)
{
    for (int round = 0; round < 24; round++) {
        remember_request(round);
        fill_cache(round);
        await_line("served");
    }
}

int main(int argc, char **argv)
{
#define CASE(name)  \
    {               \
#name, name \
    }
    static const struct leak_case cases[] = {
        CASE(phases), CASE(mappings), CASE(random_mappings), CASE(threads),
        CASE(sites),  CASE(tidy),     CASE(server),          {NULL, NULL},
    };
    return run_case(cases, argc, argv);
}
