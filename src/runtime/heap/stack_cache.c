#include "runtime/heap/stack_cache.h"

#include <string.h>

#include "runtime/os/private.h"

/* A full cache is emptied and, up to a limit, enlarged. Busy stacks come back within a few allocations. A stack takes
 * over 100 bytes and adds at most two edges, so the edges are never two thirds used. */
enum {
    FIRST_CAPACITY = 8 << 10,
    MOST_CAPACITY = 2 << 20,
    GROWTH = 4,
    BYTES_PER_EDGE = 32,
    LEAST_SHARED_GROUPS = 8, /* fewer are not worth a second loop */
};

static size_t edge_bytes(uint32_t capacity)
{
    return capacity / BYTES_PER_EDGE * sizeof(struct cache_edge);
}

static void resize(struct stack_cache *cache, uint32_t capacity)
{
    void *old = cache->memory;
    void *memory = capacity ? private_alloc(edge_bytes(capacity) + capacity) : NULL;
    *cache = (struct stack_cache){.memory = memory, .capacity = memory ? capacity : 0};
    private_free(old);
}

static void empty(struct stack_cache *cache)
{
    if (cache->edges)
        memset(cache->edges, 0, edge_bytes(cache->capacity));
    cache->edges = NULL;
    cache->used = cache->model = 0;
}

void stack_cache_clear(struct stack_cache *cache)
{
    if (cache->capacity > FIRST_CAPACITY)
        resize(cache, 0);
    else
        empty(cache);
}

static struct cached_stack *reserve(struct stack_cache *cache, size_t size)
{
    while (cache->used + size > cache->capacity) {
        if (cache->capacity == MOST_CAPACITY)
            empty(cache);
        else
            resize(cache, cache->capacity ? cache->capacity * GROWTH : FIRST_CAPACITY);
        if (!cache->memory)
            return NULL;
    }
    cache->edges = cache->memory;
    cache->edge_mask = (uint32_t)(edge_bytes(cache->capacity) - sizeof(struct cache_edge));
    cache->stacks = (char *)cache->memory + edge_bytes(cache->capacity);
    cache->used += size;
    return (struct cached_stack *)(cache->stacks + cache->used - size);
}

static struct cached_stack *stack_at(const struct stack_cache *cache, uint32_t offset)
{
    return (struct cached_stack *)(cache->stacks + offset);
}

static unsigned own_groups(const struct cached_stack *stack)
{
    return (stack->size - sizeof *stack) / sizeof *stack->checks;
}

static size_t check_count(const struct cached_stack *stack)
{
    return ((size_t)own_groups(stack) + stack->outer_groups) * CHECKS_PER_GROUP;
}

/* Returns the slot of one of a stack's checks, which are counted from the leaf, and gives the word expected there. */
static uint32_t check_at(const struct stack_cache *cache, const struct cached_stack *stack, size_t index,
                         uintptr_t *word)
{
    size_t group = index / CHECKS_PER_GROUP, own = own_groups(stack);
    const struct stack_checks *checks =
        group < own ? &stack->checks[group] : &stack_cache_outer(cache, stack)[group - own];
    *word = checks->word[index % CHECKS_PER_GROUP];
    return checks->slot[index % CHECKS_PER_GROUP];
}

/* Returns the lowest slot below `limit` in which the two stacks expect different words, and gives the word that `known`
 * expects. Returns 0 if there is none. */
static uint32_t first_difference(const struct stack_cache *cache, const struct cached_stack *known,
                                 const struct cached_stack *added, uint32_t limit, uintptr_t *word)
{
    for (size_t k = 0, a = 0; k < check_count(known) && a < check_count(added);) {
        uintptr_t other_word;
        uint32_t slot = check_at(cache, known, k, word), other = check_at(cache, added, a, &other_word);
        if (slot >= limit)
            break;
        if (slot == other && *word != other_word)
            return slot;
        k += slot <= other;
        a += other <= slot;
    }
    return 0;
}

/* If the stack that was just added has many of the same outer checks as `model`, it refers to those and gives back the
 * room that its own copy took. */
