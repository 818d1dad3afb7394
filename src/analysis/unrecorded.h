/* Explains why a process has no data from a source, and what would get it. The advice never names an option that the
 * recording was made with. */
#pragma once

#include "analysis/recording.h"

/* All of it is constant text, or text of the recording. */
struct absence {
    const char *cause;  /* a stable word */
    const char *reason; /* why there was no leak scan, such as "it was killed by a signal"; NULL for other sources */
    const char *remedy;
    bool is_warning; /* the user asked for the source, and has not been told otherwise that it is missing */
};

/* Describes a process that lacks a source. Returns false if nothing can be missing for that, as when a process that
 * never allocated was not scanned for leaks. */
bool absence_of(const struct recording *recording, const struct process *process, enum source source,
                struct absence *out);

/* Tells whether the options of the recording switched the source on. */
bool source_was_asked_for(const struct recording *recording, enum source source);

/* Tells whether the source is a perf event of which some run sampled only one in several. */
bool source_has_period(const struct recording *recording, enum source source);

/* Says what to do about a source that no selected process recorded. */
const char *absence_remedy(const struct recording *recording, enum source source);
