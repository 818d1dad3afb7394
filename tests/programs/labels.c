/* Work that shares its code, and is told apart only by its labels. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenario.h"
#include "sonde.h"

static void label(const char *key, const char *value)
{
    CHECK(sonde_label_set(key, value) == 0);
}

static NOINLINE void handle(int blocks)
{
    for (int i = 0; i < blocks; i++)
        free(kept(malloc(100)));
}

static NOINLINE void *free_it(void *block)
{
    label("route", "/cleaner");
    free(block);
    return NULL;
}

static NOINLINE void *lose(void *unused)
{
    label("route", "/b");
    KEEP(malloc(777));
    label("route", NULL);
    return unused;
}

static NOINLINE void compute(int milliseconds)
{
    spin_ms(milliseconds);
}

static NOINLINE void routes(void)
{
    static void *volatile held;
    for (int round = 0; round < 100; round++) {
        label("route", "/a");
        handle(1);
        label("route", "/b");
        label("tenant", round % 2 ? "odd" : "even");
        handle(3);
        CHECK(sonde_labels_restore(0) == 0);
        handle(5);
    }
    label("route", "/a");
    void *handed_over = kept(malloc(5000));
    held = malloc(3000);
    CHECK(held && mmap(NULL, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    compute(100);
    usleep(300000);
    label("route", "/b");
    compute(300);
    label("route", "");
    join_threads((pthread_t[]){start_thread(free_it, handed_over), start_thread(lose, NULL)}, 2);
}

static void *handle_as(void *labels)
{
    CHECK(sonde_labels_save() == 0 && sonde_labels_restore(*(sonde_labels *)labels) == 0);
    handle(10);
    return NULL;
}

static void carried(void)
{
    label("route", "/a");
    sonde_labels saved = sonde_labels_save();
    CHECK(sonde_labels_restore(saved + 1000) == -EINVAL);
    join_threads((pthread_t[]){start_thread(handle_as, &saved)}, 1);
    if (fork() == 0) {
        handle(100);
        _exit(0);
    }
    CHECK(wait(NULL) > 0 && sonde_phase_begin("steady", 0, 1) == 0);
    handle(1000);
    label("route", "/b");
    handle(2000);
    sonde_phase_end();
    handle(4000);
}

static void too_many(void)
{
    char text[400];
    for (int i = 0; i < 1500; i++) {
        snprintf(text, sizeof text, "user%d", i);
        label("user", text);
        handle(1);
    }
    label("user", "user7");
    handle(1);
    CHECK(sonde_label_set("", "x") == -EINVAL && sonde_label_set("a=b", "x") == -EINVAL);
    CHECK(sonde_label_set(NULL, "x") == -EINVAL);
    for (int key = 2; key <= 13; key++) {
        snprintf(text, sizeof text, "key%d", key);
        CHECK(sonde_label_set(text, "x") == (key <= 12 ? 0 : -ENOSPC));
    }
    for (size_t i = 0; i < 150; i++)
        memcpy(text + 2 * i, "é", sizeof "é");
    label("key2", text);
    handle(1);
}

/* Each thread picks combinations at random, far more of them than there is room for. */
static void *combine(void *seed)
{
    uint64_t state = (uintptr_t)seed;
    for (int i = 0; i < 10000; i++) {
        label((const char[]){(char)('a' + next_random(&state) % 4), 0},
              (const char[]){(char)('A' + next_random(&state) % 26), 0});
        handle(1);
    }
    return NULL;
}

static void combinations(void)
{
    join_threads((pthread_t[]){start_thread(combine, (void *)1), start_thread(combine, (void *)2)}, 2);
}

/* Values of every length up to 40 that differ from one another in a single byte, or only in their length. */
static void alike(void)
{
    for (size_t length = 1; length <= 40; length++) {
        for (size_t place = 0; place <= length; place++) {
            char text[48];
            memset(text, 'a', sizeof text);
            text[place] = 'b';
            CHECK(sonde_label_set_bytes("key", 3, text, length) == 0);
            handle(1);
        }
    }
}

static void given(void)
{
    for (char **pair = arguments; *pair; pair += 2)
        label(pair[0], pair[1]);
    handle(10);
    CHECK(sonde_labels_restore(0) == 0);
}

static void dumps(void)
{
    label("route", "/a");
    CHECK(sonde_heap_start(SONDE_HEAP_EXACT) == 0);
    handle(5);
    CHECK(sonde_reset() == 0);
    handle(7);
    label("route", NULL);
    int fd = open("own.pb.gz", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    CHECK(sonde_dump_fd(fd, "pprof", "allocs") == 0 && close(fd) == 0);
    CHECK(sonde_dump_fd(fd, "pprof", "allocs") == -EBADF && sonde_dump_fd(-1, NULL, NULL) == -EBADF);
}

static void *count_own(void *blocks)
{
    struct sonde_counts outer, inner;
    uint64_t count = (uintptr_t)blocks;
    for (int round = 0; round < 200; round++) {
        CHECK(sonde_counts_begin(&outer) == 0);
        handle((int)count);
        CHECK(sonde_counts_begin(&inner) == 0);
        void *block = kept(realloc(kept(malloc(10)), 20));
        CHECK(sonde_counts_end(&inner) == 0 && sonde_counts_end(&outer) == 0);
        free(block);
        CHECK(inner.allocs == 2 && inner.allocated == 30 && inner.frees == 1);
        CHECK(outer.allocs == count + 2 && outer.allocated == 100 * count + 30 && outer.frees == count + 1);
    }
    CHECK(sonde_counts_end(&outer) == -EINVAL);
    return NULL;
}

static void counts(void)
{
    join_threads((pthread_t[]){start_thread(count_own, (void *)30), start_thread(count_own, (void *)70)}, 2);
}

SCENARIOS(SCENARIO(routes), SCENARIO(carried), SCENARIO(too_many), SCENARIO(combinations), SCENARIO(alike),
          SCENARIO(given), SCENARIO(dumps), SCENARIO(counts))
