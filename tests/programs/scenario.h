/* For programs that hold several scenarios: the first argument names the function to run. */
#pragma once

#include <pthread.h>
#include <string.h>

#include "common.h"

struct scenario {
    const char *name;
    void (*run)(void);
};

/* The arguments after the scenario's name. */
static char **arguments;

#define SCENARIO(function)  \
    {                       \
#function, function \
    }

#define SCENARIOS(...)                                                      \
    NOINLINE int main(int argc, char **argv)                                \
    {                                                                       \
        static const struct scenario all[] = {__VA_ARGS__};                 \
        arguments = argv + 2;                                               \
        for (size_t i = 0; argc > 1 && i < sizeof all / sizeof *all; i++) { \
            if (strcmp(argv[1], all[i].name) == 0) {                        \
                all[i].run();                                               \
                puts("done");                                               \
                return 0;                                                   \
            }                                                               \
        }                                                                   \
        return 2;                                                           \
    }

static inline void *kept(void *block)
{
    KEEP(block);
    return block;
}

static inline pthread_t start_thread(void *(*routine)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, routine, argument) == 0);
    return thread;
}

static inline void join_threads(const pthread_t *threads, int count)
{
    for (int i = 0; i < count; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}

static inline uint32_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 33);
}
