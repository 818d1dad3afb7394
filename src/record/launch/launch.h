/* Starts the program as it would start bare, but for the runtime in its environment.
 *
 * The child is forked first and then held, so that it inherits nothing that the recorder goes on to change or open, and
 * so that its pid can name the recording. */
#pragma once

#include <sched.h>
#include <signal.h>

#include "record/launch/program.h"
#include "record/settings.h"

struct launch {
    pid_t pid;
    int channel; /* to the held child; -1 once it is released */
    const char *path;
};

/* Parses a list such as 0,2-3, of CPUs that this process may use. */
struct error *cpu_list_parse(const char *list, cpu_set_t *out);

/* `mask` is the signal mask that the program is to have. */
struct error *launch_fork(struct launch *launch, const struct program *program, char *const *command,
                          const struct record_settings *settings, const sigset_t *mask);

/* Lets the child execute the program, and waits until it has. */
struct error *launch_release(struct launch *launch, const struct region_invitation *invitation);

/* Ends and reaps a child that never became the program. */
void launch_abandon(struct launch *launch);
