#include "record/memory/scan_outcome.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"

const char *scan_failure(const struct region_scan *end, bool is_whole)
{
    switch (end->failure) {
    case REGION_SCAN_SUCCEEDED:
        return is_whole ? NULL : "the scan's results were lost on the way";
    case REGION_SCAN_NOT_EXACT:
        return "its heap was not recorded exactly";
    case REGION_SCAN_NO_MEMORY:
        return "there was no memory for the scan";
    case REGION_SCAN_NO_PROC:
        return "its mappings could not be listed";
    default:
        return "a thread stayed inside the allocator";
    }
}

char *scan_doubt(struct image *image, const struct region_scan *end)
{
    if (end->is_listing)
        return NULL;
    if (end->silent_threads)
        return xformat("%u of its %u threads did not answer, so their registers are unknown", end->silent_threads,
                       end->threads);
    if (end->unread_bytes)
        return xformat("%s of protected blocks could not be read", format_size((int64_t)end->unread_bytes).text);
    if (end->limits & REGION_SCAN_GUESSED_TLS)
        return xstrdup("its libc does not tell where thread-local variables lie");
    if (end->limits & REGION_SCAN_UNKNOWN_SLACK)
        return xstrdup("it calls malloc_usable_size, and its libc keeps that size in an unknown way");
    if (image_header(image)->losses[REGION_LOST_HEAP_EVENTS])
        return xstrdup("some of its allocations and frees were not counted");
    return NULL;
}
