#include "record/trace/trace_rings.h"

static void find_in_chunk(struct trace_rings *rings, struct image *image, struct trace_chunk *chunk)
{
    size_t size = 0;
    char *memory = image_chunk(image, chunk->index, &size);
    while (memory && size - chunk->offset >= sizeof(struct region_ring)) {
        struct region_ring *shared = (struct region_ring *)(memory + chunk->offset);
        if (atomic_load_explicit(&shared->magic, memory_order_acquire) != REGION_RING_MAGIC)
            return;
        uint64_t capacity = __atomic_load_n(&shared->capacity, __ATOMIC_RELAXED);
        if (capacity < REGION_MUTED_SLOTS || capacity & (capacity - 1) ||
            region_ring_size(capacity) > size - chunk->offset)
            return;
        struct trace_ring *ring = xmalloc(sizeof *ring);
        *ring = (struct trace_ring){.shared = shared, .mask = capacity - 1};
        VEC_PUSH(&rings->list, ring);
        atomic_store(&shared->reader_pid, getpid());
        chunk->offset += region_ring_size(capacity);
    }
}

void trace_rings_find(struct trace_rings *rings, struct image *image)
{
    const struct region_header *header = image_header(image);
    uint32_t count = atomic_load_explicit(&header->chunk_count, memory_order_acquire);
    for (; rings->chunks_seen < MIN(count, REGION_MAX_CHUNKS); rings->chunks_seen++)
        if (header->chunks[rings->chunks_seen].first_page == REGION_RAW_CHUNK)
            VEC_PUSH(&rings->chunks, (struct trace_chunk){.index = rings->chunks_seen});
    VEC_FOREACH (chunk, &rings->chunks)
        find_in_chunk(rings, image, chunk);
}

void trace_rings_deinit(struct trace_rings *rings)
{
    VEC_FOREACH (ring, &rings->list) {
        atomic_store(&(*ring)->shared->reader_pid, -1);
        vec_deinit(&(*ring)->backlog);
        free(*ring);
    }
    vec_deinit(&rings->list);
    vec_deinit(&rings->chunks);
}

static uint64_t words_in_ring(const struct trace_ring *ring)
{
    /* Pairs with the release by which the program publishes its words. */
    return atomic_load_explicit(&ring->shared->head, memory_order_acquire) - ring->tail;
}

static void move_tail(struct trace_ring *ring, uint64_t count)
{
    ring->tail += count;
    atomic_store_explicit(&ring->shared->tail, ring->tail, memory_order_release);
}

static void copy_out(struct trace_ring *ring, uint64_t *words, size_t count)
{
    size_t first = ring->tail & ring->mask, before_wrap = MIN(count, ring->mask + 1 - first);
    memcpy(words, ring->shared->words + first, before_wrap * sizeof *words);
    memcpy(words + before_wrap, ring->shared->words, (count - before_wrap) * sizeof *words);
    move_tail(ring, count);
}

bool trace_ring_count(struct trace_ring *ring, uint64_t *waiting)
{
    uint64_t count = words_in_ring(ring);
    bool is_sound = count <= ring->mask;
    if (!is_sound)
        move_tail(ring, count);
    *waiting = ring->backlog.count - ring->backlog_taken + (is_sound ? count : 0);
    return is_sound;
}

void trace_ring_take(struct trace_ring *ring, uint64_t *words, size_t count)
{
    size_t from_backlog = MIN(count, ring->backlog.count - ring->backlog_taken);
    if (from_backlog)
        memcpy(words, ring->backlog.items + ring->backlog_taken, from_backlog * sizeof *words);
    ring->backlog_taken += from_backlog;
    if (ring->backlog_taken == ring->backlog.count) {
        vec_deinit(&ring->backlog);
        ring->backlog_taken = 0;
    }
    copy_out(ring, words + from_backlog, count - from_backlog);
}

size_t trace_ring_set_aside(struct trace_ring *ring, size_t room)
{
    uint64_t count = words_in_ring(ring);
    if (count > ring->mask || count < ring->mask / 8 || !room) /* A ring that is nearly empty can wait. */
        return 0;
    count = MIN(count, room);
    VEC_RESERVE(&ring->backlog, ring->backlog.count + count);
    copy_out(ring, ring->backlog.items + ring->backlog.count, count);
    ring->backlog.count += count;
    return count;
}
