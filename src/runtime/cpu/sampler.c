#include "runtime/cpu/sampler.h"

#include "runtime/control.h"
#include "runtime/cpu/perf_event.h"
#include "runtime/cpu/signals.h"
#include "runtime/image.h"
#include "runtime/linkage.h"
#include "runtime/locks/holders.h"
#include "runtime/modules.h"
#include "runtime/os/sys.h"
#include "runtime/signals/ignored_signals.h"
#include "runtime/threads.h"

enum {
    POLL_PERIOD = 100000000, /* nanoseconds of CPU time, while sampling is off */
    SIGNALS_BETWEEN_NOTES = 32,
    LATE_TICKS = 3, /* how much time in the kernel may build up before any sample takes it */
};

static const char cookie;

static uint64_t tick_period(void)
{
    return NANOSECONDS / region_header()->tick_hz;
}

/* An injected runtime has timers only during an attach, which is about to switch sampling on. */
static uint64_t poll_period(void)
{
    return linkage_is_injected() ? POLL_PERIOD / 10 : POLL_PERIOD;
}

static bool is_sampling(const struct sampler *sampler)
{
    return sampler->hz && sampler->hz != SAMPLER_STALE;
}

static void set_timer(const struct sampler *sampler, uint64_t first, uint64_t period)
{
    struct itimerspec times = {.it_value = to_timespec(first), .it_interval = to_timespec(period)};
    sys(timer_settime, sampler->timer, 0, &times, 0);
}

static bool create_timer(struct thread *self)
{
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SONDE_SIGNAL, .sigev_value.sival_ptr = (void *)&cookie};
    event._sigev_un._tid = self->tid;
    return sys(timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &self->sampler.timer) == 0;
}

static void note_clock(struct thread *thread)
{
    uint64_t now = is_sampling(&thread->sampler) ? sys_clock(sys_thread_clock(thread->tid)) : 0;
    if (now > thread->sampler.clock_start)
        store_relaxed(&thread->entry->cpu_time, thread->sampler.earlier_cpu + now - thread->sampler.clock_start);
}

static void close_perf(struct sampler *sampler)
{
    void *perf = sampler->perf;
    sampler->perf = NULL;
    perf_event_close(perf);
}

/* A tick finds a short thread running with probability length / tick, and that is to be thinned to length / period.
 * So the first expiry is uniform in the period, less one tick: at the tick's own rate, every tick is a sample. */
static uint64_t first_expiry(struct thread *self, uint64_t period)
{
    uint64_t offset = random_next(&self->random) % period;
    return offset > tick_period() ? offset - tick_period() : 1;
}

void sampler_configure(struct thread *self, uint32_t hz)
{
    struct sampler *sampler = &self->sampler;
    if (sampler->hz == hz || sampler->stopped || linkage_binding() == REGION_BINDING_WITHDRAWN)
        return;
    note_clock(self);
    close_perf(sampler);
    sampler->hz = hz;
    sampler->earlier_cpu = load_relaxed(&self->entry->cpu_time);
    sampler->clock_start = hz ? sys_clock(CLOCK_THREAD_CPUTIME_ID) : 0;
    sampler->weighed = 0;
    sampler->has_timer = sampler->has_timer || create_timer(self);
    if (!sampler->has_timer) {
        if (hz)
            count_loss(REGION_UNSAMPLED_THREADS);
        return;
    }
    if (!hz) {
        set_timer(sampler, poll_period(), poll_period());
        return;
    }

    sampler->timer_period = sampler->perf_period = NANOSECONDS / hz;
    if (hz > region_header()->tick_hz) {
        sampler->timer_period = tick_period();
        sampler->perf = perf_event_open_signalling(self->tid, sampler->perf_period);
        if (sampler->perf)
            region_header()->used_perf = true;
        else
            count_loss(REGION_PERF_REFUSED);
    }
    set_timer(sampler, first_expiry(self, sampler->timer_period), sampler->timer_period);
}

void sampler_stop(struct thread *thread)
{
    struct sampler *sampler = &thread->sampler;
    if (thread == current_thread)
        note_clock(thread);
    close_perf(sampler);
    if (sampler->has_timer)
        sys(timer_delete, sampler->timer);
    *sampler = (struct sampler){.stopped = true};
}

void sampler_suspend(struct thread *thread)
{
    bool was_stopped = thread->sampler.stopped;
    sampler_stop(thread);
    thread->sampler = (struct sampler){.hz = SAMPLER_STALE, .stopped = was_stopped};
}

void sampler_postpone(struct thread *self)
{
    const struct sampler *sampler = &self->sampler;
    if (sampler->has_timer)
        set_timer(sampler, LATE_TICKS * tick_period(), is_sampling(sampler) ? sampler->timer_period : poll_period());
}

