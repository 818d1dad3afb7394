/* The public snapshot of the counters and the ledger. */
#include <string.h>

#include "runtime/api/api.h"
#include "runtime/api/public.h"
#include "runtime/control.h"
#include "runtime/heap/totals.h"
#include "runtime/memory/allocator_stats.h"
#include "runtime/memory/memory_stack.h"
#include "runtime/os/sys.h"
#include "runtime/os/text.h"

/* Of the first version: the least that a caller can have. */
#define LEAST_SIZE (offsetof(struct sonde_snapshot, cgroup_limit) + sizeof(int64_t))

/* Threads are read one after another, so a free may be seen without its allocation. */
static int64_t at_least(int64_t least, int64_t value)
{
    return value > least ? value : least;
}

static void fill_counters(struct sonde_snapshot *snapshot, const struct totals *totals)
{
    const struct region_header *header = region_header();
    snapshot->elapsed_ns = (int64_t)(clock_now() - header->started);
    snapshot->cpu_hz = control_settings()->cpu_hz;
    snapshot->heap_interval = (int64_t)control_settings()->heap_interval;
    if (header->most_cpu_hz) {
        snapshot->cpu_samples = (int64_t)totals->cpu_samples;
        snapshot->cpu_ns = (int64_t)totals->cpu_time;
    }
    if (!header->most_heap_interval || !api_sees_heap())
        return;
    snapshot->allocs = (int64_t)totals->allocs;
    snapshot->allocated = (int64_t)totals->allocated;
    snapshot->frees = (int64_t)totals->frees;
    snapshot->live = at_least(0, totals->live);
    snapshot->live_blocks = at_least(0, totals->live_blocks);
    snapshot->peak = at_least(snapshot->live, load_relaxed(&header->high));
    snapshot->is_estimate = header->most_heap_interval != REGION_HEAP_EXACT;
    snapshot->mapped = at_least(0, totals->mapped);
}

static int read_counters(struct sonde_snapshot *snapshot, bool asks_allocator)
{
    struct thread *self;
    int error = control_enter(&self);
    if (error)
        return error;
    struct totals totals;
    if (totals_read(&totals))
        fill_counters(snapshot, &totals);
    else
        error = -EBUSY;
    if (asks_allocator && memory_stack_allows_allocator(self, true))
        allocator_stats_take(self, sys_clock(CLOCK_THREAD_CPUTIME_ID));
    control_leave(self);
    return error;
}

static int read_ledger(struct sonde_snapshot *snapshot)
{
    char live[sizeof "18446744073709551615"];
    struct text text = text_in(live, sizeof live);
    text_add_number(&text, (uint64_t)at_least(0, snapshot->live));
    struct region_answer answer;
    int error = (int)api_run_internal("ledger", "", live, NULL, &answer);
    if (error)
        return error;
#define COPY(name, public_name) snapshot->public_name = answer.ledger.name;
    REGION_LEDGER_FIGURES(COPY)
#undef COPY
    return 0;
}

int sonde_snapshot_take(struct sonde_snapshot *snapshot, unsigned flags)
{
    if (!snapshot || snapshot->size < LEAST_SIZE || snapshot->size > REGION_PAGE_SIZE || flags & ~SONDE_SNAPSHOT_QUICK)
        return -EINVAL;
    size_t size = snapshot->size;
    memset(snapshot, -1, size);
    snapshot->size = size;
    if (flags & SONDE_SNAPSHOT_QUICK)
        return read_counters(snapshot, false);

    int error = api_hold();
    if (error)
        return error;
    if (!(error = read_counters(snapshot, true)))
        error = read_ledger(snapshot);
    api_release();
    return error;
}

static void add_member(struct text *text, const char *name, int64_t value)
{
    text_add(text, ",\"");
    text_add(text, name);
    text_add(text, "\":");
    if (value == -1) {
        text_add(text, "null");
        return;
    }
    text_add(text, value < 0 ? "-" : "");
    text_add_number(text, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

int sonde_snapshot_json(const struct sonde_snapshot *snapshot, char *buffer, size_t size)
{
    if (!snapshot || snapshot->size < LEAST_SIZE || (size && !buffer))
        return -EINVAL;
    struct text text = text_in(buffer, size);
    text_add(&text, "{\"version\":1");
#define ADD(name) add_member(&text, #name, snapshot->name)
#define ADD_FIGURE(name, public_name) ADD(public_name);
    ADD(elapsed_ns), ADD(cpu_hz), ADD(cpu_samples), ADD(cpu_ns), ADD(heap_interval);
    ADD(allocs), ADD(allocated), ADD(frees), ADD(live), ADD(live_blocks), ADD(peak), ADD(is_estimate), ADD(mapped);
    REGION_LEDGER_FIGURES(ADD_FIGURE)
#undef ADD_FIGURE
#undef ADD
    text_add(&text, "}");
    return (int)text.length;
}
