/* Rounds of short threads that free each other's blocks, with a line of input awaited after each round. The heap is
 * highest in the second round and then at the very end, long after the threads of both peaks have gone. */
#include "common.h"

#include <pthread.h>
#include <unistd.h>

enum {
    THREADS = 100,
    MEBIBYTE = 1 << 20
};

static void *passed;

static NOINLINE void *pass_on(void *size)
{
    free(passed);
    passed = malloc((size_t)size);
    return NULL;
}

static NOINLINE void *keep_one(void *unused)
{
    KEEP(malloc(777));
    return unused;
}

static NOINLINE void finale(size_t size)
{
    void *block = malloc(size);
    KEEP(block);
    free(block);
}

static void in_thread(void *(*function)(void *), size_t argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, function, (void *)argument) == 0 && pthread_join(thread, NULL) == 0);
}

int main(int argc, char **argv)
{
    char line;
    for (int round = 0; read(STDIN_FILENO, &line, 1) == 1; round++) {
        in_thread(keep_one, 0);
        for (int i = 0; i < THREADS; i++)
            in_thread(pass_on, round == 1 && i == 0 ? 8 * MEBIBYTE : 1000);
        CHECK(write(STDOUT_FILENO, "\n", 1) == 1);
    }
    free(passed);
    finale(strtoul(argv[argc - 1], NULL, 10) * MEBIBYTE);
    return 0;
}
