/* Prints its pid, serves ten requests of random depth each millisecond until stdin ends, and prints their number. */
#include "common.h"

#include <poll.h>
#include <unistd.h>

static NOINLINE void warm_up(void)
{
    void *block = malloc(4 << 20);
    KEEP(block);
    free(block);
}

static NOINLINE void respond(unsigned depth)
{
    if (depth) {
        respond(depth - 1);
        return;
    }
    void *block = malloc(100);
    KEEP(block);
    free(block);
}

int main(void)
{
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    warm_up();
    long requests = 0;
    unsigned seed = 1;
    while (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 1) == 0) {
        for (int i = 0; i < 10; i++, requests++)
            respond((unsigned)rand_r(&seed) % 50);
    }
    dprintf(STDOUT_FILENO, "%ld\n", requests);
    return 0;
}
