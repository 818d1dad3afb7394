#include "runtime/control.h"

#include <linux/membarrier.h>

#include "runtime/channel.h"
#include "runtime/heap/allocator.h"
#include "runtime/heap/callbacks.h"
#include "runtime/heap/pools.h"
#include "runtime/heap/spans.h"
#include "runtime/heap/wrapped_allocator.h"
#include "runtime/image.h"
#include "runtime/lease.h"
#include "runtime/linkage.h"
#include "runtime/memory/memory.h"
#include "runtime/next.h"
#include "runtime/os/lock.h"
#include "runtime/os/sys.h"
#include "runtime/threads.h"

static struct lock control_lock, observed_lock;
static struct region_settings in_force, own;
static _Atomic bool paused;
static uint32_t image_count;

const struct region_settings *control_settings(void)
{
    return &in_force;
}

const struct region_settings *control_own_settings(void)
{
    return &own;
}

void control_set_own_settings(const struct region_settings *settings)
{
    own = *settings;
}

uint32_t control_observed_flag(void)
{
    return callbacks_exist() || pools_exist() || malloc_allocator.notes_callers ? REGION_GATE_OBSERVED : 0;
}

/* Without the lock, a thread that has seen the last observer go could clear the flag after the next one has set it. */
void control_update_observed(void)
{
    struct region_header *header = region_header();
    bool is_locked = lock_acquire(&observed_lock);
    if (header && control_observed_flag())
        header->gate |= REGION_GATE_OBSERVED;
    else if (header && is_locked)
        header->gate &= ~(uint32_t)REGION_GATE_OBSERVED;
    wrapped_allocator_update_flag();
    if (is_locked)
        lock_release(&observed_lock);
}

void control_after_fork(void)
{
    lock_release(&observed_lock);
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
    if (!settings.cpu_hz)
        header->cpu_was_off = true;
    if (settings.cpu_hz > header->most_cpu_hz)
        header->most_cpu_hz = settings.cpu_hz;
    if (settings.heap_interval > header->most_heap_interval)
        header->most_heap_interval = settings.heap_interval;
    image_page.has_blocks = header->most_heap_interval != 0;
    spans.in_use |= settings.heap_interval == REGION_HEAP_EXACT;
    control_update_observed();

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
    bool has_missed_calls = header->origin == REGION_ORIGIN_RESET || binding.misses_calls || linkage_is_late();
    header->heap_late = has_missed_calls && settings->heap_interval != REGION_HEAP_OFF;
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
    if (libc_has_one_thread())
        return;
    /* Registering takes up to 20 ms, which is too long for a thread that an injection has borrowed. */
    if (linkage_is_injected() || sys(membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) < 0 ||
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

/* A recorder that leaves switches everything off. The program then goes on with what it had asked for itself. */
static bool reset(struct thread *self, bool is_from_outside)
{
    if (!control_pause(self))
        return false;
    bool recorder_leaves = is_from_outside && !in_force.cpu_hz && !in_force.heap_interval && !in_force.trace.mode;
    if (recorder_leaves)
        channel_close();
    image_reset(recorder_leaves ? own : in_force);
    control_resume();
    sampler_hurry_all();
    return true;
}

static void serve_mailbox(struct thread *self, enum control_context context)
{
    struct region_header *header = region_header();
    header->gate &= ~(uint32_t)REGION_GATE_ATTENTION;
    /* This is read first, so that a reset never goes on with the settings that its request has just switched off. */
    bool is_reset_wanted = load_acquire(&header->reset_wanted);
    apply_wanted(header);
    bool unfinished = !memory_serve(self, context);
    if (is_reset_wanted) {
        if (context == CONTROL_IN_ALLOCATOR)
            unfinished = true;
        /* A reset that failed must not fire at some later request, and drop what has been counted by then. The
         * exception is a region whose counts a recorder has taken: nothing more can be done with it. */
        else if (!reset(self, true) && !header->control_socket)
            store_release(&header->reset_wanted, 0);
    }
    if (!linkage_settle(self, context == CONTROL_IN_HOOK) || unfinished)
        region_header()->gate |= REGION_GATE_ATTENTION;
}

void control_poll(struct thread *self, enum control_context context)
{
    if (context != CONTROL_IN_HOOK)
        lease_watch(region_header());
    if (likely(!(load_relaxed(&region_header()->gate) & REGION_GATE_ATTENTION)) || !lock_try(&control_lock))
        return;
    serve_mailbox(self, context);
    lock_release(&control_lock);
}

/* ---- For the public interface ---- */

/* A thread waits outside the hooks, since the lock's holder may be waiting for it to come out. */
int control_enter(struct thread **self)
{
    unsigned rounds = 0;
    do {
        if (!image_ensure())
            return -ENOTSUP;
        *self = thread_enter();
        if (*self && lock_try(&control_lock)) {
            serve_mailbox(*self, CONTROL_IN_PROGRAM);
            return 0;
        }
        if (*self)
            thread_leave(*self);
        else if (!current_thread)
            return -ENOMEM;
        else if (load_relaxed(&current_thread->state) != THREAD_IDLE)
            break;
    } while (wait_a_little(&rounds));
    return -EBUSY;
}

/* Catching up starts or stops this thread's own timer at once. */
void control_leave(struct thread *self)
{
    lock_release(&control_lock);
    thread_catch_up(self);
    thread_leave(self);
}

void control_change(control_edit *edit, uint64_t value)
{
    struct region_header *header = region_header();
    edit(&own, value);
    edit(&header->lease.lent, 0); /* it is the program's now, and outlasts an attach */
    edit(&header->wanted, value);
    header->wanted_serial++;
    apply_wanted(header);
}

bool control_reset(struct thread *self)
{
    return reset(self, false);
}
