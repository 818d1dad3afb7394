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
    case REGION_PAGE_DETAILS:
        return &image->support_pages;
    case REGION_PAGE_KEPT:
    case REGION_PAGE_EVENTS:
        return &image->record_pages;
    default:
        return NULL;
    }
}

/* NULL if nothing is published at this index, which must lie within image->pages. */
static struct page *classify(struct image *image, uint32_t index)
{
    if (image->pages.items[index])
        return image->pages.items[index];
    struct region_page *shared = region_view_page(&image->view, index);
    /* Pairs with the release by which the runtime publishes a page. */
    uint32_t kind = shared ? atomic_load_explicit(&shared->kind, memory_order_acquire) : REGION_PAGE_FREE;
    page_vec *list = list_of(image, kind);
    if (!list)
        return NULL;
    struct page *page = xmalloc(sizeof *page);
    *page = (struct page){.shared = shared,
                          .index = index,
                          .kind = kind,
                          .serial = shared->serial,
                          .lane = shared->lane,
                          .thread = shared->thread,
                          .books = NULL};
    image->pages.items[index] = page;
    VEC_PUSH(list, page);
    if (kind == REGION_PAGE_THREAD)
        threads_adopt(image, page);
    return page;
}

static void catch_up(struct image *image)
{
    process_table_fetch_chunks(image);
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

struct page *pages_find(struct image *image, uint32_t index, enum region_page_kind kind)
{
    if (image->view.header && (index >= image->pages.count || !image->pages.items[index]))
        catch_up(image);
    struct page *page = index < image->pages.count ? classify(image, index) : NULL;
    return page && page->kind == kind ? page : NULL;
}

bool pages_may_recycle(const struct image *image)
{
    return !image->recorder->settings.passive && !image->profiles_itself && !image->baseline &&
           !image->view.lost_chunks && image->ending == ENDING_NONE;
}

void pages_release(struct image *image, struct page *page)
{
    page->is_released = true;
    image->pages.items[page->index] = NULL;
    region_view_free_page(&image->view, page->index);
    VEC_PUSH(&image->unknown, page->index);
}

static void page_destroy(struct page *page)
{
    if (page->kind == REGION_PAGE_CELLS)
        cells_free_books(page);
    else if (page->kind == REGION_PAGE_NODES)
        free(page->stacks);
    else if (page->kind == REGION_PAGE_THREAD)
        free(page->books);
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

static size_t count_retired(const page_vec *list)
{
    size_t count = 0;
    VEC_FOREACH (page, list)
        count += (*page)->is_retired;
    return count;
}

/* A sweep costs as much as the retired cells that remain, so it waits for a number of releases in proportion. */
void pages_sweep(struct image *image)
{
    if (!image->released_since_sweep || image->released_since_sweep * 4 < count_retired(&image->cell_pages))
        return;
    image->released_since_sweep = 0;
    VEC_FOREACH (page, &image->support_pages) {
        (*page)->is_retired = atomic_load_explicit(&(*page)->shared->retired, memory_order_acquire);
        (*page)->is_needed = false;
    }
    /* A lane that has begun to retire has published all of its cells, so from here on none of them is unknown. */
    pages_discover(image);
    records_read(image);

    CLEANUP(map_deinit) struct map unsaved_lanes = {0}, seen = {0};
    for (size_t i = 0; i < image->cell_pages.count; i++) {
        const struct page *page = image->cell_pages.items[i];
        if (page->is_retired)
            cells_mark(image, page, &seen);
        else
            map_put(&unsaved_lanes, page->lane, 1);
    }
    if (!pages_may_recycle(image))
        return;
    VEC_FOREACH (page, &image->support_pages) {
        if ((*page)->is_retired && !(*page)->is_needed && !map_find(&unsaved_lanes, (*page)->lane))
            pages_release(image, *page);
    }
    pages_prune(&image->support_pages);
}

void pages_deinit(struct image *image)
{
    page_vec *lists[] = {&image->record_pages, &image->thread_pages, &image->cell_pages, &image->support_pages};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        VEC_FOREACH (page, lists[i])
            page_destroy(*page);
        vec_deinit(lists[i]);
    }
    vec_deinit(&image->pages);
    vec_deinit(&image->unknown);
    region_view_deinit(&image->view);
}

void *image_resolve(struct image *image, region_ref ref, size_t size)
{
    if (image->view.header && !region_view_page(&image->view, ref_page(ref)))
        process_table_fetch_chunks(image);
    return region_view_resolve(&image->view, ref, size);
}

void *image_chunk(struct image *image, uint32_t index, size_t *size)
{
    if (image->view.header)
        process_table_fetch_chunks(image);
    if (index >= image->view.chunk_count || !image->view.chunks[index].base)
        return NULL;
    *size = image->view.chunks[index].size;
    return image->view.chunks[index].base;
}
