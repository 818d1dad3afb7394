/* Writes a notice for an allocator that the runtime has found and could not patch. */
#include "record/collector.h"
#include "record/unseen_allocator.h"
#include "region/memory_records.h"

#define REMEDY \
    "link the allocator as a shared library and call it as malloc, or report each block with sonde_note_alloc()"

static struct error *start(struct recorder *recorder, void **state)
{
    *state = recorder;
    return NULL;
}

/* What is missed of the allocator behind malloc() has notices of its own, and this one only adds the reason. */
static void on_record(void *recorder, struct image *image, const struct collected_record *collected)
{
    const struct region_text *reason = (const struct region_text *)collected->record;
    if (recorder_settings(recorder)->runtime.heap_interval == REGION_HEAP_OFF &&
        !image_header(image)->most_heap_interval)
        return;
    CLEANUP(free) char *remedy = unseen_heap_remedy(recorder, REMEDY);
    if (collected->kind == REGION_RECORD_UNPATCHED_ALLOCATOR)
        recorder_notice(recorder, image, &(struct store_notice){"built-in-allocator", "heap", remedy, true},
                        "%s has blocks that Sonde does not see, since it could not patch %s", image_name(image),
                        reason->text);
    else if (collected->kind == REGION_RECORD_UNPATCHED_MALLOC)
        recorder_notice(recorder, image, &(struct store_notice){"unpatched-allocator", "heap"},
                        "in %s, Sonde could not patch all of %s", image_name(image), reason->text);
}

const struct collector collector_patches = {.start = start, .record = on_record};
