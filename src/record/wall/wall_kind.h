/* Tells what a blocked thread is waiting for. */
#pragma once

#include "record/remote/remote_walk.h"
#include "record/wall/wall_probe.h"
#include "store/thread_state.h"

/* Ask while the thread is still in the call. */
enum thread_state wait_kind_of_call(pid_t tid, const struct blocked_call *call);

/* Corrects that `kind` where function names tell more, as they do of a futex. For the recorder's thread only. */
enum thread_state wait_kind_refine(struct image *image, enum thread_state kind, const struct blocked_call *call,
                                   const struct remote_stack *stack);

/* The little that probe_state_letter() tells. */
enum thread_state wait_kind_of_letter(char letter);
