/* The memo: a thread's hot allocation stacks, recognised without a walk.
 *
 * The caller's PC and SP nearly always tell one stack from the rest. Where they do not, a fork names the first stack
 * slot at which the known stacks differ, and the word found there picks the branch, as in a PATRICIA tree. That only
 * finds a candidate: it is taken once every word that its walk depended on is confirmed, so a hit is as exact as a
 * walk. All of it needs the thread THREAD_BUSY. */
#pragma once

#include "runtime/walk.h"

/* Where allocations of one stack are counted. */
struct site {
    struct region_cell *cell;
    struct region_detail *detail; /* never NULL in the memo */
    region_ref ref;
    uint32_t phase;
    uint16_t only_size; /* in the memo: of the cell's class, and so far every block's; else SITE_MIXED_SIZES */
    uint8_t size_class; /* the cell's */
};

enum {
    SITE_MIXED_SIZES = UINT16_MAX,
    MEMO_GROUP = 4
};

/* Slots are offsets from the start of the thread's stack, so any of them is safe to read at any time. */
struct memo_checks {
    uint32_t slot[MEMO_GROUP];
    uintptr_t word[MEMO_GROUP];
};

struct memo_stack {
    uintptr_t pc, sp;
    uintptr_t fp;
    struct site site;
    uint16_t groups;
    int8_t fp_mask;              /* all ones if the walk depended on FP */
    uint8_t outer_groups;        /* deep stacks share their outer checks, so that together they stay in the cache */
    uint32_t outer;              /* where those are in `stacks` */
    struct memo_checks checks[]; /* leaf first; the first is repeated to fill its group */
};

struct memo_edge {
    uint64_t key; /* 0 if unused */
    union {
        struct {
            uint32_t stack; /* its offset in `stacks`; of a fork, any one stack below it */
            uint32_t slot;  /* 0 unless this is a fork */
        };
        uint64_t identity;
    };
};

struct memo {
    struct memo_edge *edges; /* NULL while there are no stacks */
    char *stacks;
    uint32_t edge_mask;
    uint32_t used, capacity; /* bytes of `stacks` */
    uint32_t lender;         /* the latest stack that has all its checks to itself */
    void *memory;            /* holds both */
};

INLINE uint64_t memo_key(uint64_t word, uint64_t scope)
{
    return (word ^ scope * UINT64_C(0xbf58476d1ce4e5b9)) * GOLDEN_RATIO;
}

/* The edge with this key, or the unused one where it belongs. */
INLINE struct memo_edge *memo_probe(const struct memo *memo, uint64_t key)
{
    for (uint32_t index = (uint32_t)(key >> 40);; index++) {
        struct memo_edge *edge = &memo->edges[index & memo->edge_mask];
        if (likely(edge->key == key) || !edge->key)
            return edge;
    }
}

INLINE uintptr_t stack_word(uintptr_t stack_start, uint32_t slot)
{
    return *(const uintptr_t *)(stack_start + slot);
}

/* 0 if the stack holds every word. There is at least one group. */
INLINE uintptr_t memo_compare(const struct memo_checks *checks, unsigned groups, uintptr_t stack_start)
{
    uintptr_t difference = 0;
    const struct memo_checks *end = checks + groups;
    do {
#pragma GCC unroll 4
        for (int i = 0; i < MEMO_GROUP; i++)
            difference |= stack_word(stack_start, checks->slot[i]) ^ checks->word[i];
    } while (++checks != end);
    return difference;
}

INLINE const struct memo_checks *memo_outer(const struct memo *memo, const struct memo_stack *stack)
{
    return (const struct memo_checks *)(memo->stacks + stack->outer);
}

INLINE struct site *memo_find(const struct memo *memo, uintptr_t stack_start, struct caller caller, uint32_t phase)
{
    if (unlikely(!memo->edges))
        return NULL;
    const struct memo_edge *edge = memo_probe(memo, memo_key(caller.pc, caller.sp));
    /* Slots rise along a path, so the search ends even if two keys collide. */
    for (uint32_t slot = 0; edge->slot > slot;) {
        slot = edge->slot;
        edge = memo_probe(memo, memo_key(stack_word(stack_start, slot), edge->identity));
    }
    if (unlikely(!edge->key))
        return NULL;

    struct memo_stack *known = (struct memo_stack *)(memo->stacks + edge->stack);
    uintptr_t difference = (known->pc ^ caller.pc) | (known->sp ^ caller.sp) |
                           ((known->fp ^ caller.fp) & (uintptr_t)(intptr_t)known->fp_mask) |
                           (known->site.phase ^ phase);
    difference |= memo_compare(known->checks, known->groups, stack_start);
    if (unlikely(known->outer_groups))
        difference |= memo_compare(memo_outer(memo, known), known->outer_groups, stack_start);
    return likely(!difference) ? &known->site : NULL;
}

/* Remembers the walker's last walk, which must be current and have begun at `caller`. */
void memo_add(struct memo *memo, const struct walker *walker, const struct caller *caller, const struct site *site);

void memo_clear(struct memo *memo);
