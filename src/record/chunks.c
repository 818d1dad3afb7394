/* Brings each chunk of shared memory that arrives at the recorder's socket to the image that it belongs to.
 *
 * A region's first chunk announces a new image, and waits in `arrivals` until the process table takes it in. Later
 * chunks go straight to their image, or wait there too if that image has not been made yet. */
#include "record/state.h"

/* Returns false if the chunk's image is not known. */
static bool add_chunk(struct recorder *recorder, const struct arrival *arrival)
{
    struct image *image = recorder_find_image(&recorder->image_of_region, arrival->image_id);
    if (!image || image->pid != arrival->pid)
        return false;
    region_view_add(&image->view, arrival->index, arrival->chunk);
    return true;
}

static void on_arrival(void *context, const struct arrival *arrival)
{
    struct recorder *recorder = context;
    if (arrival->index == 0 || (!arrival->failure && !add_chunk(recorder, arrival)))
        VEC_PUSH(&recorder->arrivals, *arrival);
}

struct error *recorder_listen(struct recorder *recorder, struct region_invitation *invitation)
{
    *invitation = (struct region_invitation){
        .follow = recorder->settings.follow, .recorder_pid = getpid(), .settings = recorder->settings.runtime};
    invitation->control_socket = recorder->control_socket;
    return listener_create(recorder->loop, on_arrival, recorder, invitation, &recorder->listener);
}

void chunks_place_early(struct recorder *recorder)
{
    VEC_FOREACH (arrival, &recorder->arrivals) {
        if (arrival->index != 0 && arrival->chunk.base && add_chunk(recorder, arrival))
            arrival->chunk.base = NULL;
    }
}

void chunks_fetch(struct image *image)
{
    /* The runtime sends a chunk before it counts it, so all of these are in the socket by now. */
    uint32_t count = atomic_load_explicit(&image->view.header->chunk_count, memory_order_acquire);
    if (count <= 1 || count == image->view.listed_chunks)
        return;
    if (image->recorder->listener)
        listener_drain(image->recorder->listener);
    chunks_place_early(image->recorder);
    region_view_update(&image->view, count, image->pid);
}

void *image_resolve(struct image *image, region_ref ref, size_t size)
{
    if (image->view.header && !region_view_page(&image->view, ref_page(ref)))
        chunks_fetch(image);
    return region_view_resolve(&image->view, ref, size);
}

void *image_chunk(struct image *image, uint32_t index, size_t *size)
{
    if (image->view.header)
        chunks_fetch(image);
    if (index >= image->view.chunk_count || !image->view.chunks[index].base)
        return NULL;
    *size = image->view.chunks[index].size;
    return image->view.chunks[index].base;
}
