/* A perf event that signals a thread at a rate above the kernel's tick, with no descriptor left open. */
#pragma once

#include "runtime/runtime.h"

/* Sends Sonde's signal every `period` nanoseconds of the thread's user time: POLL_IN, and POLL_HUP for the last one,
 * after which the event has to be replaced. Returns NULL where perf events are not allowed. */
void *perf_event_open_signalling(int tid, uint64_t period);

/* Accepts NULL. */
void perf_event_close(void *event);
