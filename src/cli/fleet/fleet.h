/* Publishing a recording while it is made: the server of `sonde serve`, and --push. Every function takes a NULL fleet,
 * and then does nothing. */
#pragma once

#include "cli/options.h"
#include "record/recorder.h"

extern const struct option_group serve_options; /* a command that has this group serves */
extern const struct option_group push_options;

struct fleet;

/* Does all that can be refused before a program starts, and takes Sonde's secrets out of the environment that it would
 * inherit. It starts no thread. Gives NULL if there is nothing to publish. */
struct error *fleet_open(const struct invocation *invocation, struct fleet **out);

/* Starts publishing, once the recording has begun. A failure is told, and leaves the program and the recording be. */
void fleet_begin(struct fleet *fleet, struct recorder *recorder);

/* Between the recorder's finish and its destruction: answers who is still waiting, and pushes what is left. */
void fleet_end(struct fleet *fleet);

void fleet_close(struct fleet *fleet);
DEFINE_CLEANUP(fleet_close, struct fleet *)
