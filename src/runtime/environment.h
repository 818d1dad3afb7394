/* The environment and patterns, without libc's versions: those allocate, or are not ready when the first hook runs. */
#pragma once

#include "runtime/runtime.h"

/* The process's own environment. Empty in a setuid program, which must not take orders from its caller. */
char **environment_of_process(void);

/* `environment` may be NULL. */
char *environment_get(char *const *environment, const char *name);

/* The entry NAME=VALUE itself, or NULL. */
char **environment_entry(char *const *environment, const char *name);

void environment_remove(char **environment, const char *name);

/* A shell pattern with *, ? and [...], from `pattern` up to `end`. */
bool glob_matches(const char *pattern, const char *end, const char *text);
