/* The runtime's side of a lease to `sonde attach`: it outlives neither its borrower nor, unread, the process. */
#pragma once

#include "runtime/runtime.h"

/* Ends the lease of a borrower that has been silent for long. Call it now and then, from anywhere. */
void lease_watch(struct region_header *header);

/* The lease for a new region, given the one that the process or its parent had before. */
struct region_lease lease_carry(const struct region_header *earlier, enum region_origin origin);

/* At exit: gives a borrower a moment to map the newest chunks, since a segment goes with its last user. */
void lease_await_borrower(const struct region_header *header);
