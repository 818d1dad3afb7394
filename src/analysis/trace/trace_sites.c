#include "analysis/trace/trace_sites.h"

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

static struct error *read_site(sqlite3_stmt *row, void *context)
{
    const struct site_reading *reading = context;
    const struct recording *recording = reading->recording;
    if (sqlite3_column_int64(row, 0) != (int64_t)reading->sites->count)
        return reader_damaged(recording->reader, "its call sites are not numbered in order");
    const struct frame *hook = &recording->frames[recording_frame(recording, sqlite3_column_int64(row, 2))];
    const struct frame *call =
        hook->is_inlined ? hook + 1 : &recording->frames[recording_frame(recording, sqlite3_column_int64(row, 3))];
    VEC_PUSH(reading->sites,
             (struct call_site){function_at_location(recording, sqlite3_column_int64(row, 1)), call->file, call->line});
    return NULL;
}

struct error *call_sites_read(const struct recording *recording, call_sites *out)
{
    VEC_RESIZE(out, 1);
    return reader_each(recording->reader, "SELECT id, function, hook, caller FROM trace_site ORDER BY id", 0, 0,
                       read_site, &(struct site_reading){recording, out});
}
