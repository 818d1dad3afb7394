#include "analysis/trace/trace_sites.h"

#include "store/read_trace.h"

struct site_reading {
    const struct recording *recording;
    call_sites *sites;
};

uint32_t function_at_location(const struct recording *recording, int64_t location)
{
    const struct frame *frame = &recording->frames[recording_frame(recording, location)];
    while (frame->is_inlined)
        frame++;
    return frame->function;
}

static struct error *read_site(const struct stored_call_site *site, void *context)
{
    const struct site_reading *reading = context;
    const struct recording *recording = reading->recording;
    const struct frame *hook = &recording->frames[recording_frame(recording, site->hook)];
    const struct frame *call =
        hook->is_inlined ? hook + 1 : &recording->frames[recording_frame(recording, site->caller)];
    VEC_PUSH(reading->sites,
             (struct call_site){function_at_location(recording, site->function), call->file, call->line});
    return NULL;
}

struct error *call_sites_read(const struct recording *recording, call_sites *out)
{
    VEC_RESIZE(out, 1);
    return read_call_sites(recording->reader, read_site, &(struct site_reading){recording, out});
}
