/* Tells what a blocked thread is waiting for. */
#pragma once

#include "record/remote/remote_walk.h"
#include "record/wall/wall_probe.h"
#include "store/thread_state.h"

/* Call this while the thread is still in the system call, since it may look at the thread's descriptors. */
enum thread_state wait_kind_of_call(struct remote_process *process, pid_t tid, const struct blocked_call *call);

/* Corrects that `kind` where function names tell more, as they do of a futex. For the recorder's thread only. */
enum thread_state wait_kind_refine(struct image *image, enum thread_state kind, const struct blocked_call *call,
                                   const struct remote_stack *stack);

/* Gives the kind of wait as far as the letter from probe_state_letter() tells it. */
enum thread_state wait_kind_of_letter(char letter);

/* Names a frame at once. For the recorder's thread only. */
struct symbols_location remote_frame_names(struct image *image, const struct remote_frame *frame);
