/* Reads the region's records, which are the messages of any length that the runtime leaves for the recorder. Those
 * about modules and children are handled here, and the rest are passed to the collectors. */
#include "record/state.h"

#include "record/names/title.h"

enum {
    MAX_ARGUMENT_BYTES = 4 << 20
};

union record_copy {
    struct region_record record;
    struct region_module module;
    struct region_text text;
    struct region_child_end child_end;
    _Alignas(REGION_REF_UNIT) char bytes[REGION_PAGE_SIZE];
};

/* Copies the page's next whole record from `*offset`, steps over it and returns its ref; 0 if there is none yet. */
static region_ref next_record(struct image *image, const struct known_page *page, uint32_t *offset,
                              union record_copy *copy)
{
    for (*offset = MAX(*offset, sizeof(struct region_page)); *offset < REGION_PAGE_SIZE;) {
        region_ref ref = ref_make(page->index, *offset);
        uint32_t size = pages_copy_record(image, ref, &copy->record);
        if (size) {
            *offset += size;
            return ref;
        }
        /* A record whose writer died is stepped over. */
        size = ((const volatile struct region_record *)((char *)page->shared + *offset))->size;
        if (image->ending == ENDING_NONE || !record_fits(*offset, size))
            break;
        *offset += size;
    }
    return 0;
}

static size_t text_length(const struct region_text *text)
{
    return MIN(text->length, text->record.size - offsetof(struct region_text, text));
}

static int by_serial(const void *a, const void *b)
{
    return COMPARE((*(struct known_page *const *)a)->serial, (*(struct known_page *const *)b)->serial);
}

void records_identify(struct image *image)
{
    union record_copy copy;
    VEC_SORT(&image->record_pages, by_serial);
    for (size_t i = 0; i < image->record_pages.count; i++) {
        const struct known_page *page = image->record_pages.items[i];
        uint32_t offset = 0;
        while (page->kind == REGION_PAGE_KEPT && next_record(image, page, &offset, &copy)) {
            if (copy.record.kind == REGION_RECORD_ARGUMENTS && image->arguments.length < MAX_ARGUMENT_BYTES)
                buffer_append(&image->arguments, copy.text.text, text_length(&copy.text));
            else if (copy.record.kind == REGION_RECORD_MODULE && (copy.module.flags & REGION_MODULE_EXECUTABLE) &&
                     !image->executable)
                image->executable = xstrdup(copy.module.path);
        }
    }
}

static void take_record(struct image *image, const struct known_page *page, region_ref ref, union record_copy *copy)
{
    uint32_t kind = copy->record.kind;
    if (kind == REGION_RECORD_MODULE) {
        stacks_module(image, ref);
    } else if (kind == REGION_RECORD_CHILD_END) {
        struct child_status child = {copy->child_end.pid, copy->child_end.wait_status, image->is_namespaced};
        if (WIFEXITED(child.wait_status) || WIFSIGNALED(child.wait_status))
            VEC_PUSH(&image->recorder->statuses, child);
    } else if (kind == REGION_RECORD_UNFOLLOWED) {
        copy->text.text[text_length(&copy->text)] = '\0';
        losses_report_unfollowed(image, copy->text.text);
    } else if (kind == REGION_RECORD_TITLE) {
        copy->text.text[text_length(&copy->text)] = '\0';
        title_note(image, copy->text.text);
    } else if (kind >= REGION_RECORD_MEMORY) {
        struct collected_record record = {&copy->record, kind, copy->record.size, page->thread};
        TELL_COLLECTORS(image, record, &record)
    }
}

static void read_page(struct image *image, struct known_page *page)
{
    union record_copy copy;
    bool retired = atomic_load_explicit(&page->shared->retired, memory_order_acquire);
    for (region_ref ref; (ref = next_record(image, page, &page->offset, &copy));)
        take_record(image, page, ref, &copy);
    /* A page can retire while a record that was reserved in it is still being filled. */
    uint32_t end = atomic_load_explicit(&page->shared->count, memory_order_relaxed);
    const struct region_record *next = (const struct region_record *)((char *)page->shared + page->offset);
    page->is_retired = retired && page->offset >= MIN(end, REGION_PAGE_SIZE) &&
                       (page->offset == REGION_PAGE_SIZE || !record_fits(page->offset, next->size));
}

/* A search for new pages can pass a recycled one just before the runtime takes it, and then find the page after it. A
 * second search finds every page that is older than those of the first. This returns the serial number up to which
 * none is missing, so that the records of a long message are read in order. */
static uint64_t complete_pages(struct image *image)
{
    uint64_t newest = 0;
    bool has_unread = false;
    VEC_FOREACH (page, &image->record_pages) {
        newest = MAX(newest, (*page)->serial);
        has_unread |= !(*page)->offset;
    }
    if (has_unread)
        pages_discover(image);
    return image->ending == ENDING_NONE ? newest : UINT64_MAX;
}

void records_read(struct image *image)
{
    uint64_t last = complete_pages(image);
    VEC_SORT(&image->record_pages, by_serial);
    for (size_t i = 0; i < image->record_pages.count && image->record_pages.items[i]->serial <= last; i++) {
        struct known_page *page = image->record_pages.items[i];
        if (!page->is_retired)
            read_page(image, page);
        if (page->is_retired && page->kind == REGION_PAGE_EVENTS && pages_may_recycle(image))
            pages_release(image, page);
    }
    pages_prune(&image->record_pages);
}

void records_skip(struct image *image)
{
    union record_copy copy;
    VEC_FOREACH (page, &image->record_pages) {
        while ((*page)->kind == REGION_PAGE_EVENTS && next_record(image, *page, &(*page)->offset, &copy))
            continue;
    }
}
