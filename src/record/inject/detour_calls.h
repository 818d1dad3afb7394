/* The list of calls that a thread makes on a detour, as it lies in that thread's stack. */
#pragma once

#include <limits.h>

#include "record/inject/detour.h"

/* Every address is one in the other process. The detour's code relies on this layout. */
struct detour_call {
    uint64_t function;
    uint64_t bias_at; /* If this is not 0, the word that it points to is added to `function`. */
    uint64_t arguments[4];
    uint64_t result_mask;
    uint64_t result_to[2];       /* The result is stored in both places. */
    uint64_t next_if_zero, next; /* The next call depends on the result. 0 ends the detour. */
};

enum {
    DETOUR_MOST_CALLS = 8
};

struct detour_calls {
    struct detour_call calls[DETOUR_MOST_CALLS];
    uint64_t unused_result;
    struct timespec lock_deadline;
    struct region_injection request, go_back;
    char text[PATH_MAX];
};

/* Fills in a list that is going to lie at `address`. */
void detour_calls_init(struct detour_calls *list, uint64_t address, const struct target *target,
                       const struct detour_task *task);
