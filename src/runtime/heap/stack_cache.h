/* Recognises the stacks from which a thread allocates often, without unwinding them again.
 *
 * An unwind depends only on the caller's registers and on the stack words that it reads. The cache keeps those words,
 * called checks, for each stack. The caller's PC and SP nearly always tell one stack from the rest. Where they do not,
 * a fork names the first stack slot at which the known stacks differ, and the word found there picks the branch, as in
 * a PATRICIA tree. That only finds a candidate. It is accepted once all of its checks hold, so a hit is as exact as an
 * unwind. The thread must be THREAD_BUSY. */
#pragma once

#include "runtime/walk.h"

/* The cell that counts the allocations of one stack, with all that is needed to add to it quickly. */
struct cell_handle {
    struct region_cell *cell;
    struct region_detail *detail; /* never NULL in the cache */
    region_ref ref;
    uint32_t phase;
    uint16_t only_size; /* the size of every block so far, if that is in the cell's class; else MIXED_SIZES */
    uint8_t size_class; /* the cell's */
};

enum {
    MIXED_SIZES = UINT16_MAX,
    CHECKS_PER_GROUP = 4
};

/* Slots are offsets from the start of the thread's stack, so any of them is safe to read at any time. */
struct stack_checks {
    uint32_t slot[CHECKS_PER_GROUP];
    _Alignas(word_pair) uintptr_t word[CHECKS_PER_GROUP];
};

struct cached_stack {
    uintptr_t pc, sp;
    uintptr_t fp;
    struct cell_handle handle;
    uint16_t size;                /* in bytes, with its own checks */
    int8_t fp_mask;               /* all ones if the walk depended on FP */
    uint8_t outer_groups;         /* deep stacks share their outer checks, so that together they take less room */
    uint32_t outer;               /* where those are in `stacks` */
    struct stack_checks checks[]; /* leaf first; the first is repeated to fill its group */
};

struct cache_edge {
    uint64_t key; /* 0 if unused */
    union {
        struct {
            uint32_t slot;  /* 0 unless this is a fork */
            uint32_t stack; /* its offset in `stacks`; of a fork, any one stack below it */
        };
        uint64_t identity;
    };
};

struct stack_cache {
    char *edges; /* NULL while there are no stacks */
    char *stacks;
    uint32_t edge_mask;      /* keeps an offset within `edges`, and at the start of one */
    uint32_t used, capacity; /* bytes of `stacks` */
    uint32_t model;          /* the latest stack that stores all its checks; later ones may share them */
    void *memory;            /* holds both */
};

/* Code addresses differ mostly in their low bits, so the scope is turned to differ in the high ones. */
INLINE uint64_t stack_cache_key(uint64_t word, uint64_t scope)
{
    return word ^ (scope << 28 | scope >> 36);
}

/* A stack has an entry for each context, since a thread may switch between labels at every request. */
INLINE uint64_t stack_cache_root_key(uintptr_t pc, uintptr_t sp, uint32_t context)
{
    return stack_cache_key(pc, sp + ((uint64_t)context << 20));
}

/* The edge with this key, or the unused one where it belongs. */
INLINE struct cache_edge *stack_cache_probe(const struct stack_cache *cache, uint64_t key)
{
    for (uint64_t offset = key * GOLDEN_RATIO >> 40;; offset += sizeof(struct cache_edge)) {
        struct cache_edge *edge = (struct cache_edge *)(cache->edges + (offset & cache->edge_mask));
        if (likely(edge->key == key) || !edge->key)
            return edge;
    }
}

INLINE uintptr_t stack_word(uintptr_t stack_start, uint32_t slot)
{
    return *(const uintptr_t *)(stack_start + slot);
}

/* Whether the stack holds every word. There must be at least one group. */
INLINE bool stack_cache_confirm(const struct stack_checks *checks, const struct stack_checks *end,
                                uintptr_t stack_start)
{
    word_pair difference = {0, 0};
    do {
#pragma GCC unroll 2
        for (int i = 0; i < CHECKS_PER_GROUP; i += 2)
            difference |=
                (word_pair){stack_word(stack_start, checks->slot[i]), stack_word(stack_start, checks->slot[i + 1])} ^
                *(const word_pair *)&checks->word[i];
    } while (++checks != end);
    return !(difference[0] | difference[1]);
}

INLINE const struct stack_checks *stack_cache_outer(const struct stack_cache *cache, const struct cached_stack *stack)
{
    return (const struct stack_checks *)(cache->stacks + stack->outer);
}

INLINE struct cell_handle *stack_cache_find(const struct stack_cache *cache, uintptr_t stack_start,
                                            struct caller caller, uint32_t phase)
{
    if (unlikely(!cache->edges))
        return NULL;
    const struct cache_edge *edge = stack_cache_probe(cache, stack_cache_root_key(caller.pc, caller.sp, phase));
    /* Slots rise along a path, so the search ends even if two keys collide. */
    for (uint32_t slot = 0; edge->slot > slot;) {
        slot = edge->slot;
        edge = stack_cache_probe(cache, stack_cache_key(stack_word(stack_start, slot), edge->identity));
    }
    /* An unused edge leads to the first stack, which then fails to match. */
    struct cached_stack *known = (struct cached_stack *)(cache->stacks + edge->stack);
    if (unlikely(known->pc != caller.pc) || unlikely(known->sp != caller.sp) ||
        unlikely(known->handle.phase != phase) ||
        unlikely((known->fp ^ caller.fp) & (uintptr_t)(intptr_t)known->fp_mask))
        return NULL;
    if (unlikely(!stack_cache_confirm(known->checks, (void *)known + known->size, stack_start)))
        return NULL;
    if (unlikely(known->outer_groups)) {
        const struct stack_checks *outer = stack_cache_outer(cache, known);
        if (!stack_cache_confirm(outer, outer + known->outer_groups, stack_start))
            return NULL;
    }
    return &known->handle;
}

/* Remembers the walker's last walk, which must be current and have begun at `caller`, unless it left the thread's own
 * stack. */
void stack_cache_add(struct stack_cache *cache, const struct walker *walker, const struct caller *caller,
                     const struct cell_handle *handle);

void stack_cache_clear(struct stack_cache *cache);
