/* What the programs that call the library share. */
#pragma once

#include <errno.h>
#include <semaphore.h>
#include <sonde.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenario.h"

/* With ANY_MODE set, Sonde may have been started with other modes than the scenario expects, so its answers may differ.
 * The scenario then only has to run to its end. */
#undef CHECK
#define CHECK(condition) check_answer(condition, __FILE__, __LINE__, #condition)

static inline __attribute__((no_instrument_function)) void check_answer(bool holds, const char *file, int line,
                                                                        const char *text)
{
    if (holds || getenv("ANY_MODE"))
        return;
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, text);
    exit(1);
}

static inline struct sonde_snapshot counters(void)
{
    struct sonde_snapshot snapshot = {.size = sizeof snapshot};
    CHECK(sonde_snapshot_take(&snapshot, SONDE_SNAPSHOT_QUICK) == 0);
    return snapshot;
}

/* Writes NAME.folded. */
static inline void dump(const char *name, const char *metric)
{
    char path[64];
    snprintf(path, sizeof path, "%s.folded", name);
    CHECK(sonde_dump(path, "folded", metric) == 0);
}

static inline void check_child(pid_t pid)
{
    int status;
    if (waitpid(pid, &status, 0) != pid || status != 0)
        exit(1);
}

/* Allocates, grows and frees until `*stop`, and keeps nothing. */
static inline void *churn(void *stop)
{
    void *blocks[64] = {0};
    for (uint64_t random = (uintptr_t)blocks; !*(atomic_bool *)stop;) {
        void **block = &blocks[next_random(&random) % 64];
        size_t size = 1 + next_random(&random) % 2000;
        if (size % 4 == 0) {
            *block = realloc(*block, size);
        } else {
            free(*block);
            *block = size % 4 == 1 ? calloc(1, size) : malloc(size);
        }
    }
    for (int i = 0; i < 64; i++)
        free(blocks[i]);
    return NULL;
}
