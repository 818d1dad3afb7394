/* The lease: how `sonde attach` borrows a runtime's switches, such that anyone can give them back.
 *
 * It lies in the region, and outlasts a reset, so that the next attach or the runtime itself can tidy up after a
 * borrower that was killed. lease_end.h has the rule for that. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "region/settings.h"

/* Whether the program's calls reach the hooks. Only a runtime that was injected can withdraw them. */
enum region_binding {
    REGION_BINDING_PERMANENT,
    REGION_BINDING_BOUND,
    REGION_BINDING_WITHDRAWN, /* There is nothing to borrow until the runtime is injected again. */
};

struct region_lease {
    _Atomic uint64_t holder;    /* the borrower's control socket, put here by a compare-and-swap; 0 if there is none */
    _Atomic uint32_t heartbeat; /* the borrower keeps changing it */
    _Atomic uint32_t chunks_seen; /* how many of this region's chunks it has mapped */
    uint32_t profiles_itself;     /* the program has counts of its own here, which must stay whole */
    uint16_t follows_forks;       /* the child of a fork starts with this lease and these settings */
    _Atomic uint16_t binding;     /* enum region_binding; the runtime writes it */
    struct region_settings lent;  /* what the borrower switched on; zero for what was on already */
};

static inline bool region_settings_any(const struct region_settings *settings)
{
    return settings->cpu_hz || settings->heap_interval || settings->leaks || settings->trace.mode;
}

/* `wanted` without what was lent. What someone else has changed meanwhile stays. */
static inline struct region_settings region_lease_repay(const struct region_lease *lease, struct region_settings wanted)
{
    const struct region_settings *lent = &lease->lent;
    if (wanted.cpu_hz == lent->cpu_hz)
        wanted.cpu_hz = 0;
    if (wanted.heap_interval == lent->heap_interval)
        wanted.heap_interval = REGION_HEAP_OFF;
    if (wanted.trace.mode == lent->trace.mode)
        wanted.trace = (struct region_trace_settings){0};
    wanted.leaks = wanted.leaks && !lent->leaks;
    wanted.retainers = wanted.retainers && !lent->retainers;
    wanted.frame_pointers = wanted.frame_pointers && !lent->frame_pointers;
    return wanted;
}
