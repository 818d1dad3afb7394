/* Loads the runtime into a running process, and withdraws it again.
 *
 * One thread is stopped at a safe point and sent on a detour (detour.h) that opens the library and calls its entry
 * point (region/injection.h). All of the work is done by a helper process, which finishes its step even if sonde is
 * killed. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "record/settings.h"

/* Makes every refusal that inject_bind() can foresee, and changes nothing. */
struct error *inject_check(pid_t pid);

/* Leaves the runtime bound, with nothing switched on, and with its lease held by the control socket `holder`. It looks
 * for a safe point for `patience` nanoseconds. `longest_pause` is how long a thread was kept from its work. */
struct error *inject_bind(pid_t pid, const struct record_settings *settings, uint64_t holder, int64_t patience,
                          int64_t *longest_pause);

/* Ends that lease and puts the original bindings back. If it fails, the runtime does so at its next allocation. */
struct error *inject_release(pid_t pid, uint64_t holder, int64_t patience, int64_t *longest_pause);
