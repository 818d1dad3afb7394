/* The borrower's side of a lease (region/lease.h): who has a runtime, and switching it on for the time of an attach. */
#pragma once

#include "record/attach/runtime_link.h"

/* Whether the recorder with this control socket is there. If so, `*pid` is its own, or 0 in another PID namespace. */
bool control_socket_is_open(uint64_t control_socket, pid_t *pid);

/* Ends the lease of a borrower that has gone, and returns whether there was one. */
bool lease_end_if_abandoned(struct region_header *header);

/* Takes the lease for `control socket`, which may have it already; false if another has. */
bool lease_claim(struct region_header *header, uint64_t control_socket);

/* Whether anything has ever been on in this region. */
bool region_has_counts(const struct region_header *header);

/* For the holder: switches on whatever of `asked` is off. */
void lease_switch_on(struct region_header *header, const struct region_settings *asked);
