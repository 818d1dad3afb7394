#include "runtime/cpu/sample_log.h"

#include "region/samples.h"
#include "runtime/os/sys.h"
#include "runtime/pages.h"

/* A page holds a second of a busy thread at the default rate. A recorder can be away for many seconds while it reads
 * debug information. Without one, the ring holds the latest samples for a dump. */
enum {
    MOST_PAGES_WITH_RECORDER = 256,
    MOST_PAGES_ALONE = 16,
};

static struct region_sample_page *sample_page(uint32_t index)
{
    return (struct region_sample_page *)page_at(index);
}

static void note_lost(uint64_t time)
{
    _Atomic uint64_t *until = &region_header()->times_lost_until;
    uint64_t known = load_relaxed(until);
    while (known < time && !atomic_compare_exchange_weak(until, &known, time))
        continue;
}

static bool add_page(struct sample_log *log)
{
    uint32_t most = load_relaxed(&region_header()->control_socket) ? MOST_PAGES_WITH_RECORDER : MOST_PAGES_ALONE;
    uint32_t index = log->page_count < most ? page_take() : 0;
    if (!index)
        return false;
    struct region_page *page = page_at(index);
    page->next_in_lane = log->page ? page_at(log->page)->next_in_lane : index;
    if (log->page)
        page_at(log->page)->next_in_lane = index;
    store_release(&page->kind, REGION_PAGE_SAMPLES);
    log->page = index;
    log->page_count++;
    return true;
}

/* Returns false if there is no page at all. */
static bool turn_page(struct sample_log *log)
{
    if (!log->page)
        return add_page(log);
    struct region_sample_page *oldest = sample_page(page_at(log->page)->next_in_lane);
    /* Pairs with the reader's release, which comes after it has copied the samples. */
    if (load_acquire(&oldest->read_serial) != oldest->page.serial) {
        if (add_page(log))
            return true;
        note_lost(oldest->samples[REGION_SAMPLES_PER_PAGE - 1].time);
    }
    log->page = page_at(log->page)->next_in_lane;
    store_relaxed(&oldest->page.count, 0);
    __atomic_store_n(&oldest->page.serial, oldest->page.serial + 1, __ATOMIC_RELEASE);
    atomic_thread_fence(memory_order_release); /* Whoever sees a new sample also sees the new serial number. */
    return true;
}

void sample_log_add(struct sample_log *log, region_ref cell, uint64_t weight)
{
    uint64_t now = clock_now();
    while (weight) {
        bool has_room = log->page && load_relaxed(&page_at(log->page)->count) < REGION_SAMPLES_PER_PAGE;
        if (!has_room && !turn_page(log)) {
            note_lost(now);
            return;
        }
        struct region_sample_page *page = sample_page(log->page);
        uint32_t count = load_relaxed(&page->page.count), part = weight < UINT32_MAX ? (uint32_t)weight : UINT32_MAX;
        page->samples[count] = (struct region_sample){now, cell, part};
        store_release(&page->page.count, count + 1);
        weight -= part;
    }
}
