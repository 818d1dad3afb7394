/* Runs the `sonde` command without the program noticing. region/internal_command.h says what the command is told.
 *
 * A child that execs always ends with SIGCHLD, and any wait call can reap it. So the command is the child of a
 * go-between: a process that shares this one's memory, never execs, and ends with no signal. The go-between has its
 * own copy of the descriptor table. It talks to the command there and leaves the answer in memory, so no descriptor is
 * ever opened in the program's table, where another thread could replace it. */
#pragma once

#include "region/internal_command.h"
#include "runtime/runtime.h"

/* `words` follow the "--", and end with NULL. Both functions return the answer's result, and take little stack. The
 * thread must not be inside a hook, unless the image is starting. */

/* Returns once the command has ended. `output` is the path that it is to write, or NULL. */
int64_t internal_command_run(const char *const *words, const char *output, struct region_answer *answer);

/* Returns once the command has answered, and leaves it running. */
int64_t internal_command_detach(const char *const *words, struct region_answer *answer);

/* Returns false if the time has passed first. */
bool wait_until_readable(int fd, unsigned seconds);
