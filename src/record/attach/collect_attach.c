/* Holds the lease on each runtime that an attach records. A process may reset or exec, so the lease is claimed again
 * for each of its images. */
#include "base/clock.h"
#include "record/attach/attach_lease.h"
#include "record/pages/baseline.h"
#include "record/state.h"
#include "region/lease_end.h"

#define HEARTBEAT_PERIOD (20 * NS_PER_MS)

enum {
    BEATS_FOR_AN_EXEC = 50 /* a program that has no region by then has no runtime */
};

struct leased_image {
    struct image *image;
    uint64_t control_socket;
    struct watch *renewal, *state_timer;
    unsigned beats_in_exec;
};

/* Runs on the service thread. A segment vanishes with its process, so new ones are mapped long before they are read. */
static void renew_lease(void *own)
{
    const struct leased_image *self = own;
    struct region_lease *lease = &image_header(self->image)->lease;
    uint32_t mapped = chunks_map(self->image);
    if (lease->holder == self->control_socket) {
        lease->chunks_seen = mapped;
        lease->heartbeat++;
    }
}

static void look_for_successor(void *own)
{
    struct leased_image *self = own;
    enum region_state state = image_state(self->image);
    self->beats_in_exec = state == REGION_EXECING ? self->beats_in_exec + 1 : 0;
    if (self->beats_in_exec == BEATS_FOR_AN_EXEC)
        image_note_exec(self->image);
    self->image->recorder->poll_is_due |= state == REGION_SUPERSEDED || state == REGION_EXECING;
}

/* Runs before the control socket's collector, which needs to know whether the program was already profiling itself. */
static void *on_begin(void *state, struct image *image)
{
    struct recorder *recorder = state;
    struct region_header *header = image_header(image);
    if (!header)
        return NULL;
    struct leased_image *self = xmalloc(sizeof *self);
    *self = (struct leased_image){.image = image, .control_socket = control_socket_id(recorder)};
    self->renewal = service_watch_timer(recorder, HEARTBEAT_PERIOD, renew_lease, self);
    self->state_timer = recorder_watch_timer(recorder, HEARTBEAT_PERIOD, look_for_successor, self);

    bool has_lease = lease_claim(header, self->control_socket);
    image->profiles_itself = !has_lease || header->lease.profiles_itself;
    if (header->started < recorder->started && region_has_counts(header))
        image_skip_earlier_counts(image);
    if (baseline_has_heap(image->baseline) && !header->reset_wanted)
        recorder_notice(
            recorder, image,
            &(struct store_notice){"earlier-heap", "heap", "`sonde ctl PID dump` has all that the process counted"},
            "%s counted its heap before the attach; that is left out, so live bytes are a stack's net gain, and the "
            "peak is the highest that a checkpoint saw",
            image_name(image));
    if (has_lease)
        lease_switch_on(header, &recorder->settings.runtime);
    return self;
}

static void on_checkpoint(void *own, struct image *image, bool last)
{
    const struct leased_image *self = own;
    /* The kind of this notice is released, so it keeps an older word for the lease. */
    if (image_header(image)->lease.holder != self->control_socket && image->ending == ENDING_NONE && !last)
        recorder_notice(image->recorder, image, &(struct store_notice){"loan-ended", NULL, "attach again", true},
                        "%s stopped counting, since sonde had been silent for 10 s", image_name(image));
}

static void on_end(void *own, struct image *image)
{
    struct leased_image *self = own;
    watch_cancel(self->renewal);
    watch_cancel(self->state_timer);
    region_lease_end(image_header(image), self->control_socket);
    free(self);
}

static struct error *start(struct recorder *recorder, void **state)
{
    if (recorder->settings.mode == RECORD_ATTACH && !recorder->settings.passive)
        *state = recorder;
    return NULL;
}

const struct collector collector_attach = {
    .start = start,
    .image_begin = on_begin,
    .image_checkpoint = on_checkpoint,
    .image_end = on_end,
};
