#include "runtime/control.h"

#include <linux/membarrier.h>

#include "runtime/image.h"
#include "runtime/lock.h"
#include "runtime/memory.h"
#include "runtime/spans.h"
#include "runtime/sys.h"
#include "runtime/threads.h"

static struct lock control_lock;
static struct region_settings in_force;
static _Atomic bool paused;
static uint32_t image_count;

const struct region_settings *control_settings(void)
{
    return &in_force;
}

uint64_t control_era(uint32_t gate)
{
    return (uint64_t)image_count << 32 | gate;
}

bool control_is_paused(void)
{
    return load_acquire(&paused);
}

/* Once anything has been on, frees and unloads must be watched until the image is reset. */
static uint32_t gate_mode(const struct region_settings *settings, bool watched)
{
    if (settings->heap_interval != REGION_HEAP_OFF)
        return settings->heap_interval == REGION_HEAP_EXACT ? REGION_GATE_EXACT : REGION_GATE_SAMPLED;
    return watched || settings->cpu_hz || settings->trace.mode ? REGION_GATE_WATCHING : REGION_GATE_DORMANT;
}

static void put_in_force(struct region_header *header, struct region_settings settings, bool watched)
{
    if (settings.cpu_hz > REGION_MAX_CPU_HZ)
        settings.cpu_hz = REGION_MAX_CPU_HZ;
    header->applied = in_force = settings;
    if (settings.cpu_hz > header->most_cpu_hz)
        header->most_cpu_hz = settings.cpu_hz;
    if (settings.heap_interval > header->most_heap_interval)
        header->most_heap_interval = settings.heap_interval;
    spans.in_use |= settings.heap_interval == REGION_HEAP_EXACT;

    /* Pairs with the acquire in thread_catch_up(). */
    uint32_t gate = load_relaxed(&header->gate), mode = gate_mode(&settings, watched || gate & REGION_GATE_MODE);
    while (!atomic_compare_exchange_weak(&header->gate, &gate, ((gate & ~REGION_GATE_MODE) + REGION_GATE_STEP) | mode))
        continue;
}

void control_begin(const struct region_settings *settings, bool watched)
{
    struct region_header *header = region_header();
    image_count++;
    header->wanted = *settings;
    header->heap_late = header->origin == REGION_ORIGIN_RESET && settings->heap_interval != REGION_HEAP_OFF;
    if (header->origin != REGION_ORIGIN_RESET) {
        lock_release(&control_lock);
        store_release(&paused, false);
    }
    put_in_force(header, *settings, watched);
}

static void apply_wanted(struct region_header *header)
{
    uint32_t serial = load_acquire(&header->wanted_serial);
    if (serial == load_relaxed(&header->applied_serial))
        return;
    struct region_settings wanted = header->wanted;
    bool rate_changes = wanted.cpu_hz != in_force.cpu_hz;
    if (wanted.heap_interval != REGION_HEAP_OFF && in_force.heap_interval == REGION_HEAP_OFF)
        header->heap_late = true;
    put_in_force(header, wanted, false);
    if (rate_changes)
        sampler_hurry_all();
    store_release(&header->applied_serial, serial);
}

/* Makes every thread's earlier stores visible here, and this one's visible to their later loads. */
static void barrier_on_all_threads(void)
{
    enum {
        LONGER_THAN_ANY_STORE_NANOSECONDS = 1000000
    };
    if (__libc_single_threaded)
        return;
    if (sys(membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) < 0 ||
        sys(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED) < 0)
        sys_sleep(LONGER_THAN_ANY_STORE_NANOSECONDS);
}

/* A hook sets its state before it reads the gate. So after the barrier it either shows here as not idle, or sees the
 * new gate and finds the threads paused. */
bool control_pause(const struct thread *self)
{
    paused = true;
    region_header()->gate += REGION_GATE_STEP;
    barrier_on_all_threads();
    unsigned rounds = 0;
    for (const struct thread *thread = threads_first(); thread; thread = thread->next) {
        while (thread != self && thread_is_alive(thread) && load_acquire(&thread->state) != THREAD_IDLE) {
            if (!wait_a_little(&rounds)) {
                control_resume();
                return false;
            }
        }
    }
    return true;
}

void control_resume(void)
{
    store_release(&paused, false);
}

static void reset(struct thread *self)
{
    if (!control_pause(self))
        return;
    image_reset();
    control_resume();
    sampler_hurry_all();
}

void control_poll(struct thread *self, enum control_context context)
{
    struct region_header *header = region_header();
    if (likely(!(load_relaxed(&header->gate) & REGION_GATE_ATTENTION)) || !lock_try(&control_lock))
        return;
    header->gate &= ~(uint32_t)REGION_GATE_ATTENTION;
    apply_wanted(header);
    bool unfinished = !memory_serve(self, context);
    if (load_acquire(&header->reset_wanted)) {
        if (context == CONTROL_IN_ALLOCATOR)
            unfinished = true;
        else
            reset(self);
    }
    if (unfinished)
        region_header()->gate |= REGION_GATE_ATTENTION;
    lock_release(&control_lock);
}
