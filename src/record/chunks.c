/* Brings each chunk of shared memory that arrives at the recorder's socket to the image that it belongs to.
 *
 * A region's first chunk announces a new image, and waits in `arrivals` until the process table takes it in. Later
 * chunks go straight to their image, or wait there too if that image has not been made yet. Both threads receive
 * chunks, so all of this happens under the service lock. */
#include "record/state.h"

#include "record/patch/plan_server.h"
#include "region/plans.h"

enum {
    /* Each waiting chunk takes one of the recorder's mappings. Past this many, senders wait in the socket's queue. */
    MOST_WAITING_CHUNKS = 4096
};

static void pause_listener_if_full(struct recorder *recorder)
{
    bool is_full = recorder->arrivals.count >= MOST_WAITING_CHUNKS;
    if (is_full != recorder->listener_is_paused)
        listener_pause(recorder->listener, is_full);
    recorder->listener_is_paused = is_full;
}

/* Returns false if the chunk's image is not known. */
static bool add_chunk(struct recorder *recorder, const struct arrival *arrival)
{
    struct image *image = recorder_find_image(&recorder->image_of_region, arrival->image_id);
    if (!image || image->pid != arrival->pid)
        return false;
    region_view_add(&image->view, arrival->index, arrival->chunk);
    return true;
}

static void on_plan_request(struct recorder *recorder, const struct arrival *request)
{
    if (!recorder->plan_server)
        recorder->plan_server = plan_server_create(&recorder->settings);
    if (recorder->plan_server)
        plan_server_ask(recorder->plan_server, request->connection, request->file);
}

static void on_arrival(void *context, const struct arrival *arrival)
{
    struct recorder *recorder = context;
    if (arrival->index == REGION_PLAN_REQUEST && !arrival->failure) {
        on_plan_request(recorder, arrival);
        return;
    }
    if (arrival->index != 0 && (arrival->failure || add_chunk(recorder, arrival)))
        return;
    VEC_PUSH(&recorder->arrivals, *arrival);
    pause_listener_if_full(recorder);
    loop_wake(recorder->loop);
}

struct error *recorder_listen(struct recorder *recorder, struct region_invitation *invitation)
{
    *invitation = (struct region_invitation){
        .follow = recorder->settings.follow, .recorder_pid = getpid(), .settings = recorder->settings.runtime};
    invitation->has_planner = !recorder->settings.patches_nothing;
    invitation->control_socket = recorder->control_socket;
    return listener_create(recorder->service, on_arrival, recorder, invitation, &recorder->listener);
}

void chunks_receive(struct recorder *recorder)
{
    SERVICE_LOCK(recorder);
    if (recorder->listener)
        listener_drain(recorder->listener);
}

arrival_vec chunks_take_announcements(struct recorder *recorder)
{
    SERVICE_LOCK(recorder);
    arrival_vec announcements = {0};
    size_t left = 0;
    VEC_FOREACH (arrival, &recorder->arrivals) {
        if (arrival->index == 0)
            VEC_PUSH(&announcements, *arrival);
        else
            recorder->arrivals.items[left++] = *arrival;
    }
    recorder->arrivals.count = left;
    return announcements;
}

static void place_early_chunks(struct recorder *recorder)
{
    size_t left = 0;
    VEC_FOREACH (arrival, &recorder->arrivals) {
        if (arrival->index == 0 || !add_chunk(recorder, arrival))
            recorder->arrivals.items[left++] = *arrival;
    }
    recorder->arrivals.count = left;
}

/* An image announces itself before it sends more, so a chunk that is older than every announcement has no image. */
void chunks_settle(struct recorder *recorder)
{
    SERVICE_LOCK(recorder);
    place_early_chunks(recorder);
    size_t left = 0;
    VEC_FOREACH (arrival, &recorder->arrivals) {
        if (arrival->index == 0 || left)
            recorder->arrivals.items[left++] = *arrival;
        else
            chunk_unmap(&arrival->chunk);
    }
    recorder->arrivals.count = left;
    pause_listener_if_full(recorder);
}

uint32_t chunks_map(struct image *image)
{
    /* The runtime sends a chunk before it counts it, so all of these are in the socket by now. */
    uint32_t count = atomic_load_explicit(&image->view.header->chunk_count, memory_order_acquire);
    SERVICE_LOCK(image->recorder);
    if (count > 1 && count != image->view.mapped_chunks) {
        chunks_receive(image->recorder);
        place_early_chunks(image->recorder);
        region_view_map(&image->view, count, image->pid);
    }
    return count;
}

void chunks_fetch(struct image *image)
{
    SERVICE_LOCK(image->recorder);
    uint32_t count = chunks_map(image);
    if (count != image->view.placed_chunks)
        region_view_place(&image->view, count);
}

void *image_resolve(struct image *image, region_ref ref, size_t size)
{
    if (image->view.header && !region_view_page(&image->view, ref_page(ref)))
        chunks_fetch(image);
    return region_view_resolve(&image->view, ref, size);
}

void *image_chunk(struct image *image, uint32_t index, size_t *size)
{
    SERVICE_LOCK(image->recorder);
    if (image->view.header)
        chunks_map(image);
    if (index >= image->view.chunk_count || !image->view.chunks[index].base)
        return NULL;
    *size = image->view.chunks[index].size;
    return image->view.chunks[index].base;
}
