#include "runtime/heap/memo.h"

#include <string.h>

#include "runtime/os/private.h"

/* A full memo starts again, larger up to a limit: what is hot comes back within a few allocations. A stack takes over
 * 100 bytes and adds at most two edges, so the edges are never two thirds used. */
enum {
    FIRST_CAPACITY = 8 << 10,
    MOST_CAPACITY = 2 << 20,
    GROWTH = 4,
    BYTES_PER_EDGE = 32,
    LEAST_SHARED_GROUPS = 8, /* fewer are not worth a second loop */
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
    memo->used = memo->lender = 0;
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

static struct memo_stack *stack_at(const struct memo *memo, uint32_t offset)
{
    return (struct memo_stack *)(memo->stacks + offset);
}

static size_t check_count(const struct memo_stack *stack)
{
    return ((size_t)stack->groups + stack->outer_groups) * MEMO_GROUP;
}

/* The slot of a stack's check, counted from the leaf, with its word. */
static uint32_t check_at(const struct memo *memo, const struct memo_stack *stack, size_t index, uintptr_t *word)
{
    size_t group = index / MEMO_GROUP;
    const struct memo_checks *checks =
        group < stack->groups ? &stack->checks[group] : &memo_outer(memo, stack)[group - stack->groups];
    *word = checks->word[index % MEMO_GROUP];
    return checks->slot[index % MEMO_GROUP];
}

/* The lowest slot below `limit` that both stacks depend on and disagree about, with the word of `known`; or 0. */
static uint32_t first_difference(const struct memo *memo, const struct memo_stack *known,
                                 const struct memo_stack *added, uint32_t limit, uintptr_t *word)
{
    for (size_t k = 0, a = 0; k < check_count(known) && a < check_count(added);) {
        uintptr_t other_word;
        uint32_t slot = check_at(memo, known, k, word), other = check_at(memo, added, a, &other_word);
        if (slot >= limit)
            break;
        if (slot == other && *word != other_word)
            return slot;
        k += slot <= other;
        a += other <= slot;
    }
    return 0;
}

/* If the stack that was just added ends much as the lender does, it gives back its own copy of that end. */
static void share_outer_checks(struct memo *memo, struct memo_stack *added)
{
    const struct memo_stack *lender = stack_at(memo, memo->lender);
    const struct memo_checks *theirs = lender->checks + lender->groups, *own = added->checks + added->groups;
    unsigned most = lender == added ? 0 : lender->groups < added->groups ? lender->groups : added->groups - 1U;
    unsigned shared = 0;
    while (shared < most && memcmp(theirs - shared - 1, own - shared - 1, sizeof *own) == 0)
        shared++;
    if (shared < LEAST_SHARED_GROUPS || shared < added->groups / 2U) {
        if (added->groups > LEAST_SHARED_GROUPS)
            memo->lender = (uint32_t)((char *)added - memo->stacks);
        return;
    }
    _Static_assert(2 * REGION_MAX_DEPTH / MEMO_GROUP - 1 <= UINT8_MAX, "all groups but one fit a byte");
    added->groups -= shared;
    added->outer_groups = (uint8_t)shared;
    added->outer = (uint32_t)((const char *)(theirs - shared) - memo->stacks);
    memo->used -= shared * sizeof *own;
}

static void link_stack(struct memo *memo, uintptr_t stack_start, const struct memo_stack *added)
{
    uint64_t key = memo_key(added->pc, added->sp);
    struct memo_edge *edge = memo_probe(memo, key);
    for (uint32_t passed = 0; edge->key; edge = memo_probe(memo, key)) {
        const struct memo_stack *known = stack_at(memo, edge->stack);
        uintptr_t word;
        uint32_t slot = first_difference(memo, known, added, edge->slot ? edge->slot : UINT32_MAX, &word);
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
                                 .groups = (uint16_t)groups};
    for (size_t i = 0; i < groups * MEMO_GROUP; i++) {
        size_t from_root = groups * MEMO_GROUP - 1 - i;
        const struct walk_check *check = &walker->checks[from_root < count ? from_root : count - 1];
        added->checks[i / MEMO_GROUP].slot[i % MEMO_GROUP] = (uint32_t)((uintptr_t)check->slot - walker->stack.start);
        added->checks[i / MEMO_GROUP].word[i % MEMO_GROUP] = check->word;
    }
    share_outer_checks(memo, added);
    link_stack(memo, walker->stack.start, added);
}
