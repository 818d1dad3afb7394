/* Reads the log of CPU samples, and saves each one with its time. region/samples.h describes the log. */
#include "region/samples.h"
#include "record/state.h"
#include "store/write_samples.h"

/* Copies the samples that have come since the last call, and returns how many. */
static uint32_t take_new(struct image *image, struct known_page *page, struct region_sample *out)
{
    struct region_sample_page *shared = (struct region_sample_page *)page->shared;
    uint64_t serial = __atomic_load_n(&shared->page.serial, __ATOMIC_ACQUIRE);
    uint32_t count = atomic_load_explicit(&shared->page.count, memory_order_acquire);
    uint32_t first = serial == page->serial ? page->offset : 0;
    if (count <= first || count > REGION_SAMPLES_PER_PAGE)
        return 0;
    memcpy(out, shared->samples + first, (count - first) * sizeof *out);
    atomic_thread_fence(memory_order_acquire);
    if (__atomic_load_n(&shared->page.serial, __ATOMIC_RELAXED) != serial)
        return 0;
    page->serial = serial;
    page->offset = count;
    /* A program that profiles itself keeps its latest samples for its own dumps. */
    if (count == REGION_SAMPLES_PER_PAGE && !image->recorder->settings.passive && !image->profiles_itself)
        atomic_store_explicit(&shared->read_serial, serial, memory_order_release);
    return count - first;
}

void samples_save(struct image *image)
{
    struct region_sample samples[REGION_SAMPLES_PER_PAGE];
    uint64_t read_before = MAX(image->samples_read_at, image->started);
    image->samples_read_at = recorder_now();
    pages_discover(image);
    for (size_t i = 0; i < image->sample_pages.count; i++) {
        uint32_t count = take_new(image, image->sample_pages.items[i], samples);
        for (const struct region_sample *sample = samples; sample < samples + count; sample++) {
            struct store_key key;
            if (image_cell_key(image, sample->cell, &key))
                image_time_sample(image, key, sample->weight, sample->time);
        }
    }
    uint64_t lost_until = atomic_load_explicit(&image->view.header->times_lost_until, memory_order_relaxed);
    if (lost_until > read_before && read_before < image->samples_read_at)
        store_add_untimed(image->store, image_time(image, read_before), image_time(image, lost_until));
}

void samples_skip(struct image *image)
{
    struct region_sample samples[REGION_SAMPLES_PER_PAGE];
    VEC_FOREACH (page, &image->sample_pages)
        take_new(image, *page, samples);
}
