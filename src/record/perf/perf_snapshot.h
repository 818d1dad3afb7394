/* Takes the stack of a running thread at once, with a perf event that fires one time. The thread gets no signal. */
#pragma once

#include "record/remote/remote_walk.h"

/* `scratch` has room for REMOTE_MAX_DEPTH frames, and the caller frees those of `stack`. That is left alone if perf
 * events are refused, or if the thread does not get a CPU within half a millisecond. */
void perf_snapshot(struct remote_process *process, pid_t tid, struct remote_frame *scratch, struct remote_stack *stack);
