/* Allocates once from each of N distinct stacks: the bits of a counter choose the way through a tree of calls. */
#include <stdlib.h>

#define STEP(name)                                                        \
    __attribute__((noipa)) static void name(unsigned long way, int depth) \
    {                                                                     \
        descend(way, depth);                                              \
        __asm__ volatile("");                                             \
    }

static inline void descend(unsigned long way, int depth);
STEP(left)
STEP(right)

static inline __attribute__((always_inline)) void descend(unsigned long way, int depth)
{
    if (depth) {
        (way & 1 ? right : left)(way >> 1, depth - 1);
        return;
    }
    void *block = malloc(16);
    __asm__ volatile("" : : "r"(block) : "memory");
}

int main(int argc, char **argv)
{
    unsigned long count = argc > 1 ? strtoul(argv[1], NULL, 10) : 500000;
    int depth = 0;
    while (1UL << depth < count)
        depth++;
    for (unsigned long way = 0; way < count; way++)
        left(way, depth);
    return 0;
}
