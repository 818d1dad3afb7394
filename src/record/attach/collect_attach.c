/* Holds the lease of each runtime that an attach records: from image to image, since a process may reset or exec. */
#include "base/clock.h"
#include "record/attach/attach_lease.h"
#include "record/pages/baseline.h"
#include "record/state.h"
#include "region/lease_end.h"

#define HEARTBEAT_PERIOD (20 * NS_PER_MS)

enum {
    BEATS_FOR_AN_EXEC = 50 /* a program that has no region by then has no runtime */
};

struct borrowed {
    struct image *image;
    uint64_t control_socket;
    struct watch *timer;
    unsigned beats_in_exec;
};

/* Segments go with the process, so new ones are mapped far more often than they are read. */
static void beat(void *own)
{
    struct borrowed *self = own;
    struct image *image = self->image;
    struct region_lease *lease = &image_header(image)->lease;
    enum region_state state = image_state(image);
    self->beats_in_exec = state == REGION_EXECING ? self->beats_in_exec + 1 : 0;
    if (self->beats_in_exec == BEATS_FOR_AN_EXEC)
        image_note_exec(image);
    image->recorder->poll_is_due |= state == REGION_SUPERSEDED || state == REGION_EXECING;

    chunks_fetch(image);
    if (lease->holder == self->control_socket) {
        lease->chunks_seen = MAX(image->view.listed_chunks, 1);
        lease->heartbeat++;
    }
}

/* Runs before the control socket's collector, which needs to know whether the program was already profiling itself. */
static void *on_begin(void *state, struct image *image)
{
    struct recorder *recorder = state;
    struct region_header *header = image_header(image);
    if (!header)
        return NULL;
    struct borrowed *self = xmalloc(sizeof *self);
    *self = (struct borrowed){.image = image, .control_socket = control_socket_id(recorder)};
    self->timer = recorder_watch_timer(recorder, HEARTBEAT_PERIOD, beat, self);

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
    const struct borrowed *self = own;
    if (image_header(image)->lease.holder != self->control_socket && image->ending == ENDING_NONE && !last)
        recorder_notice(image->recorder, image, &(struct store_notice){"loan-ended", NULL, "attach again", true},
                        "%s stopped counting, since sonde had been silent for a minute", image_name(image));
}

static void on_end(void *own, struct image *image)
{
    struct borrowed *self = own;
    region_lease_end(image_header(image), self->control_socket);
    watch_cancel(self->timer);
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
