/* main > outer > inner, where inner is inlined and allocates. The tests find lines by the comments at their ends. */
#include <stdlib.h>

void *volatile kept;

static inline __attribute__((always_inline)) void inner(void)
{
    kept = malloc(1234); /* in inner */
}

static __attribute__((noinline)) void outer(void)
{
    inner(); /* in outer */
    free(kept);
}

/* Larger than all that precedes the real code, so that its debug entries overlap that code once it is discarded. */
void discarded(void)
{
#define TIMES_16(x) x x x x x x x x x x x x x x x x
    TIMES_16(TIMES_16(__asm__ volatile(".fill 64, 1, 0"); kept = NULL;))
}

int main(void)
{
    outer(); /* in main */
    return !kept;
}
