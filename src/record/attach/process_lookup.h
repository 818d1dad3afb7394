/* Finds the running process that a user means by a PID or a NAME. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/vec.h"

typedef VEC(pid_t) pid_vec;

/* Digits are a pid, or the id of one of its threads. Anything else is the name or the path of an executable, or the
 * name that a process has given itself. Appends what `pids` lacks. No match is STATUS_NO_PROCESS; several are a usage
 * error that lists them, unless `takes_all`. */
struct error *process_lookup(const char *word, bool takes_all, pid_vec *pids);

/* The name that it was started under; for the caller to free. */
char *process_name(pid_t pid);

/* Its arguments, each ended by NUL; empty if it has gone. */
void process_arguments(pid_t pid, struct buffer *words);

/* Removes the trail of NULs that a process leaves in its arguments when it gives itself a shorter title. */
void trim_arguments(struct buffer *words);
