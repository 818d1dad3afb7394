#include "runtime/thread.h"

#include <sys/prctl.h>

#include "runtime/control.h"
#include "runtime/heap/heap.h"
#include "runtime/heap/totals.h"
#include "runtime/image.h"
#include "runtime/leaks/leak_scan.h"
#include "runtime/os/sys.h"
#include "runtime/threads.h"
#include "runtime/trace/trace.h"

/* A lane is replaced at this many pages. The exact heap would have to intern far more again, so it waits longer. */
enum {
    LANE_PAGES = 1024,
    EXACT_LANE_PAGES = 32768,
    HANDED_ON_LANE_PAGES = 32, /* a smaller lane outlasts its thread */
};

__thread struct thread *current_thread;

static _Atomic uint32_t last_serial;

void thread_serials_begin(void)
{
    last_serial = 0;
}

void thread_note_name(struct thread *self)
{
    sys(prctl, PR_GET_NAME, self->entry->name);
}

static void begin_lane(struct thread *self)
{
    stack_cache_clear(&self->stack_cache);
    walker_forget(&self->walker, false);
    lane_begin(&self->lane, self->serial);
    self->lane_epoch = load_relaxed(&region_header()->epoch);
}

void thread_trim_lane(struct thread *self)
{
    uint32_t limit = self->heap.mode == REGION_GATE_EXACT ? EXACT_LANE_PAGES : LANE_PAGES;
    /* Without a reader, whose checkpoints move the epoch, nothing would be freed. */
    if (likely(self->lane.page_count < limit) || self->lane_epoch == load_relaxed(&region_header()->epoch))
        return;
    totals_retire_lane(&self->lane);
    begin_lane(self);
}

static void join_image(struct thread *self)
{
    self->serial = ++last_serial;
    self->random = image_seed(self->serial);
    struct region_thread *entry = lane_next_thread(&self->lane);
    if (entry)
        self->entry = entry;
    else
        count_loss(REGION_LOST_RECORDS);
    self->entry->serial = self->serial;
    self->entry->tid = self->tid;
    self->entry->started = sys_clock(CLOCK_MONOTONIC);
    self->entry->stack_low = self->walker.stack.start;
    self->entry->stack_high = self->walker.stack.start + self->walker.stack.size;
    thread_note_name(self);
    if (entry)
        lane_publish_thread(&self->lane);
    if (self->lane.newest_page)
        self->lane.thread = self->serial;
    else
        begin_lane(self);
}

bool thread_catch_up(struct thread *self)
{
    /* Pairs with the release in control.c: whoever sees a gate sees the settings behind it. */
    uint32_t gate = load_acquire(&region_header()->gate) & ~REGION_GATE_FLAGS;
    if (control_is_paused())
        return false;
    if (gate == self->gate)
        return true;
    const struct region_settings *settings = control_settings();
    if ((gate & REGION_GATE_MODE) != REGION_GATE_DORMANT && !self->serial)
        join_image(self);
    stack_cache_clear(&self->stack_cache);
    self->walker.frame_pointers = settings->frame_pointers;
    walker_forget(&self->walker, self->rules_era != control_era(gate));
    self->rules_era = control_era(gate);
    heap_configure(self, gate & REGION_GATE_MODE, settings->heap_interval);
    sampler_configure(self, self->serial ? settings->cpu_hz : 0);
    labels_apply(self);
    self->gate = gate;
    return true;
}

void thread_retire(struct thread *thread)
{
    if (thread->serial) {
        peak_thread_leaves(thread);
        labels_retire(thread);
        /* A thread that ended in the middle of Sonde's work may have left the lane's tables half changed. */
        if (thread->lane.page_count >= HANDED_ON_LANE_PAGES || load_relaxed(&thread->state) != THREAD_IDLE)
            totals_retire_lane(&thread->lane);
        if (!thread->entry->ended)
            thread->entry->ended = sys_clock(CLOCK_MONOTONIC);
        store_release(&thread->entry->retired, 1);
    }
    thread_reset(thread);
}

void thread_forget_image(struct thread *thread)
{
    if (thread_is_alive(thread))
        thread_reset(thread);
    lane_forget(&thread->lane);
    thread->sample_log = (struct sample_log){0};
    thread->labels.shown = NULL;
}

void thread_reset(struct thread *thread)
{
    trace_forget(thread);
    thread->gate = STALE_GATE;
    thread->serial = thread->phase = thread->context = 0;
    thread->unlisted = (struct region_thread){0};
    thread->entry = &thread->unlisted;
    thread->heap = (struct thread_heap){0};
    thread->sampler.hz = SAMPLER_STALE;
}

/* A handler that interrupts a hook may jump out of it, never to return. The next hook then finds the state still set
 * although it is no deeper in the stack. Deeper calls in between were taken for the allocator's own, and are lost. */
static bool recover_from_jump(struct thread *self, uintptr_t sp)
{
    if (!range_holds(self->walker.stack, sp) || !range_holds(self->walker.stack, self->hook_sp) || sp < self->hook_sp)
        return false;
    if (self->heap.mode >= REGION_GATE_SAMPLED)
        count_loss(REGION_LOST_HEAP_EVENTS);
    if (load_relaxed(&self->state) == THREAD_BUSY && self->serial) {
        totals_retire_lane(&self->lane);
        walker_forget(&self->walker, true);
        begin_lane(self);
    }
    return true;
}

static struct thread *enter(uintptr_t sp, enum control_context context)
{
    struct thread *self = current_thread ? current_thread : threads_adopt();
    if (!self || (load_relaxed(&self->state) != THREAD_IDLE && !recover_from_jump(self, sp)))
        return NULL;
    passing_end();
    do {
        self->hook_sp = sp;
        thread_set_state(self, THREAD_BUSY);
        if (unlikely(!image_ensure())) { /* A handler has forked just now, and this is the child. */
            thread_leave(self);
            return NULL;
        }
        control_poll(self, context);
        if (thread_catch_up(self))
            return self;
        thread_leave(self);
    } while (leak_scan_await() || !control_is_paused());
    return NULL;
}

COLD struct thread *hook_enter_slowly(uintptr_t sp)
{
    if (!image_ensure())
        return NULL;
    struct thread *self = enter(sp, CONTROL_IN_HOOK);
    if (self) {
        thread_set_state(self, THREAD_FORWARDING);
        return self;
    }
    bool in_allocator = current_thread && load_relaxed(&current_thread->state) == THREAD_FORWARDING;
    if (!in_allocator && control_settings()->heap_interval != REGION_HEAP_OFF)
        count_loss(REGION_LOST_HEAP_EVENTS);
    return NULL;
}

NOINLINE struct thread *thread_enter(void)
{
    return image_ensure() ? enter(CALLER_SP, CONTROL_IN_PROGRAM) : NULL;
}

NOINLINE struct thread *thread_borrow(void)
{
    struct thread *self = current_thread;
    if (!image_is_live() || !self || load_relaxed(&self->state) != THREAD_IDLE)
        return NULL;
    passing_end();
    self->hook_sp = CALLER_SP;
    thread_set_state(self, THREAD_BUSY);
    if (!control_is_paused())
        return self;
    thread_leave(self);
    return NULL;
}
