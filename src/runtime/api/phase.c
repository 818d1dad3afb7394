/* The phase functions of include/sonde.h. */
#include <string.h>
#include <sys/resource.h>

#include "runtime/control.h"
#include "runtime/cpu/signals.h"
#include "runtime/image.h"
#include "runtime/os/sys.h"
#include "runtime/records.h"
#include "runtime/trace/tracer.h"

#pragma GCC visibility push(default)
#include "sonde.h"
#pragma GCC visibility pop

/* glibc's own two, and those that kill a thread which raises them while they are blocked. */
#define NEVER_BLOCKED                                                                                  \
    (SIGNAL_BIT(32) | SIGNAL_BIT(33) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGSYS) | \
     SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGILL))

static const int verdict_errors[REGION_VERDICTS] = {
    [REGION_PHASE_INVALIDATED] = ECANCELED, [REGION_PHASE_NESTED] = EALREADY,  [REGION_PHASE_DUPLICATE] = EEXIST,
    [REGION_PHASE_DROPPED] = ENOBUFS,       [REGION_PHASE_BACKWARDS] = ERANGE, [REGION_PHASE_EMPTY] = ENODATA,
};

static _Atomic uint32_t last_serial;

/* The signals that the open phase blocked. Not in the tracer, which a fork's child loses. */
static __thread __attribute__((tls_model("initial-exec"))) uint64_t held_signals;

/* One call of the interface, during which signals are blocked and the thread is THREAD_BUSY. */
struct visit {
    struct thread *self;
    struct tracer *tracer;
    uint64_t mask;
    uint64_t paused; /* the tracer's clock, as the call began */
};

/* Returns 1 if the visit has begun, and otherwise what the caller is to return. */
static int visit_begin(struct visit *visit)
{
    const struct tracer *tracer = region_header() && current_thread ? current_thread->tracer : NULL;
    visit->paused = tracer && tracer->ring ? trace_read_clock(tracer->clock) : 0;
    if (!image_ensure())
        return 0;
    visit->mask = signals_block_all();
    visit->self = thread_enter();
    visit->tracer = visit->self ? tracer_of(visit->self) : NULL;
    if (visit->tracer)
        return 1;
    if (visit->self)
        thread_leave(visit->self);
    signals_set_mask(visit->mask);
    return visit->self ? -ENOMEM : -EBUSY;
}

static int visit_end(const struct visit *visit, int result)
{
    thread_leave(visit->self);
    signals_set_mask(visit->mask);
    return result;
}

static void fail(struct open_phase *phase, enum region_verdict verdict)
{
    if (phase->verdict == REGION_PHASE_PASSED || verdict < phase->verdict)
        phase->verdict = verdict;
}

/* Returns whether the thread had used this repetition before. */
static bool note_repetition(struct tracer *tracer, const char *name, uint64_t repetition)
{
    uint64_t hash = repetition / 64, bit = UINT64_C(1) << repetition % 64;
    for (const char *at = name; *at; at++)
        hash = random_next(&hash) + (unsigned char)*at;
    struct table_entry entry = {.key = random_next(&hash) | 1};
    const struct table_entry *known = table_find(&tracer->repetitions, entry.key, 0);
    uint64_t used = known ? known->value : 0;
    entry.value = used | bit;
    table_put(&tracer->repetitions, entry);
    return used & bit;
}

/* Each call replaces the counters by their distance from what they were: zeroed, they become the present values. */
static void take_counters(const struct tracer *tracer, struct open_phase *phase)
{
    struct rusage usage = {0};
    sys(getrusage, RUSAGE_THREAD, &usage);
    uint64_t events = tracer->ring ? load_relaxed(&tracer->ring->head) - tracer->control_words : 0;
    phase->events = events - phase->events;
    phase->dropped = load_relaxed(&tracer->dropped) - phase->dropped;
    phase->backwards = tracer->backwards - phase->backwards;
    phase->stalled = tracer->stalled - phase->stalled;
    phase->voluntary_switches = (uint64_t)usage.ru_nvcsw - phase->voluntary_switches;
    phase->involuntary_switches = (uint64_t)usage.ru_nivcsw - phase->involuntary_switches;
}

static void publish_begin(struct thread *self, const char *name, uint64_t repetition)
{
    size_t length = strlen(name);
    struct region_phase_begin *record = record_reserve(REGION_PAGE_EVENTS, sizeof *record + length + 1, NULL);
    if (!record)
        return;
    record->thread = self->serial;
    record->phase = self->phase;
    record->repetition = repetition;
    record->iterations = self->tracer->phase.iterations;
    memcpy(record->name, name, length);
    record->time = sys_clock(CLOCK_MONOTONIC);
    record_publish(&record->record, REGION_RECORD_PHASE_BEGIN);
}

