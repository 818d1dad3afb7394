#include "runtime/leaks/leak_marks.h"

#include "runtime/image.h"
#include "runtime/next.h"

enum {
    GLIBC_CHUNK_ALIGNMENT = 16
};

/* `new T[0]` allocates only the array's count, and gives the program the address after it. */
static struct leak_block *empty_array_before(const struct leak_marker *marker, uintptr_t word)
{
    if (word % (2 * sizeof(size_t)) != sizeof(size_t))
        return NULL;
    struct leak_block *block = leak_index_find(&marker->index, word - sizeof(size_t));
    if (!block || block->size != sizeof(size_t))
        return NULL;
    const struct leak_area *area = leak_space_area(&marker->space, block->address);
    return area && area->readable && *(const size_t *)block->address == 0 ? block : NULL;
}

static struct leak_block *target_of(const struct leak_marker *marker, uintptr_t word)
{
    if (likely(word - marker->index.bounds.start > marker->index.bounds.size))
        return NULL;
    struct leak_block *block = leak_index_find(&marker->index, word);
    return block ? block : empty_array_before(marker, word);
}

/* A program that asks for a block's usable size may keep pointers beyond the size that it requested. */
static _Atomic bool uses_slack;

EXPORT size_t malloc_usable_size(void *block)
{
    if (unlikely(!load_relaxed(&uses_slack) || !malloc_allocator.entries.malloc_usable_size)) {
        image_ensure();
        store_relaxed(&uses_slack, true);
    }
    return likely(malloc_allocator.entries.malloc_usable_size) ? malloc_allocator.entries.malloc_usable_size(block) : 0;
}

/* The allocator takes no lock to answer, but glibc reads the headers on both sides of the block. */
static uintptr_t end_of_contents(const struct leak_marker *marker, const struct leak_block *block)
{
    enum {
        HEADER_REACH = 4 * GLIBC_CHUNK_ALIGNMENT
    };
    uintptr_t end = block->address + block->size;
    if (likely(!load_relaxed(&uses_slack)) || malloc_allocator.family == REGION_ALLOCATOR_OTHER)
        return end;
    const struct leak_area *area =
        leak_space_area(&marker->space, block->address - (malloc_allocator.family == REGION_ALLOCATOR_GLIBC));
    if (!area || !area->readable ||
        ((malloc_allocator.family == REGION_ALLOCATOR_GLIBC) && end + HEADER_REACH > area->end))
        return end;
    uintptr_t usable_end = block->address + malloc_allocator.entries.malloc_usable_size((void *)block->address);
    return usable_end > end ? usable_end : end;
}

struct search {
    const struct leak_marker *marker;
    const struct leak_block *source;
    target_visitor *visit;
    void *context;
};

static void search_words(void *context, const uintptr_t *words, size_t count)
{
    const struct search *search = context;
    for (size_t i = 0; i < count; i++) {
        struct leak_block *target = target_of(search->marker, words[i]);
        if (target && target != search->source)
            search->visit(search->context, target);
    }
}

void leak_for_each_target(struct leak_marker *marker, const struct leak_block *block, target_visitor *visit,
                          void *context)
{
    struct search search = {marker, block, visit, context};
    leak_space_read_block(&marker->space, block->address, end_of_contents(marker, block), search_words, &search);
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

void leak_mark_words(void *marker, const uintptr_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        reach(marker, target_of(marker, words[i]));
}

void leak_mark_glibc_words(void *marker, const uintptr_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct leak_block *block = target_of(marker, words[i]);
        uintptr_t offset = block ? words[i] - block->address : 0;
        if (!offset || offset % GLIBC_CHUNK_ALIGNMENT || block->size - offset > sizeof(size_t))
            reach(marker, block);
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
