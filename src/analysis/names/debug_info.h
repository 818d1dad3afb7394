/* Finds the modules whose debug information the user should be told about. */
#pragma once

#include "analysis/recording.h"
#include "base/vec.h"

struct debug_info_flaw {
    const char *kind; /* "unreadable-debug-info" or "no-debug-info" */
    bool is_warning;
    char *message, *remedy; /* for the caller to free; the remedy may be NULL */
};

typedef VEC(struct debug_info_flaw) debug_info_flaw_vec;

/* Gives a warning for each module whose debug information cannot be read, and one note if modules of the user's own
 * have none. Programs and libraries that came with the system get no note. */
debug_info_flaw_vec debug_info_find_flaws(const struct recording *recording);