static void share_outer_checks(struct stack_cache *cache, struct cached_stack *added)
{
    const struct cached_stack *model = stack_at(cache, cache->model);
    unsigned model_groups = own_groups(model), groups = own_groups(added);
    const struct stack_checks *theirs = model->checks + model_groups, *own = added->checks + groups;
    unsigned most = model == added ? 0 : model_groups < groups ? model_groups : groups - 1;
    unsigned shared = 0;
    while (shared < most && memcmp(theirs - shared - 1, own - shared - 1, sizeof *own) == 0)
        shared++;
    if (shared < LEAST_SHARED_GROUPS || shared < groups / 2) {
        if (groups > LEAST_SHARED_GROUPS)
            cache->model = (uint32_t)((char *)added - cache->stacks);
        return;
    }
    _Static_assert(WALK_MOST_CHECKS / CHECKS_PER_GROUP - 1 <= UINT8_MAX, "all groups but one fit a byte");
    added->size -= shared * sizeof *own;
    added->outer_groups = (uint8_t)shared;
    added->outer = (uint32_t)((const char *)(theirs - shared) - cache->stacks);
    cache->used -= shared * sizeof *own;
}

static void link_stack(struct stack_cache *cache, uintptr_t stack_start, const struct cached_stack *added)
{
    uint64_t key = stack_cache_root_key(added->pc, added->sp, added->handle.phase);
    struct cache_edge *edge = stack_cache_probe(cache, key);
    for (uint32_t passed = 0; edge->key; edge = stack_cache_probe(cache, key)) {
        const struct cached_stack *known = stack_at(cache, edge->stack);
        uintptr_t word;
        uint32_t slot = first_difference(cache, known, added, edge->slot ? edge->slot : UINT32_MAX, &word);
        if (slot > passed) {
            /* The two stacks differ before this edge's own fork, if it has one, so a new fork goes above it. */
            struct cache_edge below = *edge;
            edge->slot = slot;
            below.key = stack_cache_key(word, edge->identity);
            if (below.key)
                *stack_cache_probe(cache, below.key) = below;
        }
        if (edge->slot <= passed)
            break; /* No slot tells them apart. The new stack replaces the old. */
        passed = edge->slot;
        key = stack_cache_key(stack_word(stack_start, passed), edge->identity);
    }
    if (key)
        *edge = (struct cache_edge){.key = key, .stack = (uint32_t)((const char *)added - cache->stacks)};
}

void stack_cache_add(struct stack_cache *cache, const struct walker *walker, const struct caller *caller,
                     const struct cell_handle *handle)
{
    const struct walk_frame *leaf = &walker->last[walker->last_count - 1];
    size_t count = leaf->check_count, groups = (count + CHECKS_PER_GROUP - 1) / CHECKS_PER_GROUP;
    if (count == 0 || walker->last_is_outside || walker->stack.size > UINT32_MAX)
        return;
    size_t size = sizeof(struct cached_stack) + groups * sizeof(struct stack_checks);
    struct cached_stack *added = reserve(cache, size);
    if (!added)
        return;
    *added = (struct cached_stack){.pc = caller->pc,
                                   .sp = caller->sp,
                                   .fp = caller->fp,
                                   .fp_mask = leaf->needs_fp ? -1 : 0,
                                   .handle = *handle,
                                   .size = (uint16_t)size};
    for (size_t i = 0; i < groups * CHECKS_PER_GROUP; i++) {
        size_t from_root = groups * CHECKS_PER_GROUP - 1 - i;
        const struct walk_check *check = &walker->checks[from_root < count ? from_root : count - 1];
        added->checks[i / CHECKS_PER_GROUP].slot[i % CHECKS_PER_GROUP] =
            (uint32_t)((uintptr_t)check->slot - walker->stack.start);
        added->checks[i / CHECKS_PER_GROUP].word[i % CHECKS_PER_GROUP] = check->word;
    }
    share_outer_checks(cache, added);
    link_stack(cache, walker->stack.start, added);
}