void sampler_pause(struct thread *self)
{
    note_clock(self);
    if (!self->sampler.perf)
        return;
    close_perf(&self->sampler);
    signals_discard_pending();
    self->sampler.hz = SAMPLER_STALE;
    self->gate = STALE_GATE;
}

/* If a thread ends meanwhile, its timer's id is merely invalid: the kernel does not use one again soon. */
void sampler_hurry_all(void)
{
    for (const struct thread *thread = threads_first(); thread; thread = thread->next) {
        const struct sampler *sampler = &thread->sampler;
        if (thread_is_alive(thread) && sampler->has_timer)
            set_timer(sampler, 1, is_sampling(sampler) ? sampler->timer_period : poll_period());
    }
}

void sampler_note_clocks(void)
{
    for (struct thread *thread = threads_first(); thread; thread = thread->next)
        if (thread_is_alive(thread))
            note_clock(thread);
}

bool sampler_owns_signal(const siginfo_t *info)
{
    return (info->si_code == SI_TIMER && info->si_value.sival_ptr == &cookie) || info->si_code == POLL_IN ||
           info->si_code == POLL_HUP;
}

/* A perf event sees only user time. Beside one, the timer's samples carry the rest of the clock: at the system call
 * that the tick fell in, or once so much has built up, as from page faults, that it must go somewhere. */
static uint64_t weigh(struct sampler *sampler, const siginfo_t *info, const ucontext_t *context)
{
    if (info->si_code != SI_TIMER)
        return sampler->perf_period;
    if (!sampler->perf)
        return sampler->timer_period * (1 + (uint64_t)info->si_overrun);
    int64_t unweighed = (int64_t)(sys_clock(CLOCK_THREAD_CPUTIME_ID) - sampler->clock_start - sampler->weighed);
    int64_t least = (int64_t)(arch_after_syscall(context) ? sampler->perf_period : LATE_TICKS * tick_period());
    return unweighed > least ? (uint64_t)unweighed : 0;
}

static void count_sample(struct thread *self, region_ref stack, uint64_t weight)
{
    region_ref ref = lane_cell(&self->lane, REGION_CELL_CPU, stack, self->context, 0);
    if (!ref) {
        count_loss(REGION_LOST_CPU_SAMPLES);
        return;
    }
    struct region_cell *cell = region_at(ref);
    cell_mark_dirty(region_header(), cell);
    cell_add(&cell->cpu.samples, 1, weight);
    if (!control_settings()->untimed)
        sample_log_add(&self->sample_log, ref, weight);
}

static void take_sample(struct thread *self, const siginfo_t *info, const ucontext_t *context, bool in_own_work)
{
    struct sampler *sampler = &self->sampler;
    uint64_t weight = weigh(sampler, info, context);
    sampler->weighed += weight;
    if (sampler->signal_count++ % SIGNALS_BETWEEN_NOTES == 0) {
        note_clock(self);
        thread_note_name(self);
    }
    if (in_own_work || range_holds(fixed_modules.sonde, arch_context_pc(context))) {
        add_relaxed(&self->entry->own_cpu, weight);
    } else if (weight) {
        thread_trim_lane(self);
        region_ref stack = walk_from_signal(&self->walker, &self->lane, context);
        count_sample(self, stack, weight);
        lock_holders_note_sample(self, stack);
    }
}

/* A perf event stops after a set number of signals, and is then opened again. */
static void renew_perf(struct thread *self)
{
    close_perf(&self->sampler);
    self->sampler.perf = perf_event_open_signalling(self->tid, self->sampler.perf_period);
    if (!self->sampler.perf)
        count_loss(REGION_PERF_REFUSED);
}

void sampler_on_signal(struct thread *self, const siginfo_t *info, const ucontext_t *context)
{
    enum thread_state state = load_relaxed(&self->state);
    uintptr_t hook_sp = self->hook_sp;
    uint32_t hz = self->sampler.hz;
    if (!is_sampling(&self->sampler) || self->sampler.signal_count % SIGNALS_BETWEEN_NOTES == 0)
        ignored_signals_verify();
    /* The interrupted work may be in the middle of anything, even of replacing the region. */
    if (state == THREAD_BUSY) {
        self->sampler.expired |= info->si_code == POLL_HUP;
        if (is_sampling(&self->sampler) && self->gate != STALE_GATE && !control_is_paused())
            take_sample(self, info, context, true);
        return;
    }

    self->hook_sp = 0;
    thread_set_state(self, THREAD_BUSY);
    control_poll(self, state == THREAD_IDLE ? CONTROL_IN_PROGRAM : CONTROL_IN_ALLOCATOR);
    if (thread_catch_up(self) && self->sampler.hz == hz && is_sampling(&self->sampler)) {
        take_sample(self, info, context, false);
        if (self->sampler.perf && (self->sampler.expired || info->si_code == POLL_HUP))
            renew_perf(self);
        self->sampler.expired = false;
    }
    self->hook_sp = hook_sp;
    thread_set_state(self, state);
}
