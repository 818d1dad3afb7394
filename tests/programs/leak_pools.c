/* Pools that are reported with sonde_note_alloc(), in a program that is scanned for leaks. */
#include <malloc.h>
#include <sonde.h>

#include "leak_cases.h"
#include "scenario.h"

static void *volatile root;

/* Reporting a block must not change what the program has put there already. */
static void filled_before_note(void)
{
    static void *arena[16];
    arena[0] = &arena[8];
    sonde_note_alloc(arena, 64);
    CHECK(arena[0] == &arena[8]);
    sonde_note_free(arena);
}

static void moved_by_realloc(void)
{
    void **pool = malloc(256);
    pool[0] = &pool;
    sonde_note_alloc((char *)pool + 64, 4);
    pool = realloc(pool, 512);
    CHECK(pool[0] == &pool);
    free(pool);
}

/* What lies before a block of a pool is no header of malloc's. */
static void usable_size(void)
{
    char *pool = malloc(4096);
    memset(pool, 'A', malloc_usable_size(pool));
    sonde_note_alloc(root = pool + 128, 64);
}

/* A block of 64 bytes is lost, with the 100 bytes from malloc that it points to. */
NOINLINE static void lose_in_arena(char *arena)
{
    sonde_note_alloc(root = arena + 64, 32);
    sonde_note_alloc(arena + 128, 64);
    *(void **)(arena + 128) = malloc(100);
}

static void static_arena(void)
{
    static _Alignas(16) char arena[4096];
    lose_in_arena(arena);
    wipe_stack();
}

static void nested(void)
{
    static _Alignas(16) char arena[4096];
    sonde_note_alloc(arena, sizeof arena);
    *(void **)(arena + 1024) = malloc(50);
    lose_in_arena(arena);
    wipe_stack();
}

SCENARIOS(SCENARIO(filled_before_note), SCENARIO(moved_by_realloc), SCENARIO(usable_size), SCENARIO(static_arena),
          SCENARIO(nested))
