#include "runtime/heap/totals.h"

#include "runtime/os/lock.h"
#include "runtime/threads.h"

/* Covers `retired`, and every move of counts into it. */
static struct lock totals_lock;
static struct totals retired;

void totals_begin(void)
{
    lock_release(&totals_lock);
    retired = (struct totals){0};
}

static void add_cell(struct totals *totals, enum region_cell_kind kind, const struct region_cell *cell)
{
    if (kind == REGION_CELL_CPU) {
        totals->cpu_samples += load_relaxed(&cell->cpu.samples);
        totals->cpu_time += load_relaxed(&cell->cpu.time);
        return;
    }
    uint64_t frees = load_relaxed(&cell->frees), freed = load_acquire(&cell->freed);
    uint64_t allocs = load_relaxed(&cell->allocs), allocated = load_relaxed(&cell->allocated);
    if (kind == REGION_CELL_MAPPING) {
        totals->mapped += (int64_t)(allocated - freed);
    } else {
        totals->live += (int64_t)(allocated - freed);
        totals->live_blocks += (int64_t)(allocs - frees);
    }
    if (kind == REGION_CELL_HEAP) {
        totals->allocs += allocs;
        totals->allocated += allocated;
        totals->frees += frees;
    }
}

static void add_lane(struct totals *totals, const struct lane *lane)
{
    /* Pairs with the release by which the lane's thread links a new page. */
    uint32_t index = __atomic_load_n(&lane->newest_page, __ATOMIC_ACQUIRE);
    for (; index; index = page_at(index)->next_in_lane) {
        const struct region_cell_page *page = (const struct region_cell_page *)page_at(index);
        uint32_t count = load_acquire(&page->page.kind) == REGION_PAGE_CELLS ? load_acquire(&page->page.count) : 0;
        for (uint32_t i = 0; i < count; i++)
            add_cell(totals, page->keys[i].kind, &page->cells[i]);
    }
}

static void add_thread(struct totals *totals, const struct region_thread *entry)
{
    totals->allocs += load_relaxed(&entry->allocs);
    totals->allocated += load_relaxed(&entry->allocated);
    totals->frees += load_relaxed(&entry->frees);
}

void totals_retire_lane(struct lane *lane)
{
    bool locked = lock_acquire(&totals_lock);
    if (locked)
        add_lane(&retired, lane);
    lane_retire(lane);
    if (locked)
        lock_release(&totals_lock);
}

void totals_absorb_thread(struct thread *thread)
{
    if (!lock_acquire(&totals_lock))
        return;
    add_thread(&retired, thread->entry);
    store_release(&thread->life, THREAD_UNUSED);
    lock_release(&totals_lock);
}

bool totals_read(struct totals *totals)
{
    if (!lock_acquire(&totals_lock))
        return false;
    *totals = retired;
    for (const struct thread *thread = threads_first(); thread; thread = thread->next) {
        add_lane(totals, &thread->lane); /* A lane can outlast its thread. */
        if (thread_is_alive(thread))
            add_thread(totals, thread->entry);
    }
    lock_release(&totals_lock);
    return true;
}
