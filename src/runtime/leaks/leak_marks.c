#include "runtime/leaks/leak_marks.h"

#include "runtime/leaks/leak_graph.h"
#include "runtime/leaks/leak_slack.h"

enum {
    GLIBC_CHUNK_ALIGNMENT = 16
};

/* `new T[0]` allocates only the array's count, and gives the program the address after it. */
static struct leak_block *empty_array_before(struct leak_marker *marker, uintptr_t word)
{
    if (word % (2 * sizeof(size_t)) != sizeof(size_t))
        return NULL;
    struct leak_block *block = leak_index_find(&marker->index, word - sizeof(size_t));
    if (!block || block->size != sizeof(size_t))
        return NULL;
    bool is_in_place = block->is_plain && block->address % sizeof(size_t) == 0;
    uintptr_t count =
        is_in_place ? *(const uintptr_t *)block->address : leak_space_word(&marker->space, block->address, 1);
    return count == 0 ? block : NULL;
}

static struct leak_block *target_of(struct leak_marker *marker, uintptr_t word)
{
    if (likely(word - marker->index.bounds.start > marker->index.bounds.size))
        return NULL;
    struct leak_block *block = leak_index_find(&marker->index, word);
    return block ? block : empty_array_before(marker, word);
}

struct leak_block *leak_target(struct leak_marker *marker, uintptr_t word)
{
    return target_of(marker, word);
}

void leak_marker_prepare(struct leak_marker *marker)
{
    for (struct leak_block *block = marker->index.blocks; block < marker->index.blocks + marker->index.count; block++)
        block->is_plain = leak_space_is_plain(&marker->space, (struct address_range){block->address, block->size},
                                              !block->is_of_pool);
}

struct search {
    struct leak_marker *marker;
    const struct leak_block *source;
    target_visitor *visit;
    void *context;
};

static void search_words(void *context, const uintptr_t *words, size_t count, uintptr_t address)
{
    (void)address;
    const struct search *search = context;
    for (size_t i = 0; i < count; i++) {
        struct leak_block *target = target_of(search->marker, words[i]);
        if (target && target != search->source)
            search->visit(search->context, target);
    }
}

void leak_read_block(struct leak_marker *marker, const struct leak_block *block, words_visitor *visit, void *context)
{
    uintptr_t start = round_up(block->address, sizeof start), end = leak_slack_end(&marker->space, block);
    if (!block->is_plain || end > round_up(block->address + block->size, REGION_PAGE_SIZE))
        leak_space_read_block(&marker->space, start, end, visit, context);
    else if (start < end)
        visit(context, (const uintptr_t *)start, (end - start) / sizeof start, start);
}

void leak_for_each_target(struct leak_marker *marker, const struct leak_block *block, target_visitor *visit,
                          void *context)
{
    leak_read_block(marker, block, search_words, &(struct search){marker, block, visit, context});
}

void leak_push(struct leak_marker *marker, struct leak_block *block, enum leak_mark mark)
{
    block->mark = mark;
    block->next = marker->waiting;
    marker->waiting = (uint32_t)(block - marker->index.blocks) + 1;
}

struct leak_block *leak_pop(struct leak_marker *marker)
{
    if (!marker->waiting)
        return NULL;
    struct leak_block *block = &marker->index.blocks[marker->waiting - 1];
    marker->waiting = block->next;
    return block;
}

static void reach(void *marker, struct leak_block *block)
{
    if (block && block->mark == MARK_NONE)
        leak_push(marker, block, MARK_REACHABLE);
}

/* `word` lies at `address` in a root. */
static void reach_from_root(struct leak_marker *marker, struct leak_block *block, uintptr_t word, uintptr_t address)
{
    if (block && marker->graph)
        leak_graph_pointer(marker->graph, block, word, address);
    else
        reach(marker, block);
}

void leak_mark_word(struct leak_marker *marker, uintptr_t word)
{
    reach_from_root(marker, target_of(marker, word), word, 0);
}

void leak_mark_block(struct leak_marker *marker, struct leak_block *block)
{
    reach_from_root(marker, block, block->address, 0);
}

void leak_mark_words(void *marker, const uintptr_t *words, size_t count, uintptr_t address)
{
    for (size_t i = 0; i < count; i++)
        reach_from_root(marker, target_of(marker, words[i]), words[i], address + i * sizeof *words);
}

static void mark_gap(struct leak_marker *marker, const uintptr_t *words, size_t count, uintptr_t address)
{
    for (size_t i = 0; i < count; i++) {
        struct leak_block *target = target_of(marker, words[i]);
        if (target && !(marker->ignores_pools && target->is_of_pool))
            reach_from_root(marker, target, words[i], address + i * sizeof *words);
    }
}

void leak_mark_outside_blocks(void *context, const uintptr_t *words, size_t count, uintptr_t address)
{
    struct leak_marker *marker = context;
    const struct leak_block *block = leak_index_from(&marker->index, address);
    for (uintptr_t start = address, end = address + count * sizeof *words; start < end; block++) {
        bool is_last = block == marker->index.blocks + marker->index.sorted_count || block->address >= end;
        uintptr_t gap_end = is_last ? end : block->address;
        if (start < gap_end)
            mark_gap(marker, words + (start - address) / sizeof *words, (gap_end - start) / sizeof *words, start);
        start = is_last ? end : round_up(block->address + block->size, sizeof *words);
    }
}

void leak_mark_glibc_words(void *marker, const uintptr_t *words, size_t count, uintptr_t address)
{
    for (size_t i = 0; i < count; i++) {
        struct leak_block *block = target_of(marker, words[i]);
        uintptr_t offset = block ? words[i] - block->address : 0;
        if (!offset || offset % GLIBC_CHUNK_ALIGNMENT || block->size - offset > sizeof(size_t))
            reach_from_root(marker, block, words[i], address + i * sizeof *words);
    }
}

static void point_at(void *unused, struct leak_block *target)
{
    (void)unused;
    if (target->mark == MARK_NONE)
        target->mark = MARK_POINTED_AT;
}

void leak_mark_rest(struct leak_marker *marker)
{
    for (const struct leak_block *block; (block = leak_pop(marker));)
        leak_for_each_target(marker, block, reach, marker);
    for (size_t i = 0; i < marker->index.count; i++)
        if (marker->index.blocks[i].mark != MARK_REACHABLE)
            leak_for_each_target(marker, &marker->index.blocks[i], point_at, NULL);
}
