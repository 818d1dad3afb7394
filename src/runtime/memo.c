#include "runtime/memo.h"

#include <string.h>

#include "runtime/private.h"

/* A full memo starts again, larger up to a limit: what is hot comes back within a few allocations. A stack takes over
 * 100 bytes and adds at most two edges, so the edges are never two thirds used. */
enum {
    FIRST_CAPACITY = 8 << 10,
    MOST_CAPACITY = 2 << 20,
    GROWTH = 4,
    BYTES_PER_EDGE = 32
};

static size_t edge_bytes(uint32_t capacity)
{
    return capacity / BYTES_PER_EDGE * sizeof(struct memo_edge);
}

static void resize(struct memo *memo, uint32_t capacity)
{
    void *old = memo->memory;
    void *memory = capacity ? private_alloc(edge_bytes(capacity) + capacity) : NULL;
    *memo = (struct memo){.memory = memory, .capacity = memory ? capacity : 0};
    private_free(old);
}

static void empty(struct memo *memo)
{
    if (memo->edges)
        memset(memo->edges, 0, edge_bytes(memo->capacity));
    memo->edges = NULL;
    memo->used = 0;
}

void memo_clear(struct memo *memo)
{
    if (memo->capacity > FIRST_CAPACITY)
        resize(memo, 0);
    else
        empty(memo);
}

static struct memo_stack *reserve(struct memo *memo, size_t size)
{
    while (memo->used + size > memo->capacity) {
        if (memo->capacity == MOST_CAPACITY)
            empty(memo);
        else
            resize(memo, memo->capacity ? memo->capacity * GROWTH : FIRST_CAPACITY);
        if (!memo->memory)
            return NULL;
    }
    memo->edges = memo->memory;
    memo->edge_mask = memo->capacity / BYTES_PER_EDGE - 1;
    memo->stacks = (char *)memo->memory + edge_bytes(memo->capacity);
    memo->used += size;
    return (struct memo_stack *)(memo->stacks + memo->used - size);
}

static size_t check_count(const struct memo_stack *stack)
{
    return (size_t)stack->groups * MEMO_GROUP;
}

static uint32_t slot_at(const struct memo_stack *stack, size_t index)
{
    return stack->checks[index / MEMO_GROUP].slot[index % MEMO_GROUP];
}

static uintptr_t word_at(const struct memo_stack *stack, size_t index)
{
    return stack->checks[index / MEMO_GROUP].word[index % MEMO_GROUP];
}

/* The lowest slot below `limit` that both stacks depend on and disagree about, with the word of `known`; or 0. */
static uint32_t first_difference(const struct memo_stack *known, const struct memo_stack *added, uint32_t limit,
                                 uintptr_t *word)
{
    for (size_t k = 0, a = 0; k < check_count(known) && a < check_count(added) && slot_at(known, k) < limit;) {
        uint32_t slot = slot_at(known, k), other = slot_at(added, a);
        if (slot == other && word_at(known, k) != word_at(added, a)) {
            *word = word_at(known, k);
            return slot;
        }
        k += slot <= other;
        a += other <= slot;
    }
    return 0;
}

static void link_stack(struct memo *memo, uintptr_t stack_start, const struct memo_stack *added)
{
    uint64_t key = memo_key(added->pc, added->sp);
    struct memo_edge *edge = memo_probe(memo, key);
    for (uint32_t passed = 0; edge->key; edge = memo_probe(memo, key)) {
        const struct memo_stack *known = (const struct memo_stack *)(memo->stacks + edge->stack);
        uintptr_t word;
        uint32_t slot = first_difference(known, added, edge->slot ? edge->slot : UINT32_MAX, &word);
        if (slot > passed) {
            /* They part before this edge's own fork, if it has one: put a new fork above it. */
            struct memo_edge below = *edge;
            edge->slot = slot;
            below.key = memo_key(word, edge->identity);
            if (below.key)
                *memo_probe(memo, below.key) = below;
        }
        if (edge->slot <= passed)
            break; /* no further slot tells them apart, as in another phase: the new one takes its place */
        passed = edge->slot;
        key = memo_key(stack_word(stack_start, passed), edge->identity);
    }
    if (key)
        *edge = (struct memo_edge){.key = key, .stack = (uint32_t)((const char *)added - memo->stacks)};
}

void memo_add(struct memo *memo, const struct walker *walker, const struct caller *caller, const struct site *site)
{
    const struct walk_frame *leaf = &walker->last[walker->last_count - 1];
    size_t count = leaf->check_count, groups = (count + MEMO_GROUP - 1) / MEMO_GROUP;
    if (count == 0 || walker->stack.size > UINT32_MAX)
        return;
    struct memo_stack *added = reserve(memo, sizeof *added + groups * sizeof *added->checks);
    if (!added)
        return;
    *added = (struct memo_stack){.pc = caller->pc,
                                 .sp = caller->sp,
                                 .fp = caller->fp,
                                 .fp_mask = leaf->needs_fp ? -1 : 0,
                                 .site = *site,
                                 .groups = (uint32_t)groups};
    for (size_t i = 0; i < groups * MEMO_GROUP; i++) {
        const struct walk_check *check = &walker->checks[i < count ? count - 1 - i : 0];
        added->checks[i / MEMO_GROUP].slot[i % MEMO_GROUP] = (uint32_t)((uintptr_t)check->slot - walker->stack.start);
        added->checks[i / MEMO_GROUP].word[i % MEMO_GROUP] = check->word;
    }
    link_stack(memo, walker->stack.start, added);
}
