/* Finds out whether a process's seccomp filters could kill it for a system call of the runtime's. A filter that only
 * makes calls fail, as Docker's does, is no danger. */
#pragma once

#include "record/inject/target.h"

/* Refuses what /proc alone shows to be unsafe. `has_filters` tells whether seccomp_check_filters() is needed too. */
struct error *seccomp_check_modes(const struct target *target, bool *has_filters);

/* The thread must be stopped under ptrace. For a fatal call that the runtime can do without, this adds an enum
 * region_injection_limit to `limits` instead of refusing. */
struct error *seccomp_check_filters(const struct target *target, pid_t tid, uint32_t *limits);
