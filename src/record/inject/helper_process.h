/* Runs a function in a child process that has a session of its own and takes no signal, so that neither Ctrl-C, Ctrl-Z
 * nor the killing of sonde stops it halfway. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* Waits for `work`, and gives its error. The `size` bytes at `context` are copied back, so the work may leave plain
 * values there, but no new pointers. */
struct error *helper_process_run(struct error *(*work)(void *context), void *context, size_t size);

/* For the work: whether the process that waits for it has gone. */
bool helper_process_is_abandoned(void);
