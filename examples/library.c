/* Profiles one stretch of a program from the inside, and counts an arena's blocks as its own.
 *
 *     cc -O2 -g library.c $(pkg-config --cflags --libs sonde) && ./a.out
 */
#include <inttypes.h>
#include <sonde.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ARENA_SIZE = 1 << 20,
    WORDS = 10000,
    WORD_SIZE = 32
};

struct arena {
    char *memory;
    size_t used;
};

static void *arena_take(struct arena *arena, size_t size)
{
    void *block = arena->memory + arena->used;
    arena->used += size;
    sonde_note_alloc(block, size);
    return block;
}

static void arena_clear(struct arena *arena)
{
    sonde_note_free_range(arena->memory, arena->used);
    arena->used = 0;
}

static void index_words(struct arena *arena)
{
    for (int i = 0; i < WORDS; i++)
        snprintf(arena_take(arena, WORD_SIZE), WORD_SIZE, "word %d", i);
}

static void check(const char *what, int result)
{
    if (result >= 0)
        return;
    fprintf(stderr, "%s: %s\n", what, strerror(-result));
    exit(EXIT_FAILURE);
}

int main(void)
{
    struct arena arena = {malloc(ARENA_SIZE), 0};
    if (!arena.memory)
        return EXIT_FAILURE;

    check("start", sonde_cpu_start(0));
    check("start", sonde_heap_start(SONDE_HEAP_EXACT));
    for (int round = 0; round < 20; round++) {
        arena_clear(&arena);
        index_words(&arena);
    }
    check("stop", sonde_heap_stop());
    check("stop", sonde_cpu_stop());

    check("live.folded", sonde_dump("live.folded", "folded", "live"));
    check("report.html", sonde_dump("report.html", NULL, NULL));

    struct sonde_snapshot snapshot = {.size = sizeof snapshot};
    check("snapshot", sonde_snapshot_take(&snapshot, 0));
    printf("%" PRId64 " allocations, %" PRId64 " bytes live\n", snapshot.allocs, snapshot.live);

    free(arena.memory);
    return EXIT_SUCCESS;
}
