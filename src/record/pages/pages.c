/* Finds the pages that the runtime has published, and gives back those that are spent. */
#include "record/state.h"

static page_vec *list_of(struct image *image, uint32_t kind)
{
    switch (kind) {
    case REGION_PAGE_THREAD:
        return &image->thread_pages;
    case REGION_PAGE_CELLS:
        return &image->cell_pages;
    case REGION_PAGE_NODES:
        return &image->node_pages;
    case REGION_PAGE_DETAILS:
        return &image->detail_pages;
    case REGION_PAGE_SAMPLES:
        return &image->sample_pages;
    case REGION_PAGE_KEPT:
    case REGION_PAGE_EVENTS:
        return &image->record_pages;
    default:
        return NULL;
    }
}

/* Returns the page at this index, which must lie within image->pages, or NULL if none is published there. */
static struct known_page *classify(struct image *image, uint32_t index)
{
    if (image->pages.items[index])
        return image->pages.items[index];
    struct region_page *shared = region_view_page(&image->view, index);
    /* Pairs with the release by which the runtime publishes a page. */
    uint32_t kind = shared ? atomic_load_explicit(&shared->kind, memory_order_acquire) : REGION_PAGE_FREE;
    page_vec *list = list_of(image, kind);
    if (!list)
        return NULL;
    struct known_page *page = xmalloc(sizeof *page);
    *page = (struct known_page){.shared = shared,
                                .index = index,
                                .kind = kind,
                                .serial = shared->serial,
                                .lane = shared->lane,
                                .thread = shared->thread};
    image->pages.items[index] = page;
    VEC_PUSH(list, page);
    return page;
}

static void catch_up(struct image *image)
{
    chunks_fetch(image);
    uint32_t known = (uint32_t)image->pages.count, used = region_view_pages(&image->view);
    if (used <= known)
        return;
    VEC_RESIZE(&image->pages, used);
    for (uint32_t index = MAX(known, 1); index < used; index++)
        VEC_PUSH(&image->unknown, index);
}

void pages_discover(struct image *image)
{
    catch_up(image);
    size_t left = 0;
    VEC_FOREACH (index, &image->unknown) {
        if (!classify(image, *index))
            image->unknown.items[left++] = *index;
    }
    image->unknown.count = left;
}

struct known_page *pages_find(struct image *image, uint32_t index, enum region_page_kind kind)
{
    if (image->view.header && (index >= image->pages.count || !image->pages.items[index]))
        catch_up(image);
    struct known_page *page = index < image->pages.count ? classify(image, index) : NULL;
    return page && page->kind == kind ? page : NULL;
}

void *page_saved(struct known_page *page, size_t size)
{
    if (!page->saved)
        page->saved = xcalloc(1, size);
    return page->saved;
}

bool record_fits(size_t offset, uint32_t size)
{
    return size && size % REGION_REF_UNIT == 0 && size <= REGION_PAGE_SIZE - offset;
}

uint32_t pages_copy_record(struct image *image, region_ref ref, struct region_record *out)
{
    const struct region_record *shared = image_resolve(image, ref, sizeof *shared);
    /* Pairs with the release by which a writer completes its record. */
    if (!shared || atomic_load_explicit(&shared->kind, memory_order_acquire) == REGION_RECORD_PENDING)
        return 0;
    uint32_t size = *(const volatile uint32_t *)&shared->size;
    if (!record_fits(ref_offset(ref), size))
        return 0;
    memcpy(out, shared, size);
    memset((char *)out + size, 0, REGION_PAGE_SIZE - size);
    out->size = size;
    return size;
}

bool pages_may_recycle(const struct image *image)
{
    return !image->recorder->settings.passive && !image->profiles_itself && !image->baseline &&
           !image->view.lost_chunks && image->ending == ENDING_NONE;
}

void pages_release(struct image *image, struct known_page *page)
{
    page->is_released = true;
    image->pages.items[page->index] = NULL;
    region_view_free_page(&image->view, page->index);
    VEC_PUSH(&image->unknown, page->index);
}

static void page_destroy(struct known_page *page)
{
    free(page->saved);
    free(page);
}

void pages_prune(page_vec *list)
{
    size_t left = 0;
    VEC_FOREACH (page, list) {
        if ((*page)->is_released)
            page_destroy(*page);
        else
            list->items[left++] = *page;
    }
    list->count = left;
}

void pages_deinit(struct image *image)
{
    page_vec *lists[] = {&image->record_pages, &image->thread_pages, &image->cell_pages,
                         &image->node_pages,   &image->detail_pages, &image->sample_pages};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        VEC_FOREACH (page, lists[i])
            page_destroy(*page);
        vec_deinit(lists[i]);
    }
    vec_deinit(&image->pages);
    vec_deinit(&image->unknown);
    region_view_deinit(&image->view);
}
