#include "record/wall/wall_labels.h"

#include "base/files.h"
#include "record/remote/remote_process.h"
#include "record/state.h"
#include "region/labels.h"

enum {
    MOST_THREADS = 1 << 17, /* a damaged list could be endless */
    MOST_STATUS_BYTES = 1 << 16,
};

/* image_resolve() is for the main thread alone, so this goes by the header's list of chunks. */
static const struct region_thread_labels *resolve(struct image *image, region_ref ref)
{
    const struct region_header *header = image_header(image);
    uint32_t count = MIN(atomic_load_explicit(&header->chunk_count, memory_order_acquire), REGION_MAX_CHUNKS);
    for (uint32_t index = 0; index < count; index++) {
        struct region_chunk listed = header->chunks[index];
        if (listed.first_page > ref_page(ref) || ref_page(ref) - listed.first_page >= listed.pages)
            continue;
        size_t size = 0, offset = (size_t)(ref_page(ref) - listed.first_page) * REGION_PAGE_SIZE + ref_offset(ref);
        const char *chunk = image_chunk(image, index, &size);
        return chunk && offset + sizeof(struct region_thread_labels) <= size ? (const void *)(chunk + offset) : NULL;
    }
    return NULL;
}

static pid_t inner_tid(const struct image *image, pid_t tid)
{
    if (!image->is_namespaced)
        return tid;
    CLEANUP(free) char *path = xformat("/proc/%d/status", (int)tid);
    CLEANUP(buffer_deinit) struct buffer status = {0};
    CLEANUP(error_free) struct error *error = file_read(path, MOST_STATUS_BYTES, &status);
    return error ? tid : task_status_inner_id(buffer_text(&status));
}

region_ref wall_labels_read(struct image *image, pid_t tid)
{
    const struct region_header *header = image_header(image);
    region_ref ref = header ? atomic_load_explicit(&header->thread_labels, memory_order_acquire) : 0;
    pid_t inner = ref ? inner_tid(image, tid) : 0;
    const struct region_thread_labels *shown;
    for (int passed = 0; ref && passed < MOST_THREADS && (shown = resolve(image, ref)); passed++, ref = shown->next)
        if (atomic_load_explicit(&shown->tid, memory_order_acquire) == inner)
            return atomic_load_explicit(&shown->labels, memory_order_acquire);
    return 0;
}
