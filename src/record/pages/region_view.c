#include "record/pages/region_view.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "record/attach/ipc_namespace.h"

enum {
    FREE_LIST_ATTEMPTS = 1000
};

int chunk_map_memfd(int fd, uint32_t pages, struct mapped_chunk *out)
{
    size_t size = (size_t)pages * REGION_PAGE_SIZE;
    int seals = fcntl(fd, F_GET_SEALS);
    struct stat file;
    struct statfs system; /* huge pages fault when their pool is empty */
    if (size == 0 || seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &file) != 0 || (size_t)file.st_size < size ||
        fstatfs(fd, &system) != 0 || system.f_type != TMPFS_MAGIC)
        return -EINVAL;
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return -errno;
    *out = (struct mapped_chunk){.base = base, .size = size};
    return 0;
}

int chunk_map_segment(int shmid, pid_t creator, struct mapped_chunk *out)
{
    struct shmid_ds segment;
    void *base = ipc_namespace_attach(creator, shmid, &segment);
    if (!base)
        return -errno;
    if (segment.shm_cpid != creator) {
        shmdt(base);
        return -EINVAL;
    }
    *out = (struct mapped_chunk){.base = base, .size = segment.shm_segsz, .is_segment = true};
    return 0;
}

void chunk_unmap(struct mapped_chunk *chunk)
{
    if (chunk->base && chunk->is_segment)
        shmdt(chunk->base);
    else if (chunk->base)
        munmap(chunk->base, chunk->size);
    chunk->base = NULL;
}

static struct mapped_chunk *chunk_slot(struct region_view *view, uint32_t index)
{
    if (index >= view->chunk_count) {
        view->chunks = xreallocarray(view->chunks, index + 1, sizeof *view->chunks);
        memset(view->chunks + view->chunk_count, 0, (index + 1 - view->chunk_count) * sizeof *view->chunks);
        view->chunk_count = index + 1;
    }
    return &view->chunks[index];
}

static void place_chunk(struct region_view *view, struct mapped_chunk *chunk, uint32_t first_page)
{
    chunk->is_placed = true;
    if (first_page == REGION_RAW_CHUNK)
        return;
    size_t first = first_page / REGION_SEGMENT_PAGES, count = chunk->size / REGION_SEGMENT_SIZE;
    if (first_page % REGION_SEGMENT_PAGES || first + count > REGION_MAX_PAGES / REGION_SEGMENT_PAGES) {
        view->lost_chunks++;
        return;
    }
    if (first + count > view->segment_count) {
        view->segments = xreallocarray(view->segments, first + count, sizeof *view->segments);
        while (view->segment_count < first + count)
            view->segments[view->segment_count++] = NULL;
    }
    for (size_t i = 0; i < count; i++) {
        if (!view->segments[first + i])
            view->segments[first + i] = (char *)chunk->base + i * REGION_SEGMENT_SIZE;
    }
}

struct region_header *chunk_header(const struct mapped_chunk *chunk)
{
    struct region_header *header = chunk->base;
    bool is_sound = header && chunk->size >= REGION_SEGMENT_SIZE && header->magic == REGION_MAGIC &&
                    header->version == REGION_VERSION;
    return is_sound ? header : NULL;
}

bool region_view_init(struct region_view *view, struct mapped_chunk first)
{
    *view = (struct region_view){0};
    struct region_header *header = chunk_header(&first);
    if (!header) {
        chunk_unmap(&first);
        return false;
    }
    atomic_thread_fence(memory_order_acquire); /* the magic is stored last */
    view->header = header;
    *chunk_slot(view, 0) = first;
    place_chunk(view, &view->chunks[0], 0);
    return true;
}

void region_view_deinit(struct region_view *view)
{
    for (uint32_t i = 0; i < view->chunk_count; i++)
        chunk_unmap(&view->chunks[i]);
    free(view->chunks);
    free(view->segments);
    *view = (struct region_view){0};
}

void region_view_add(struct region_view *view, uint32_t index, struct mapped_chunk chunk)
{
    struct mapped_chunk *slot = index < REGION_MAX_CHUNKS ? chunk_slot(view, index) : NULL;
    if (!slot || slot->base) {
        chunk_unmap(&chunk);
        return;
    }
    chunk.is_lost = slot->is_lost;
    *slot = chunk;
    view->placed_chunks = 0;
}

void region_view_map(struct region_view *view, uint32_t count, pid_t pid)
{
    view->mapped_chunks = count;
    for (uint32_t i = 1; i < count && i < REGION_MAX_CHUNKS; i++) {
        struct mapped_chunk *chunk = chunk_slot(view, i);
        int shmid = view->header->chunks[i].shmid;
        if (!chunk->base && !chunk->is_lost && shmid >= 0)
            chunk_map_segment(shmid, pid, chunk);
    }
}

void region_view_place(struct region_view *view, uint32_t count)
{
    view->placed_chunks = count;
    for (uint32_t i = 1; i < count && i < REGION_MAX_CHUNKS; i++) {
        struct mapped_chunk *chunk = chunk_slot(view, i);
        view->lost_chunks -= chunk->is_lost;
        chunk->is_lost = !chunk->base;
        view->lost_chunks += chunk->is_lost;
        if (chunk->base && !chunk->is_placed)
            place_chunk(view, chunk, view->header->chunks[i].first_page);
    }
}

uint32_t region_view_pages(const struct region_view *view)
{
    uint32_t used = atomic_load_explicit(&view->header->pages_used, memory_order_acquire);
    uint32_t mapped = view->segment_count * REGION_SEGMENT_PAGES;
    return used < mapped ? used : mapped;
}

void *region_view_resolve(const struct region_view *view, region_ref ref, size_t size)
{
    struct region_page *page = region_view_page(view, ref_page(ref));
    size_t offset = ref_offset(ref);
    if (!page || offset < sizeof *page || size > REGION_PAGE_SIZE - offset)
        return NULL;
    return (char *)page + offset;
}

bool region_view_free_page(struct region_view *view, uint32_t index)
{
    struct region_page *page = region_view_page(view, index);
    atomic_store_explicit(&page->kind, REGION_PAGE_FREE, memory_order_relaxed);
    uint64_t head = atomic_load_explicit(&view->header->free_pages, memory_order_relaxed);
    for (int attempt = 0; attempt < FREE_LIST_ATTEMPTS; attempt++) {
        atomic_store_explicit(&page->next_free, (uint32_t)head, memory_order_relaxed);
        uint64_t next = index | ((head >> 32) + 1) << 32;
        /* Pairs with the runtime's pop: whoever takes the page sees that the recorder is done with it. */
        if (atomic_compare_exchange_strong_explicit(&view->header->free_pages, &head, next, memory_order_release,
                                                    memory_order_relaxed))
            return true;
    }
    return false;
}

void region_view_switch_off(struct region_view *view)
{
    struct region_header *header = view->header;
    header->wanted = (struct region_settings){0};
    atomic_store(&header->reset_wanted, 1);
    atomic_fetch_add(&header->wanted_serial, 1);
    atomic_fetch_or(&header->gate, REGION_GATE_ATTENTION);
}
