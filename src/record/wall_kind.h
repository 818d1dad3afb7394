/* Tells what a blocked thread is waiting for. */
#pragma once

#include "record/remote_walk.h"
#include "record/wall_probe.h"
#include "store/thread_state.h"

enum thread_state wait_kind_of(pid_t tid, const struct blocked_call *call, const struct remote_stack *stack);

/* The little that probe_state_letter() tells. */
enum thread_state wait_kind_of_letter(char letter);
