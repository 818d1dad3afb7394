/* Prints its pid, then allocates once from each of 2^DEPTH stacks, round after round, until its input ends or ROUNDS
 * are done. Prints how many allocations that made. Usage: busy_stacks DEPTH [ROUNDS] */
#include "common.h"

#include <poll.h>
#include <unistd.h>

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
        void *block = malloc(8);
        KEEP(block);
        free(block);
        return;
    }
    left(depth - 1);
    right(depth - 1);
}

int main(int count, char **words)
{
    int depth = atoi(words[1]);
    long limit = count > 2 ? atol(words[2]) : -1, rounds = 0;
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    do {
        branch(depth);
        rounds++;
    } while (!poll(&(struct pollfd){STDIN_FILENO, POLLIN}, limit < 0, 3) && rounds != limit);
    dprintf(STDOUT_FILENO, "%ld\n", rounds << depth);
    return 0;
}
