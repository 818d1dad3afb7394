/* Allocates once along each of the 2^N paths through two functions: that many distinct stacks. */
#include "common.h"

static void left(int depth);
static void right(int depth);

static inline __attribute__((always_inline)) void descend(int depth)
{
    if (depth == 0) {
        KEEP(malloc(8));
        return;
    }
    left(depth - 1);
    right(depth - 1);
}

static NOINLINE void left(int depth)
{
    descend(depth);
}

static NOINLINE void right(int depth)
{
    descend(depth);
}

int main(int argc, char **argv)
{
    descend(atoi(argv[argc - 1]));
    return 0;
}
