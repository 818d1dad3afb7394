/* Recognises a path that names one of the caller's descriptors, such as /dev/stdout, /dev/fd/3 or a link to either.
 * Such a path would mean something else in the `sonde` command, which has descriptors of its own. */
#pragma once

#include <limits.h>

#include "runtime/runtime.h"

/* Working memory, which is too large for the stack. */
struct descriptor_search {
    char path[PATH_MAX], target[PATH_MAX];
};

/* Returns the number of the descriptor, whether or not it is open, or -1 for any other path. `pid` is the process whose
 * folder /proc/PID/fd counts as the caller's too. It makes raw system calls only, and opens nothing. */
int descriptor_of_path(const char *path, int pid, struct descriptor_search *search);
