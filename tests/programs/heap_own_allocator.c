/* A bump allocator whose functions call one another: as a program's own, or with -DLIBRARY as a preloaded one. */
#include <stdatomic.h>

#include "scenario.h"

static _Alignas(16) char arena[1 << 24];
static _Atomic size_t used;

NOINLINE void *malloc(size_t size)
{
    char *start = arena + atomic_fetch_add(&used, (size + 31) & ~(size_t)15);
    memcpy(start, &size, sizeof size);
    return start + 16;
}

NOINLINE void free(void *block)
{
    CHECK(!block || ((char *)block > arena && (char *)block < arena + sizeof arena));
}

void *calloc(size_t count, size_t size)
{
    return malloc(count * size);
}

void *realloc(void *old, size_t size)
{
    size_t old_size = old ? ((size_t *)old)[-2] : 0;
    void *block = malloc(size);
    if (old)
        memcpy(block, old, old_size < size ? old_size : size);
    return block;
}

#ifndef LIBRARY
int main(void)
{
    free(kept(reallocarray(kept(strdup("text")), 10, 10)));
    spin_ms(50);
    return 0;
}
#endif