static void publish_end(struct thread *self, uint64_t time)
{
    const struct open_phase *phase = &self->tracer->phase;
    size_t length = strlen(phase->reason);
    struct region_phase_end *record = record_reserve(REGION_PAGE_EVENTS, sizeof *record + length + 1, NULL);
    if (!record)
        return;
    record->thread = self->serial;
    record->phase = self->phase;
    record->time = time;
    record->iterations = phase->iterations;
    record->events = phase->events;
    record->stalled = phase->stalled;
    record->dropped = phase->dropped;
    record->voluntary_switches = phase->voluntary_switches;
    record->involuntary_switches = phase->involuntary_switches;
    record->traced = phase->traced;
    record->verdict = phase->verdict;
    memcpy(record->reason, phase->reason, length);
    record_publish(&record->record, REGION_RECORD_PHASE_END);
}

int sonde_phase_begin(const char *name, uint64_t repetition, uint64_t iterations)
{
    if (!name || !*name || strnlen(name, REGION_PHASE_TEXT) == REGION_PHASE_TEXT || repetition > INT64_MAX ||
        iterations > INT64_MAX)
        return -EINVAL;
    struct visit visit;
    int begun = visit_begin(&visit);
    if (begun <= 0)
        return begun;
    struct open_phase *phase = &visit.tracer->phase;
    if (phase->is_open) {
        fail(phase, REGION_PHASE_NESTED);
        return visit_end(&visit, -EALREADY);
    }

    const struct region_trace_settings *settings = &control_settings()->trace;
    *phase = (struct open_phase){.is_open = true, .traced = settings->mode, .iterations = iterations};
    if (note_repetition(visit.tracer, name, repetition))
        fail(phase, REGION_PHASE_DUPLICATE);
    if (settings->block_signals) {
        held_signals |= ~(visit.mask | NEVER_BLOCKED);
        visit.mask |= held_signals;
    }
    take_counters(visit.tracer, phase);
    /* A thread that is not being recorded has no serial number, and its phases need none. */
    if (visit.self->serial) {
        visit.self->phase = ++last_serial;
        labels_apply(visit.self);
        publish_begin(visit.self, name, repetition);
        trace_note_phase(visit.self, visit.paused);
    }
    return visit_end(&visit, 0);
}

static void judge(struct open_phase *phase)
{
    if (phase->dropped)
        fail(phase, REGION_PHASE_DROPPED);
    if (phase->backwards)
        fail(phase, REGION_PHASE_BACKWARDS);
    if (phase->traced && !phase->events && control_settings()->trace.mode)
        fail(phase, REGION_PHASE_EMPTY);
}

int sonde_phase_end(void)
{
    uint64_t time = sys_clock(CLOCK_MONOTONIC);
    struct visit visit;
    int begun = visit_begin(&visit);
    if (begun <= 0)
        return begun;
    visit.mask &= ~held_signals;
    held_signals = 0;
    struct open_phase *phase = &visit.tracer->phase;
    if (!phase->is_open)
        return visit_end(&visit, -EINVAL);

    take_counters(visit.tracer, phase);
    judge(phase);
    phase->is_open = false;
    if (visit.self->phase) {
        publish_end(visit.self, time);
        visit.self->phase = 0;
        labels_apply(visit.self);
        trace_note_phase(visit.self, visit.paused);
    }
    return visit_end(&visit, -verdict_errors[phase->verdict]);
}

int sonde_phase_invalidate(const char *reason)
{
    struct visit visit;
    int begun = visit_begin(&visit);
    if (begun <= 0)
        return begun;
    struct open_phase *phase = &visit.tracer->phase;
    if (!phase->is_open)
        return visit_end(&visit, -EINVAL);
    if (phase->verdict != REGION_PHASE_INVALIDATED && reason)
        memcpy(phase->reason, reason, strnlen(reason, sizeof phase->reason - 1));
    fail(phase, REGION_PHASE_INVALIDATED);
    return visit_end(&visit, 0);
}

int sonde_phase_set_iterations(uint64_t iterations)
{
    if (iterations > INT64_MAX)
        return -EINVAL;
    struct visit visit;
    int begun = visit_begin(&visit);
    if (begun <= 0)
        return begun;
    if (!visit.tracer->phase.is_open)
        return visit_end(&visit, -EINVAL);
    visit.tracer->phase.iterations = iterations;
    return visit_end(&visit, 0);
}

uint64_t sonde_phase_limit(uint64_t iterations)
{
    uint64_t limit = image_ensure() ? control_settings()->trace.phase_limit : 0;
    return limit && limit < iterations ? limit : iterations;
}
