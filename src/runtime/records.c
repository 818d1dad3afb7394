#include "runtime/records.h"

#include <string.h>

#include "runtime/os/lock.h"
#include "runtime/pages.h"

struct stream {
    struct lock lock;
    uint32_t page;
    uint32_t used;
};

static struct stream kept, events;

void records_begin(void)
{
    kept = events = (struct stream){0};
}

static bool turn_page(struct stream *stream, enum region_page_kind kind)
{
    uint32_t index = page_take();
    if (!index)
        return false;
    if (stream->page) {
        store_relaxed(&page_at(stream->page)->count, stream->used);
        store_release(&page_at(stream->page)->retired, 1);
    }
    stream->page = index;
    stream->used = 0;
    store_release(&page_at(index)->kind, kind);
    return true;
}

void *record_reserve(enum region_page_kind page_kind, size_t size, region_ref *ref)
{
    struct stream *stream = page_kind == REGION_PAGE_KEPT ? &kept : &events;
    struct region_record *record = NULL;
    size = round_up(size, REGION_REF_UNIT);
    if (size <= REGION_MAX_RECORD && lock_acquire(&stream->lock)) {
        if ((stream->page && stream->used + size <= REGION_MAX_RECORD) || turn_page(stream, page_kind)) {
            record = (struct region_record *)((char *)(page_at(stream->page) + 1) + stream->used);
            record->size = (uint32_t)size;
            stream->used += size;
            if (ref)
                *ref = ref_in_page(stream->page, record);
        }
        lock_release(&stream->lock);
    }
    if (!record)
        count_loss(REGION_LOST_RECORDS);
    return record;
}

void record_text(enum region_page_kind page_kind, uint32_t kind, const char *text, size_t length)
{
    if (length > REGION_MAX_RECORD - sizeof(struct region_text))
        length = REGION_MAX_RECORD - sizeof(struct region_text);
    struct region_text *record = record_reserve(page_kind, sizeof *record + length, NULL);
    if (!record)
        return;
    record->length = (uint32_t)length;
    memcpy(record->text, text, length);
    record_publish(&record->record, kind);
}
