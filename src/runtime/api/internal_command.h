/* Running the `sonde` command, unseen by the program; region/internal_command.h has what is said to it.
 *
 * A child that execs always ends with SIGCHLD, and any wait call can reap it. So the command is the child of a
 * go-between, which shares this process's memory, never execs, and ends with no signal. */
#pragma once

#include "region/internal_command.h"
#include "runtime/runtime.h"

/* `words` follow the "--", and end with NULL. Both return the answer's result. They take little stack, and keep no
 * descriptor. The thread must not be inside a hook, unless the image is starting. */

/* Returns once the command has ended. */
int64_t internal_command_run(const char *const *words, struct region_answer *answer);

/* Returns once the command has answered, and leaves it running. */
int64_t internal_command_detach(const char *const *words, struct region_answer *answer);

/* False if the time has passed first. */
bool wait_until_readable(int fd, unsigned seconds);
