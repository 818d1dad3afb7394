/* Finds functions by a name or a glob: among those in stacks, and among all that the recorded programs define. */
#pragma once

#include "analysis/recording.h"
#include "base/intern.h"

/* For each function id, whether it matches; the caller frees it. A function with exactly this name, such as
 * `operator*`, keeps the pattern from being read as a glob. `with_closures` also selects the closures and the async
 * body of each match. `exists` tells whether any recorded module has a match, even one that is in no stack; if
 * `modules` is not NULL, only those that it marks count. */
struct error *function_glob_match(const struct recording *recording, const char *pattern, bool with_closures,
                                  const bool *modules, bool **matches, bool *exists);

/* Looks in `modules` for a match that is not known to be instrumented: its code does not call the tracing hooks,
 * `traced` does not mark it, and it is not among the names in `patched`. If there is one, this sets `*name`, which the
 * caller frees. */
struct error *function_glob_find_uninstrumented(const struct recording *recording, const char *pattern,
                                                const bool *modules, const bool *traced, const struct interner *patched,
                                                char **name);

/* An error for a pattern that matches nothing, with the nearest name or the likely cause. */
struct error *function_glob_not_found(const struct recording *recording, const char *pattern);
