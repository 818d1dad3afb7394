/* The hooks that -finstrument-functions calls, and the measure of what a hook costs. */
#include <time.h>

#include "runtime/os/sys.h"
#include "runtime/trace/trace_events.h"

enum {
    CALIBRATION_BATCHES = 9,
    CALIBRATION_CALLS = 64,
};

uint64_t trace_read_clock(uint32_t clock)
{
    if (clock == REGION_CLOCK_COUNTER)
        return region_counter();
    if (clock == REGION_CLOCK_FENCED)
        return region_counter_fenced();
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return from_timespec(now);
}

bool trace_write_slowly(const struct trace_call *call)
{
    for (;;) {
        struct tracer *tracer = ready_tracer();
        if (tracer && write_event(tracer, call, false))
            return true;
        if (is_idle() || !trace_prepare(call))
            return false;
    }
}

static NOINLINE void write_slowly(uintptr_t function, uintptr_t caller, uintptr_t hook, uintptr_t sp, uintptr_t fp,
                                  bool is_exit)
{
    trace_write_slowly(&(struct trace_call){function, caller, hook, sp, fp, is_exit});
}

INLINE void run_hook(struct tracer *tracer, struct trace_call call)
{
    if (unlikely(!tracer || tracer->clock != REGION_CLOCK_COUNTER || !write_event(tracer, &call, true)))
        write_slowly(call.function, call.caller, call.hook, call.sp, call.fp, call.is_exit);
}

EXPORT void __cyg_profile_func_enter(void *function, void *caller);
EXPORT void __cyg_profile_func_exit(void *function, void *caller);

void __cyg_profile_func_enter(void *function, void *caller)
{
    run_hook(ready_tracer(),
             (struct trace_call){(uintptr_t)function, (uintptr_t)caller, CALLER_PC, CALLER_SP, CALLER_FP, false});
}

void __cyg_profile_func_exit(void *function, void *caller)
{
    run_hook(ready_tracer(),
             (struct trace_call){(uintptr_t)function, (uintptr_t)caller, CALLER_PC, CALLER_SP, 0, true});
}

/* ---- Calibration ---- */

/* During calibration, this address stands for the function, its hook and its caller. */
#define PROBE ((uintptr_t)trace_calibrate)

struct trace_probe trace_patched_probe;

static NOINLINE void probe_hook(struct tracer *tracer, bool is_exit)
{
    struct trace_call call = {PROBE, PROBE, PROBE, REGION_POSITION_UNIT, 0, is_exit};
    /* This hides the values from the compiler, as they are in a real hook. */
    __asm__("" : "+r"(call.function), "+r"(call.caller), "+r"(call.hook));
    if (tracer->clock == REGION_CLOCK_COUNTER)
        write_event(tracer, &call, true);
    else
        write_event(tracer, &call, false);
}

/* Returns the cost of one hook in the median batch of calls, which a few interrupts cannot change. */
static uint32_t measure(struct tracer *tracer)
{
    uint64_t sorted[CALIBRATION_BATCHES];
    for (int batch = 0; batch < CALIBRATION_BATCHES; batch++) {
        store_relaxed(&tracer->ring->head, 0);
        tracer->time = trace_read_clock(tracer->clock);
        for (int i = 0; i < CALIBRATION_CALLS; i++) {
            if (trace_patched_probe.call) {
                trace_patched_probe.call();
            } else {
                probe_hook(tracer, false);
                probe_hook(tracer, true);
            }
        }
        uint64_t ticks = trace_read_clock(tracer->clock) - tracer->time;
        int at = batch;
        for (; at > 0 && sorted[at - 1] > ticks; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = ticks;
    }
    return (uint32_t)(sorted[CALIBRATION_BATCHES / 2] * REGION_COST_SCALE / (2 * CALIBRATION_CALLS + 1));
}

void trace_calibrate(struct tracer *tracer, uint32_t cost[2])
{
    struct region_ring *ring = tracer->ring;
    struct trace_probe probe =
        trace_patched_probe.call ? trace_patched_probe : (struct trace_probe){NULL, PROBE, PROBE};
    struct trace_site *site = trace_site_slot(tracer->sites, probe.function, probe.caller);
    *site = (struct trace_site){.function = probe.function, .hook = probe.function, .caller = probe.caller, .id = 1};
    tracer->limit = tracer->mask;
    tracer->position = probe.call ? CALLER_SP - REGION_POSITION_SPAN / 2 : 0;
    tracer->gate = load_relaxed(&region_header()->gate) & ~REGION_GATE_FLAGS;

    cost[0] = measure(tracer);
    store_relaxed(&ring->muted[region_muted_slot(probe.function)], probe.function);
    cost[1] = measure(tracer);

    store_relaxed(&ring->muted[region_muted_slot(probe.function)], 0);
    store_relaxed(&ring->head, 0);
    *site = (struct trace_site){0};
    tracer->limit = 0;
    tracer->gate = STALE_GATE;
}
