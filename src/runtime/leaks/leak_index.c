#include "runtime/leaks/leak_index.h"

#include "runtime/heap/blocks.h"
#include "runtime/os/private.h"

_Static_assert((uint64_t)REGION_MAX_PAGES *REGION_REFS_PER_PAGE <= 1 << 28, "a cell fits a leak_block");

enum {
    STEP_BITS = 10,
    LARGEST_STRIDE = 64 * 1024, /* a cluster ends at a larger gap or block, which keeps its shortcuts few */
    RADIX_BITS = 8,
    RADIX = 1 << RADIX_BITS,
    FEW_BLOCKS = 32,
};

/* Even an empty block has an address that points to it. */
static uintptr_t end_of(const struct leak_block *block)
{
    return block->address + block->size + !block->size;
}

/* ---- Sorting, in place and by address ---- */

static void sort_few(struct leak_block *blocks, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct leak_block moved = blocks[i];
        size_t at = i;
        for (; at > 0 && blocks[at - 1].address > moved.address; at--)
            blocks[at] = blocks[at - 1];
        blocks[at] = moved;
    }
}

/* A radix sort from the highest bit in which the addresses differ, so it recurses at most eight levels deep. */
static void sort(struct leak_block *blocks, size_t count) /* NOLINT(misc-no-recursion) */
{
    if (count <= FEW_BLOCKS) {
        sort_few(blocks, count);
        return;
    }
    uintptr_t differing = 0;
    bool is_sorted = true;
    for (size_t i = 1; i < count; i++) {
        differing |= blocks[i].address ^ blocks[0].address;
        is_sorted &= blocks[i - 1].address <= blocks[i].address;
    }
    if (is_sorted)
        return;
    int width = 64 - __builtin_clzl(differing), shift = width > RADIX_BITS ? width - RADIX_BITS : 0;

    uint32_t next[RADIX], end[RADIX] = {0}, total = 0;
    for (size_t i = 0; i < count; i++)
        end[blocks[i].address >> shift & (RADIX - 1)]++;
    for (int digit = 0; digit < RADIX; digit++) {
        next[digit] = total;
        end[digit] = total += end[digit];
    }
    for (int digit = 0; digit < RADIX; digit++) {
        while (next[digit] < end[digit]) {
            struct leak_block *from = &blocks[next[digit]], moved = *from;
            struct leak_block *home = &blocks[next[moved.address >> shift & (RADIX - 1)]++];
            *from = *home;
            *home = moved;
        }
    }
    for (uint32_t digit = 0, start = 0; digit < RADIX; start = end[digit++])
        sort(blocks + start, end[digit] - start);
}

/* ---- Building ---- */

static void count_block(void *index, const struct block *block)
{
    (void)block;
    ((struct leak_index *)index)->count++;
}

static void copy_block(void *context, const struct block *block)
{
    struct leak_index *index = context;
    index->blocks[index->count++] = (struct leak_block){.address = block->address,
                                                        .size = block->size,
                                                        .cell = block->cell,
                                                        .is_of_pool = block->kind == BLOCK_OF_POOL};
}

static void set_containers_aside(struct leak_index *index)
{
    struct leak_block *blocks = index->blocks;
    for (size_t i = 0; i < index->count; i++) {
        struct leak_block block = blocks[i];
        if (i + 1 < index->count && blocks[i + 1].address < end_of(&block)) {
            index->has_stale_block |= !block.is_of_pool && !blocks[i + 1].is_of_pool;
            continue;
        }
        blocks[i] = blocks[index->sorted_count];
        blocks[index->sorted_count++] = block;
    }
}

static struct leak_cluster cluster_from(const struct leak_index *index, size_t first)
{
    const struct leak_block *blocks = index->blocks;
    size_t last = first;
    while (last + 1 < index->sorted_count && end_of(&blocks[last + 1]) - blocks[last].address <= LARGEST_STRIDE)
        last++;
    return (struct leak_cluster){.start = blocks[first].address,
                                 .end = end_of(&blocks[last]),
                                 .first = (uint32_t)first,
                                 .count = (uint32_t)(last - first + 1)};
}

static size_t shortcut_count(const struct leak_cluster *cluster)
{
    return cluster->count > 1 ? ((cluster->end - 1 - cluster->start) >> STEP_BITS) + 1 : 0;
}

static void fill_shortcuts(const struct leak_index *index, const struct leak_cluster *cluster)
{
    uint32_t block = cluster->first;
    for (size_t step = 0; cluster->shortcuts && step < shortcut_count(cluster); step++) {
        while (end_of(&index->blocks[block]) <= cluster->start + (step << STEP_BITS))
            block++;
        cluster->shortcuts[step] = block;
    }
}

static bool build_clusters(struct leak_index *index)
{
    size_t cluster_count = 0, total_shortcuts = 0;
    for (size_t first = 0; first < index->sorted_count; cluster_count++) {
        struct leak_cluster cluster = cluster_from(index, first);
        total_shortcuts += shortcut_count(&cluster);
        first += cluster.count;
    }
    index->clusters = private_alloc(cluster_count * sizeof *index->clusters);
    index->shortcuts = private_alloc(total_shortcuts * sizeof *index->shortcuts);
    if (!index->clusters || !index->shortcuts)
        return false;

    uint32_t *unused = index->shortcuts;
    for (size_t first = 0; first < index->sorted_count;) {
        struct leak_cluster *cluster = &index->clusters[index->cluster_count++];
        *cluster = cluster_from(index, first);
        cluster->shortcuts = cluster->count > 1 ? unused : NULL;
        fill_shortcuts(index, cluster);
        unused += shortcut_count(cluster);
        first += cluster->count;
        index->bounds = (struct address_range){index->blocks[0].address, cluster->end - index->blocks[0].address};
    }
    return true;
}

bool leak_index_init(struct leak_index *index)
{
    *index = (struct leak_index){0};
    blocks_for_each(count_block, index);
    index->blocks = index->count < UINT32_MAX ? private_alloc(index->count * sizeof *index->blocks) : NULL;
    index->count = 0;
    if (!index->blocks)
        return false;
    blocks_for_each(copy_block, index);
    sort(index->blocks, index->count);
    set_containers_aside(index);
    return build_clusters(index);
}

void leak_index_deinit(struct leak_index *index)
{
    private_free(index->blocks);
    private_free(index->clusters);
    private_free(index->shortcuts);
}

/* ---- Finding ---- */

const struct leak_block *leak_index_from(const struct leak_index *index, uintptr_t address)
{
    size_t low = 0, high = index->cluster_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (index->clusters[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == index->cluster_count)
        return index->blocks + index->sorted_count;
    const struct leak_cluster *cluster = &index->clusters[low];
    if (!cluster->shortcuts || address < cluster->start)
        return &index->blocks[cluster->first];
    const struct leak_block *block = &index->blocks[cluster->shortcuts[(address - cluster->start) >> STEP_BITS]];
    while (end_of(block) <= address)
        block++;
    return block;
}

struct leak_block *leak_index_find(const struct leak_index *index, uintptr_t address)
{
    size_t at = (size_t)(leak_index_from(index, address) - index->blocks);
    return at < index->sorted_count && index->blocks[at].address <= address ? &index->blocks[at] : NULL;
}
