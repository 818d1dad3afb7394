/* Allocates one byte from each of 2^14 stacks. With an argument, each stack is also two hundred frames deeper. */
#include "common.h"

static NOINLINE void branch(int depth);

static NOINLINE void left(int depth)
{
    branch(depth);
}

static NOINLINE void right(int depth)
{
    branch(depth);
}

static NOINLINE void branch(int depth)
{
    if (depth == 0) {
        KEEP(malloc(1));
        return;
    }
    left(depth - 1);
    right(depth - 1);
}

static NOINLINE void descend(int frames)
{
    if (frames)
        descend(frames - 1);
    else
        branch(14);
}

int main(int count, char **words)
{
    (void)words;
    descend(count > 1 ? 200 : 0);
    return 0;
}
