/* Adds one running process to a recording: through the runtime that it has, through one that is injected, or from
 * outside. */
#pragma once

#include "record/attach/attach.h"

enum attach_way {
    ATTACH_AS_IT_IS,
    ATTACH_FROM_OUTSIDE, /* Any runtime is left alone. */
    ATTACH_INJECTING,
};

/* Makes the refusals that can be foreseen, and changes nothing. */
struct error *attach_target_check(pid_t pid, enum attach_way way);

/* Adds the process through its runtime, after looking for `patience` nanoseconds for a chance to inject one if the way
 * allows that. If there is no runtime to use, it adds nothing, and sets the target's blindness. */
struct error *attach_target_add_inside(struct recorder *recorder, struct attach_target *target, enum attach_way way,
                                       int64_t patience);

/* For a target whose blindness is set. The process may be sampled from outside already. */
struct error *attach_target_add_outside(struct recorder *recorder, struct attach_target *target);

/* Ends the lease of this control socket if it is still held, and withdraws an injected runtime that has nothing on.
 * Returns for how many nanoseconds that held up a thread. */
int64_t attach_target_release(pid_t pid, uint64_t control_socket);

void attach_target_set_blindness(struct attach_target *target, const char *cause, const char *remedy);
void attach_target_deinit(struct attach_target *target);
DEFINE_DEINIT(attach_target_deinit, struct attach_target)
