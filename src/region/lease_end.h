/* Ending a lease, which the borrower, a later sonde and the runtime all do in the same way. */
#pragma once

#include "region/layout.h"

/* Does nothing unless `holder` has the lease. The holder is cleared first, or a reset would carry the lease on. */
static inline void region_lease_end(struct region_header *header, uint64_t holder)
{
    if (!holder || !atomic_compare_exchange_strong(&header->lease.holder, &holder, 0))
        return;
    header->wanted = region_lease_repay(&header->lease, header->wanted);
    header->lease.lent = (struct region_settings){0};
    header->lease.follows_forks = false;
    atomic_fetch_add(&header->wanted_serial, 1);
    if (!header->lease.profiles_itself)
        atomic_store(&header->reset_wanted, 1);
    atomic_fetch_or(&header->gate, REGION_GATE_ATTENTION);
}
