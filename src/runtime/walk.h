/* Walking the calling thread's stack into its lane.
 *
 * Consecutive walks share most of their outer frames. A walk is a function of the first frame's registers and of the
 * stack words that it reads, so the walker keeps the last one's frames and those words. On reaching a frame with the
 * same registers it confirms the words, with independent loads and no lookups, and takes the rest as it is. */
#pragma once

#include "runtime/lane.h"
#include "unwind/unwind.h"

/* A word of the stack that a walk depended on. */
struct walk_check {
    const uintptr_t *slot;
    uintptr_t word;
};

enum {
    WALK_MOST_CHECKS = 2 * REGION_MAX_DEPTH
};

struct walk_frame {
    uintptr_t address; /* as in struct region_node */
    uintptr_t sp, fp;
    uint32_t hash; /* see path_hash() */
    union {
        struct { /* while it is being walked */
            struct unwind_rule rule;
            region_ref module;
        };
        struct {                  /* once it is kept */
            region_ref stack;     /* from the root to this frame */
            uint16_t check_count; /* the first this many checks confirm its callers */
            bool needs_fp;        /* its callers were found through this value of FP */
        };
    };
};

struct walker {
    struct address_range stack; /* the thread's own */
    bool frame_pointers;
    bool last_is_current; /* the latest walk is the one kept, from its first frame on */
    bool last_is_outside; /* that read memory outside the thread's own stack, as on a fiber */
    bool last_is_truncated;
    uint32_t last_count;
    struct table rules;                         /* address -> value: a struct unwind_rule; tag: the module */
    struct walk_frame last[REGION_MAX_DEPTH];   /* the last walk that could be kept, root first */
    struct walk_check checks[WALK_MOST_CHECKS]; /* its words, root first */
    struct walk_frame fresh[REGION_MAX_DEPTH];  /* the walk under way, leaf first */
    struct unwind_scratch scratch;
};

/* Learns the addresses at which stacks end. Call it after modules_init(). */
void walk_init(void);

/* Whether a function that returns to this address is the first of a fiber. `cfi` is that of the module which holds the
 * address, or NULL. */
bool walk_is_fiber_return(const struct unwind_module *cfi, uintptr_t return_address);

/* Forgets the last walk, as when its lane retires; with `rules`, also what it knows of code. */
void walker_forget(struct walker *walker, bool rules);

/* These return the stack, or NO_STACK. The thread must be THREAD_BUSY. */
region_ref walk_from_caller(struct walker *walker, struct lane *lane, const struct caller *caller);
region_ref walk_from_signal(struct walker *walker, struct lane *lane, const void *ucontext);
