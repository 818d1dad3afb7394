/* The name by which a user knows a process: `python3` or `g++`, not that of the file which the link leads to. */
#pragma once

#include <sys/types.h>

/* The base name of `argv0` if that leads to `executable`, else the executable's own. The caller frees it. */
char *typed_name(pid_t pid, const char *executable, const char *argv0);
