/* Puts bursts and stalls into words. */
#pragma once

#include "analysis/memory/findings.h"

/* Appends the findings of the kinds `burst` and `stall`. `selection` may be NULL. */
struct error *time_findings_add(const struct recording *recording, const struct selection *selection,
                                struct findings *findings);
